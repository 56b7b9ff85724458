package signing

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/audit/publiclog"
	"github.com/assize/assize/internal/projection"
	"github.com/assize/assize/internal/store"
)

const (
	// tickInterval is how often an engine looks whether it has a new checkpoint to share or to have cosigned.
	tickInterval = 200 * time.Millisecond
	// roundInterval is the least time between two rounds of requests to the witnesses, unless an export waits.
	roundInterval = time.Second
	// retryInterval and renewInterval are how often a checkpoint that has not changed is sent again:
	// while a witness has not cosigned it, and once all have.
	retryInterval = 3 * time.Second
	renewInterval = time.Minute
	// maxAge is how long a cosigned checkpoint is served in place of a newer one. With a tick, and the
	// time for which a projector keeps what it has read, it stays under two seconds.
	maxAge = 1500 * time.Millisecond
)

// Checkpoints signs this server's tree, and has witnesses cosign it. No command waits for it.
type Checkpoints struct {
	signing *Service
	view    *projection.View
	options CheckpointOptions
	// shared is nil if there is neither a witness nor any other server.
	shared *sharedCheckpoints
	hurry  chan struct{}

	mu     sync.Mutex
	signed *publiclog.Checkpoint
	// witnessed is the latest checkpoint that has met the policy, and asked the latest that was sent
	// to the witnesses, with any cosignatures that it has got.
	witnessed, asked dated
	// served is the largest size that Latest has returned.
	served int64
	// nextRound is closed when the next round to begin has ended.
	nextRound chan struct{}
}

// dated is a checkpoint, which may be nil, and the real time at which it was the newest.
type dated struct {
	*publiclog.Checkpoint
	at time.Time
}

// CheckpointOptions says where a server's checkpoints go, or come from.
type CheckpointOptions struct {
	// Policy names an engine's witnesses. It may be nil.
	Policy *publiclog.Policy
	// Shared is set if other servers may follow the same log, and Projector if this is one that only reads.
	Shared, Projector bool
	Logger            *slog.Logger
}

// OpenCheckpoints prepares a server's checkpoints. An engine must also call Share and Witness.
func OpenCheckpoints(ctx context.Context, st *store.Store, signing *Service, view *projection.View, options CheckpointOptions) (*Checkpoints, error) {
	c := &Checkpoints{signing: signing, view: view, options: options, hurry: make(chan struct{}, 1), nextRound: make(chan struct{})}
	if !options.Shared && options.Policy == nil {
		return c, nil
	}
	bucket, err := st.Bucket(ctx, "checkpoints")
	c.shared = &sharedCheckpoints{bucket: bucket, signing: signing, view: view, known: map[string]dated{}, texts: map[string]string{}}
	return c, err
}

// sign returns a checkpoint of the tree as it is now.
func (c *Checkpoints) sign() (*publiclog.Checkpoint, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	key, head := c.signing.Key(), c.view.Tree.Head()
	if key == nil {
		return nil, refusal.Unavailable.New("this projector has no signing key, and no engine has shared a checkpoint yet; try again")
	}
	if c.signed != nil && c.signed.Checkpoint == head && c.signed.SignedBy == key.Public {
		return c.signed, nil
	}
	signed, err := publiclog.Sign(head, key)
	if err == nil {
		c.signed = signed
	}
	return signed, err
}

// Latest returns the checkpoint to publish. It prefers one that is cosigned, as long as that is
// recent and no larger one has been published.
func (c *Checkpoints) Latest(ctx context.Context) (*publiclog.Checkpoint, error) {
	if c.options.Projector {
		shared, err := c.shared.get(ctx, latestKey)
		if shared != nil && (shared.Cosigned() || c.signing.Key() == nil) {
			return shared, nil
		} else if err != nil && c.signing.Key() == nil {
			return nil, err
		}
	}
	latest, err := c.sign()
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, older := range []dated{c.witnessed, c.asked} {
		if older.Checkpoint != nil && older.Origin == latest.Origin && older.N >= c.served && (older.N >= latest.N || time.Since(older.at) < maxAge) {
			latest = older.Checkpoint
			break
		}
	}
	c.served = max(c.served, latest.N)
	return latest, nil
}

// Covering returns a checkpoint that includes the log up to seq, and is cosigned if any such one is.
// With awaitWitnesses, it gives the witnesses one more chance to cosign.
func (c *Checkpoints) Covering(ctx context.Context, seq uint64, awaitWitnesses bool) (*publiclog.Checkpoint, error) {
	if err := c.view.AwaitBoard(ctx, seq); err != nil {
		return nil, err
	}
	origin := c.view.Tree.Head().Origin
	covers := func(checkpoint *publiclog.Checkpoint) bool {
		return checkpoint != nil && checkpoint.Origin == origin && uint64(checkpoint.N) >= seq
	}
	if c.options.Projector {
		if witnessed, err := c.shared.get(ctx, witnessedKey); err != nil || covers(witnessed) {
			return witnessed, err
		}
	}
	witnessed, asked, nextRound := c.state()
	if !covers(witnessed) && awaitWitnesses && c.options.Policy != nil {
		select {
		case c.hurry <- struct{}{}:
		default:
		}
		select {
		case <-nextRound:
		case <-time.After(witnessTimeout + roundInterval):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		witnessed, asked, _ = c.state()
	}
	for _, checkpoint := range []*publiclog.Checkpoint{witnessed, asked} {
		if covers(checkpoint) {
			return checkpoint, nil
		}
	}
	return c.sign()
}

func (c *Checkpoints) state() (witnessed, asked *publiclog.Checkpoint, nextRound <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.witnessed.Checkpoint, c.asked.Checkpoint, c.nextRound
}

// Unwitnessed returns how many commits no checkpoint that meets the policy includes. It reports false
// if there is no policy.
func (c *Checkpoints) Unwitnessed() (commits int64, hasPolicy bool) {
	witnessed, _, _ := c.state()
	head := c.view.Tree.Head()
	if witnessed != nil && witnessed.Origin == head.Origin {
		head.N -= witnessed.N
	}
	return head.N, c.options.Policy != nil
}

// Share stores an engine's checkpoints, for projectors and for its own next start, until ctx ends.
func (c *Checkpoints) Share(ctx context.Context) {
	if c.shared == nil {
		return
	}
	for ticks, warned := time.Tick(tickInterval), false; ; {
		err := c.share(ctx)
		if err != nil && !warned && ctx.Err() == nil {
			c.options.Logger.Warn("could not store a checkpoint; it will be tried again", "cause", err)
		}
		warned = err != nil
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
	}
}

func (c *Checkpoints) share(ctx context.Context) error {
	witnessed, _, _ := c.state()
	if err := c.shared.put(ctx, witnessedKey, witnessed); err != nil || !c.options.Shared {
		return err
	}
	latest, err := c.Latest(ctx)
	if err != nil {
		return err
	}
	return c.shared.put(ctx, latestKey, latest)
}

// Witness has the witnesses cosign each new checkpoint, until ctx ends.
func (c *Checkpoints) Witness(ctx context.Context) {
	policy := c.options.Policy
	if policy == nil {
		return
	}
	if stored, _ := c.shared.get(ctx, witnessedKey); stored != nil && policy.Check(new(*stored)) == nil { // without it, the first round gets another
		c.mu.Lock()
		c.witnessed.Checkpoint = stored
		c.mu.Unlock()
	}
	panel := newPanel(policy, c.view, c.options.Logger)
	defer panel.client.CloseIdleConnections()
	var sent dated
	var byAll bool
	for ticks, hurried := time.Tick(tickInterval), true; ; {
		latest, _ := c.sign()
		if since := time.Since(sent.at); hurried || since > renewInterval || (!byAll && since > retryInterval) || (latest != sent.Checkpoint && since > roundInterval) {
			sent, byAll = c.round(ctx, panel)
		}
		select {
		case <-ctx.Done():
			return
		case <-c.hurry:
			hurried = true
		case <-ticks:
			hurried = false
		}
	}
}

// round sends the newest checkpoint to the witnesses, and reports whether all of them cosigned it.
// If another engine has shown them a newer one, it sends the newest again.
func (c *Checkpoints) round(ctx context.Context, panel *panel) (sent dated, byAll bool) {
	c.mu.Lock()
	defer close(c.nextRound)
	c.nextRound = make(chan struct{})
	c.mu.Unlock()
	for range maxTries {
		checkpoint, err := c.sign()
		if sent = (dated{checkpoint, time.Now()}); err != nil {
			c.options.Logger.Error("could not sign a checkpoint", "cause", err)
			return sent, false
		}
		c.keep(sent)
		cosigned, byAll, overtaken := panel.ask(ctx, checkpoint)
		if c.keep(dated{cosigned, sent.at}); !overtaken {
			return sent, byAll
		}
	}
	return sent, false
}

func (c *Checkpoints) keep(asked dated) {
	met := c.options.Policy.Check(new(*asked.Checkpoint)) == nil
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.asked = asked; met {
		c.witnessed = asked
	}
}
