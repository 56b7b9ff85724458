package store

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// maxLeaderSilence is how long a leader may go without hearing from a majority before an
	// engine looks for another. NATS followers wait at least four seconds before an election.
	maxLeaderSilence = 3 * time.Second
	// askAgainAfter is how long to wait before sending a read again. NATS drops a read
	// that reaches no leader, and sends no error.
	askAgainAfter = time.Second

	pingInterval       = time.Second
	maxPingsUnanswered = 3
	probesBeforeMoving = 3
	// maxStall is how long a stream's writes may go unanswered before the engine tries another server.
	maxStall = 4 * time.Second
)

var errNoLeader = errors.New("it has no leader that most of the NATS cluster follows")

// checkLeader rejects the stale state that a replica gives during an election.
func checkLeader(info *jetstream.StreamInfo) error {
	if info.Config.Replicas > 1 && (info.Cluster == nil || info.Cluster.Leader == "") {
		return fmt.Errorf("%s: %w", info.Config.Name, errNoLeader)
	}
	return nil
}

// checkFollowed fails unless a stream has a leader that has recently heard from a majority.
func checkFollowed(ctx context.Context, js jetstream.JetStream, name string) error {
	found, err := js.Stream(ctx, name)
	if err != nil {
		return err
	}
	info := found.CachedInfo()
	if err := checkLeader(info); err != nil || info.Config.Replicas <= 1 {
		return err
	}
	if silence, ok := majoritySilence(info); !ok || silence >= maxLeaderSilence {
		return fmt.Errorf("%s: %w", name, errNoLeader)
	}
	return nil
}

// majoritySilence returns how long ago the leader last heard from a majority of the
// replicas. It returns false if the leader never has.
func majoritySilence(info *jetstream.StreamInfo) (time.Duration, bool) {
	var silences []time.Duration
	for _, peer := range info.Cluster.Replicas {
		if peer.Active > 0 { // 0 means that the peer was never heard from
			silences = append(silences, peer.Active)
		}
	}
	slices.Sort(silences)
	needed := info.Config.Replicas / 2 // besides the leader
	if len(silences) < needed {
		return 0, false
	}
	return silences[needed-1], true
}

// stayWithMajority moves a connection to the next server whenever the stream has
// seemed to have no leader for a while. The client would not move by itself, because a
// server that is cut off from its peers still answers pings.
func (s *Store) stayWithMajority(js jetstream.JetStream, name string) {
	conn := js.Conn()
	if conn.ConnectedClusterName() == "" {
		return
	}
	ctx, stop := context.WithCancel(context.Background())
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for failures := 0; ctx.Err() == nil; {
			second, cancel := context.WithTimeout(ctx, time.Second)
			if err := checkFollowed(second, js, name); !Unreachable(err) || !conn.IsConnected() {
				failures = 0
			} else if failures++; failures%probesBeforeMoving == 0 && len(conn.Servers()) > 1 && ctx.Err() == nil {
				s.logger.Warn("a NATS server reaches no leader; trying the next", "server", conn.ConnectedServerName(), "stream", name)
				_ = conn.ForceReconnect() // fails only on a closed connection
			}
			<-second.Done()
			cancel()
		}
	})
	s.closers = append(s.closers, func() error { stop(); watcher.Wait(); return nil })
}

// stalls moves a connection to the next server when a replicated stream's writes keep getting no
// answer. stayWithMajority cannot see every such case: it asks through NATS's system account,
// whose routes between servers can work while those of the log's account do not.
type stalls struct {
	logger *slog.Logger

	mu       sync.Mutex
	byStream map[string]stall
}

// A stall is a run of unanswered writes, all through one server.
type stall struct {
	first, latest time.Time
	reconnects    uint64
}

// note records how a write ended. ctx is the caller's, who may just have given up.
func (t *stalls) note(ctx context.Context, s stream, err error) {
	if !s.replicated || errors.Is(ctx.Err(), context.Canceled) {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if !Unreachable(err) {
		delete(t.byStream, s.name)
		return
	}
	now, reconnects, run := time.Now(), s.conn.Stats().Reconnects, t.byStream[s.name]
	if run.reconnects != reconnects || now.Sub(run.latest) > 2*requestTimeout {
		run = stall{first: now, reconnects: reconnects}
	}
	if run.latest = now; now.Sub(run.first) >= maxStall && s.conn.IsConnected() && len(s.conn.Servers()) > 1 {
		t.logger.Warn("writes through a NATS server get no answer; trying the next", "server", s.conn.ConnectedServerName(), "stream", s.name)
		_ = s.conn.ForceReconnect() // fails only on a closed connection
		run.first = now
	}
	t.byStream[s.name] = run
}

// retryRead makes a request that is harmless to repeat, and repeats it until it is
// answered or requestTimeout has passed. Earlier attempts stay open, so a slow
// answer is still accepted.
//
// It cancels the other attempts but does not wait for them. When a server stops reading, the NATS
// client blocks every request for up to a minute, whatever its context says, and a read must give up
// sooner. So request must use no variable that its caller goes on to change.
func retryRead[T any](ctx context.Context, request func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	type result struct {
		value T
		err   error
	}
	results := make(chan result)
	again := time.NewTimer(0)
	defer again.Stop()
	for latest, wait := (result{}), time.Millisecond; ; {
		select {
		case <-again.C:
			again.Reset(askAgainAfter)
			go func() {
				value, err := request(ctx)
				select {
				case results <- result{value, err}:
				case <-ctx.Done():
				}
			}()
		case latest = <-results:
			if !Unreachable(latest.err) || errors.Is(latest.err, nats.ErrConnectionClosed) {
				return latest.value, latest.err
			}
			again.Reset(wait)
			wait = min(2*wait, reconnectPause)
		case <-ctx.Done():
			return latest.value, errors.Join(ctx.Err(), latest.err)
		}
	}
}
