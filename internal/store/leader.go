package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// leaderLeaseLength is how long a leader is trusted after it last heard from a
	// majority. NATS followers wait at least four seconds before they elect another.
	leaderLeaseLength = 3 * time.Second
	// askAgainAfter is how long to wait before sending a read again. NATS drops a read
	// that reaches no leader, and sends no error.
	askAgainAfter = time.Second

	pingInterval       = time.Second
	maxPingsUnanswered = 3
	probesBeforeMoving = 3
)

var errNoLeader = errors.New("it has no leader that most of the NATS cluster follows")

// checkLeader rejects the stale state that a replica gives during an election.
func checkLeader(info *jetstream.StreamInfo) error {
	if info.Config.Replicas > 1 && (info.Cluster == nil || info.Cluster.Leader == "") {
		return fmt.Errorf("%s: %w", info.Config.Name, errNoLeader)
	}
	return nil
}

// A leaderLease keeps reads of a replicated stream from being stale. Without it, a
// leader that is cut off from its peers would go on answering reads for ten seconds or
// more, while a new leader takes writes. A stream with one replica has a nil leader
// lease.
type leaderLease struct {
	js   jetstream.JetStream
	name string
	term atomic.Pointer[leaderLeaseTerm]
}

type leaderLeaseTerm struct {
	until time.Time
	// reconnects limits the term to one connection, because after a reconnect another
	// server may route reads to another leader.
	reconnects uint64
}

func (s *Store) leaderLeaseFor(info *jetstream.StreamInfo) *leaderLease {
	if info.Config.Replicas <= 1 {
		return nil
	}
	return &leaderLease{js: s.js, name: info.Config.Name}
}

// confirm returns nil only if no other leader can have been elected yet. It renews the
// leader lease if its term has ended.
func (l *leaderLease) confirm(ctx context.Context) error {
	if l == nil {
		return nil
	}
	if term := l.term.Load(); term != nil && time.Now().Before(term.until) && term.reconnects == l.js.Conn().Stats().Reconnects {
		return nil
	}
	_, err := l.renew(ctx)
	return err
}

// renew starts a new term, and returns the stream's state. It fails unless the leader
// has recently heard from a majority of the replicas.
func (l *leaderLease) renew(ctx context.Context) (*jetstream.StreamInfo, error) {
	asked, reconnects := time.Now(), l.js.Conn().Stats().Reconnects
	found, err := l.js.Stream(ctx, l.name)
	if err != nil {
		return nil, err
	}
	info := found.CachedInfo()
	if err := checkLeader(info); err != nil || info.Config.Replicas <= 1 {
		return info, err
	}
	silence, ok := majoritySilence(info)
	if !ok || silence >= leaderLeaseLength {
		return nil, fmt.Errorf("%s: %w", l.name, errNoLeader)
	}
	l.term.Store(&leaderLeaseTerm{asked.Add(leaderLeaseLength - silence), reconnects})
	return info, nil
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
	conn, probe := js.Conn(), &leaderLease{js: js, name: name}
	if conn.ConnectedClusterName() == "" {
		return
	}
	ctx, stop := context.WithCancel(context.Background())
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for failures := 0; ctx.Err() == nil; {
			second, cancel := context.WithTimeout(ctx, time.Second)
			if _, err := probe.renew(second); !Unreachable(err) || !conn.IsConnected() {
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

// retryRead makes a request that changes nothing, and repeats it each second until it
// is answered or requestTimeout has passed. Earlier attempts stay open, so a slow
// answer is still accepted.
func retryRead[T any](ctx context.Context, request func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	type answer struct {
		value T
		err   error
	}
	answers := make(chan answer)
	again := time.NewTimer(0)
	defer again.Stop()
	for latest := (answer{}); ; {
		select {
		case <-again.C:
			again.Reset(askAgainAfter)
			go func() {
				value, err := request(ctx)
				select {
				case answers <- answer{value, err}:
				case <-ctx.Done():
				}
			}()
		case latest = <-answers:
			if !Unreachable(latest.err) || errors.Is(latest.err, nats.ErrConnectionClosed) {
				return latest.value, latest.err
			}
			again.Reset(reconnectPause)
		case <-ctx.Done():
			return latest.value, errors.Join(ctx.Err(), latest.err)
		}
	}
}

// askLeader makes a request that changes nothing. On a replicated stream it first
// confirms the leader lease, so that the answer is not stale.
func (s stream) askLeader(ctx context.Context, msg *nats.Msg) (reply, error) {
	if s.leaderLease == nil {
		return s.request(ctx, msg)
	}
	return retryRead(ctx, func(ctx context.Context) (reply, error) {
		if err := s.leaderLease.confirm(ctx); err != nil {
			return reply{}, err
		}
		return s.request(ctx, msg)
	})
}

// state returns the log's state according to its leader.
func (l *Log) state(ctx context.Context) (*jetstream.StreamInfo, error) {
	if l.leaderLease != nil {
		return retryRead(ctx, l.leaderLease.renew)
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	found, err := l.js.Stream(ctx, logStream)
	if err != nil {
		return nil, err
	}
	return found.CachedInfo(), checkLeader(found.CachedInfo())
}
