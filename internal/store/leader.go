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
	// leaseLength is how long a leader is believed after it last heard from a majority.
	// NATS followers wait at least four seconds before they elect another.
	leaseLength = 3 * time.Second
	// askAgainAfter is when a read is sent again. One that reaches no leader is dropped in silence.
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

// A lease keeps reads of a replicated stream current. A leader that is cut off
// goes on answering them for ten seconds or more, while its successor takes writes.
// A nil lease is that of a stream with one replica.
type lease struct {
	js   jetstream.JetStream
	name string
	term atomic.Pointer[leaseTerm]
}

type leaseTerm struct {
	until time.Time
	// reconnects ties the term to one connection: another server may reach another leader.
	reconnects uint64
}

func (s *Store) leaseOn(info *jetstream.StreamInfo) *lease {
	if info.Config.Replicas <= 1 {
		return nil
	}
	return &lease{js: s.js, name: info.Config.Name}
}

// hold fails unless no other leader can have been elected yet.
func (l *lease) hold(ctx context.Context) error {
	if l == nil {
		return nil
	}
	if term := l.term.Load(); term != nil && time.Now().Before(term.until) && term.reconnects == l.js.Conn().Stats().Reconnects {
		return nil
	}
	_, err := l.renew(ctx)
	return err
}

// renew returns the stream's state, from a leader that a majority followed a moment ago.
func (l *lease) renew(ctx context.Context) (*jetstream.StreamInfo, error) {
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
	if !ok || silence >= leaseLength {
		return nil, fmt.Errorf("%s: %w", l.name, errNoLeader)
	}
	l.term.Store(&leaseTerm{asked.Add(leaseLength - silence), reconnects})
	return info, nil
}

// majoritySilence returns the least time within which the leader has heard from a majority.
func majoritySilence(info *jetstream.StreamInfo) (time.Duration, bool) {
	var silences []time.Duration
	for _, peer := range info.Cluster.Replicas {
		if peer.Active > 0 { // 0 is never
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

// stayWithMajority moves a connection to the next server whenever the stream has seemed
// leaderless for a while. A server that is cut off from its peers still answers pings.
func (s *Store) stayWithMajority(js jetstream.JetStream, name string) {
	conn, probe := js.Conn(), &lease{js: js, name: name}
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

// read makes a request that changes nothing, for as long as one request may take.
// It sends it again each second, without giving up on an answer that is merely slow.
func read[T any](ctx context.Context, request func(context.Context) (T, error)) (T, error) {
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

// query makes a request that changes nothing, of a leader that is still one.
func (s stream) query(ctx context.Context, msg *nats.Msg) (reply, error) {
	if s.lease == nil {
		return s.request(ctx, msg)
	}
	return read(ctx, func(ctx context.Context) (reply, error) {
		if err := s.lease.hold(ctx); err != nil {
			return reply{}, err
		}
		return s.request(ctx, msg)
	})
}

// state returns the log's state according to its leader.
func (l *Log) state(ctx context.Context) (*jetstream.StreamInfo, error) {
	if l.lease != nil {
		return read(ctx, l.lease.renew)
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	found, err := l.js.Stream(ctx, logStream)
	if err != nil {
		return nil, err
	}
	return found.CachedInfo(), checkLeader(found.CachedInfo())
}
