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
	// tickInterval is how often an engine checks whether it has a new checkpoint to share or to have cosigned.
	tickInterval = 200 * time.Millisecond
	// roundInterval is the least time between two rounds of requests to the witnesses, unless an export waits.
	roundInterval = time.Second
	// retryInterval and renewInterval are how often a checkpoint that has not changed is sent again:
	// while a witness has not cosigned it, and once all have.
	retryInterval = 3 * time.Second
	renewInterval = time.Minute
	// publishWait is how long a new checkpoint waits for its cosignatures before it is published without them.
	// With a tick, and the time for which a projector keeps what it has read, it stays under two seconds.
	publishWait = 1500 * time.Millisecond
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
	rounds rounds
}

// rounds is how far the witnesses have got.
type rounds struct {
	// witnessed is the latest checkpoint that has met the policy, or nil.
	witnessed *publiclog.Checkpoint
	// last is the checkpoint of the latest round, with any cosignatures that it got.
	last dated
	// ended is closed when the next round ends.
	ended chan struct{}
}

// dated is a checkpoint, which may be nil, and a real time.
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
	c := &Checkpoints{signing: signing, view: view, options: options, hurry: make(chan struct{}, 1), rounds: rounds{ended: make(chan struct{})}}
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

// Latest returns the checkpoint to publish. On an engine it includes every commit that the view had
// at the call, and waits a moment to be cosigned.
func (c *Checkpoints) Latest(ctx context.Context) (*publiclog.Checkpoint, error) {
	if !c.options.Projector {
		return c.await(ctx, c.view.Tree.Head().N, time.Time{}, publishWait)
	}
	shared, err := c.shared.get(ctx, latestKey)
	switch hasKey := c.signing.Key() != nil; {
	case shared != nil && (shared.Cosigned() || !hasKey):
		return shared, nil
	case err != nil && !hasKey:
		return nil, err
	}
	return c.sign()
}

// Covering returns a checkpoint that includes the log up to seq, and is cosigned if any such one is.
// With awaitWitnesses, an engine gives them one more chance to cosign.
func (c *Checkpoints) Covering(ctx context.Context, seq uint64, awaitWitnesses bool) (*publiclog.Checkpoint, error) {
	if err := c.view.AwaitBoard(ctx, seq); err != nil {
		return nil, err
	}
	if c.options.Projector {
		if witnessed, err := c.shared.get(ctx, witnessedKey); err != nil || c.covers(witnessed, int64(seq)) {
			return witnessed, err
		}
	}
	if !awaitWitnesses || c.covers(c.state().witnessed, int64(seq)) {
		return c.await(ctx, int64(seq), time.Time{}, 0)
	}
	now := time.Now()
	select {
	case c.hurry <- struct{}{}:
	default:
	}
	return c.await(ctx, int64(seq), now, witnessTimeout+roundInterval)
}

// await returns a checkpoint of at least size entries: one that meets the policy, or else the result of a
// round that began after since, or else, once patience has run out, a new one.
func (c *Checkpoints) await(ctx context.Context, size int64, since time.Time, patience time.Duration) (*publiclog.Checkpoint, error) {
	for giveUp := time.After(patience); c.options.Policy != nil; {
		state := c.state()
		if c.covers(state.witnessed, size) {
			return state.witnessed, nil
		}
		if c.covers(state.last.Checkpoint, size) && state.last.at.After(since) {
			return state.last.Checkpoint, nil
		}
		select {
		case <-state.ended:
		case <-giveUp:
			return c.sign()
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return c.sign()
}

func (c *Checkpoints) covers(checkpoint *publiclog.Checkpoint, size int64) bool {
	return checkpoint != nil && checkpoint.N >= size && checkpoint.Origin == c.view.Tree.Head().Origin
}

func (c *Checkpoints) state() rounds {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.rounds
}

// Unwitnessed returns how many commits no checkpoint that meets the policy includes. It reports false
// if there is no policy.
func (c *Checkpoints) Unwitnessed() (commits int64, hasPolicy bool) {
	witnessed := c.state().witnessed
	if commits = c.view.Tree.Head().N; c.covers(witnessed, 0) {
		commits -= witnessed.N
	}
	return commits, c.options.Policy != nil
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
	if c.options.Shared {
		latest, err := c.Latest(ctx)
		if err == nil {
			err = c.shared.put(ctx, latestKey, latest)
		}
		if err != nil {
			return err
		}
	}
	return c.shared.put(ctx, witnessedKey, c.state().witnessed)
}

// Witness has the witnesses cosign each new checkpoint, until ctx ends.
func (c *Checkpoints) Witness(ctx context.Context) {
	policy := c.options.Policy
	if policy == nil {
		return
	}
	if stored, _ := c.shared.get(ctx, witnessedKey); stored != nil { // without it, the first round gets another
		c.keep(dated{Checkpoint: stored})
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
	for try := 1; ; try++ {
		began := time.Now()
		checkpoint, err := c.sign()
		if err != nil {
			c.options.Logger.Error("could not sign a checkpoint", "cause", err)
			return dated{at: began}, false
		}
		if cosigned, byAll, overtaken := panel.ask(ctx, checkpoint); !overtaken || try == maxTries {
			c.keep(dated{cosigned, began})
			return dated{checkpoint, began}, byAll
		}
	}
}

// keep stores the result of a round, and wakes those who wait for it.
func (c *Checkpoints) keep(result dated) {
	met := c.options.Policy.Check(new(*result.Checkpoint)) == nil
	c.mu.Lock()
	defer c.mu.Unlock()
	close(c.rounds.ended)
	if c.rounds.last, c.rounds.ended = result, make(chan struct{}); met {
		c.rounds.witnessed = result.Checkpoint
	}
}
