package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	logStream = "ASSIZE_LOG"
	logPrefix = "assize.log."
	logIDKey  = "assize.log_id"
)

var aggregateName = regexp.MustCompile(`^[a-z0-9_]+(\.[a-z0-9_]+)?$`)

// Entry is one stored append.
type Entry struct {
	Aggregate string
	// Seq is the entry's place in the whole log, from 1 and without gaps.
	Seq  uint64
	Data []byte
}

// Log is one ordered, permanent sequence of entries, each of one aggregate. An
// aggregate's name is one or two dot-separated tokens of a-z, 0-9 and _.
type Log struct {
	stream
	id     string
	js     jetstream.JetStream
	logger *slog.Logger
	mark   *highWater    // nil when read-only
	group  *groupCommit  // nil on a replicated stream, where Raft groups writes
	scans  chan struct{} // holds a token for each bulk read in progress

	ancestors map[string]uint64
	// unproofread is the last entry that FinishProofreading has to read, or 0.
	unproofread uint64
}

// ID is the random identity that the log was given when it was created.
func (l *Log) ID() string { return l.id }

// Append stores data as the aggregate's next entry, provided that expected is
// the Seq of its last one (0 if it has none), and returns the new Seq once the
// entry is on disk. See ErrConflict, ErrUnknownOutcome, ErrFull and ErrTooLarge.
func (l *Log) Append(ctx context.Context, aggregate string, expected uint64, data []byte) (uint64, error) {
	subject, err := logSubject(aggregate)
	if err != nil {
		return 0, err
	}
	if err := l.admit(ctx, data); err != nil {
		return 0, fmt.Errorf("append to %s: %w", aggregate, err)
	}
	var seq uint64
	if l.group != nil {
		seq, err = l.group.append(ctx, subject, expected, data)
	} else {
		seq, err = l.publish(ctx, guarded(subject, expected, data))
	}
	if err != nil {
		return 0, fmt.Errorf("append to %s: %w", aggregate, err)
	}
	l.mark.raise(seq)
	return seq, nil
}

// Head returns the Seq of the log's last entry according to the leader, or 0.
func (l *Log) Head(ctx context.Context) (uint64, error) {
	info, err := l.state(ctx)
	if err != nil {
		return 0, fmt.Errorf("read the log's head: %w", err)
	}
	if id := info.Config.Metadata[logIDKey]; id != l.id {
		return 0, fmt.Errorf("%w: log %s was replaced by log %s while in use", ErrDamaged, l.id, id)
	}
	return info.State.LastSeq, nil
}

func logSubject(aggregate string) (string, error) {
	if len(aggregate) > maxNameBytes || !aggregateName.MatchString(aggregate) {
		return "", fmt.Errorf("%w %.80q: an aggregate is one or two dot-separated tokens of a-z, 0-9 and _, of at most %d bytes",
			ErrInvalidName, aggregate, maxNameBytes)
	}
	return logPrefix + aggregate, nil
}

func entryOf(subject string, seq uint64, data []byte) Entry {
	return Entry{Aggregate: strings.TrimPrefix(subject, logPrefix), Seq: seq, Data: data}
}

func (s *Store) openLog(ctx context.Context, markPath string) error {
	seen, err := readMark(markPath)
	if err != nil {
		return err
	}
	info, err := s.findLog(ctx, seen)
	if err != nil {
		return fmt.Errorf("open the log: %w", err)
	}
	if err := checkLeader(info); err != nil {
		return err
	}
	if err := checkLogConfig(info.Config); err != nil {
		return err
	}
	now := mark{LogID: info.Config.Metadata[logIDKey], Seq: info.State.LastSeq}
	if err := seen.check(now); err != nil {
		return err
	}
	if err := checkWhole(info.State); err != nil {
		return err
	}
	ancestors, err := readAncestors(info.Config.Metadata)
	if err != nil {
		return err
	}
	s.log = &Log{
		stream:    stream{conn: s.conn, name: logStream, lease: s.leaseOn(info), readOnly: s.readOnly, space: s.space},
		id:        now.LogID,
		ancestors: ancestors,
		js:        s.js,
		logger:    s.logger,
		scans:     make(chan struct{}, maxScans),
	}
	s.stayWithMajority(s.js, logStream)
	if s.readOnly {
		return nil
	}
	if s.log.mark, err = keepMark(markPath, now, s.logger); err != nil {
		return err
	}
	s.closers = append(s.closers, s.log.mark.close)
	if info.Config.Replicas == 1 {
		s.log.group = &groupCommit{stream: s.log.stream, mark: s.log.mark, latest: map[string]uint64{}}
	}
	return nil
}

// findLog creates the log only if this directory has never seen one.
func (s *Store) findLog(ctx context.Context, seen mark) (*jetstream.StreamInfo, error) {
	ifMissing := missingStreamError(s.readOnly)
	if seen.LogID != "" {
		ifMissing = fmt.Errorf("%w: NATS has no log, but this data directory has seen log %s reach entry %d; %s",
			ErrDamaged, seen.LogID, seen.Seq, markAdvice)
	}
	found, err := openStream(ctx, s.js, newLogConfig(), ifMissing)
	if err == nil && checkLeader(found.CachedInfo()) != nil {
		found, err = awaitStream(ctx, s.js, logStream)
	}
	if errors.Is(err, nats.ErrNoResponders) && s.conn.ConnectedClusterName() == "" {
		return nil, errors.New("enable JetStream on the NATS server")
	}
	if err != nil {
		return nil, err
	}
	return found.CachedInfo(), nil
}

// newLogConfig describes a log with a fresh identity.
func newLogConfig() jetstream.StreamConfig {
	return jetstream.StreamConfig{
		Name:               logStream,
		Subjects:           []string{logPrefix + ">"},
		Storage:            jetstream.FileStorage,
		Discard:            jetstream.DiscardNew,
		DenyDelete:         true,
		DenyPurge:          true,
		AllowDirect:        true,
		AllowAtomicPublish: true,
		Metadata:           map[string]string{logIDKey: rand.Text()},
	}
}

// checkWhole finds the entries that the server has dropped as unreadable.
func checkWhole(state jetstream.StreamState) error {
	if state.Msgs != state.LastSeq {
		return fmt.Errorf("%w: it holds only %d of entries 1 to %d; restore it from a backup", ErrDamaged, state.Msgs, state.LastSeq)
	}
	return nil
}

// proofreadAtOpen is the longest log that is proofread before it is used: about half a second's reading.
const proofreadAtOpen = 100_000

// beginProofreading has the server check every entry's checksum, which it does
// only when it reads one. A long log is left to FinishProofreading.
func (l *Log) beginProofreading(ctx context.Context) (err error) {
	if l.unproofread, err = l.Head(ctx); err != nil || l.unproofread > proofreadAtOpen {
		return err
	}
	return l.FinishProofreading(ctx)
}

// FinishProofreading reads an embedded log that was too long to read at Open,
// and fails with ErrDamaged at an entry that cannot be read. The log can be used
// meanwhile, because reading an aggregate checks that aggregate.
func (l *Log) FinishProofreading(ctx context.Context) error {
	through := l.unproofread
	l.unproofread = 0
	return l.Scan(ctx, through, func(Entry) error { return nil })
}
