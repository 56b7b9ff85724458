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
	mark   *highWater   // nil when read-only
	group  *groupCommit // nil on a replicated stream, where Raft groups writes

	embedded  bool
	ancestors map[string]uint64
	// unverifiedThrough is the last entry that FinishVerifyingChecksums has to read,
	// or 0.
	unverifiedThrough uint64
}

// ID is the random identity that the log was given when it was created.
func (l *Log) ID() string { return l.id }

// Replicated reports whether the log is on a cluster.
func (l *Log) Replicated() bool { return l.replicated }

// Append stores data as the aggregate's next entry, provided that expected is
// the Seq of its last one (0 if it has none), and returns the new Seq once the
// entry is on disk. See ErrConflict, ErrUnknownOutcome, ErrFull and ErrTooLarge.
func (l *Log) Append(ctx context.Context, aggregate string, expected uint64, data []byte) (uint64, error) {
	subject, err := logSubject(aggregate)
	if err != nil {
		return 0, err
	}
	if err := l.checkWrite(ctx, data); err != nil {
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

// Head returns the Seq of the log's last entry, or 0. It is at or above that of every append that
// any engine had acknowledged before the call.
func (l *Log) Head(ctx context.Context) (uint64, error) { return l.headOf(l.state(ctx)) }

// Acknowledged is Head for a caller that does not need to know whether the server answers. It makes
// no request to the embedded server, which has no other writer.
func (l *Log) Acknowledged(ctx context.Context) (uint64, error) {
	if l.embedded {
		return l.mark.seq(), nil
	}
	return l.Head(ctx)
}

func (l *Log) headOf(info *jetstream.StreamInfo, err error) (uint64, error) {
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
	if err := checkNoEntryLost(info.State); err != nil {
		return err
	}
	now := mark{LogID: info.Config.Metadata[logIDKey]}
	if err := seen.checkID(now.LogID); err != nil {
		return err
	}
	ancestors, err := readAncestors(info.Config.Metadata)
	if err != nil {
		return err
	}
	if err := s.openHeads(ctx, info.Config); err != nil {
		return err
	}
	s.log = &Log{stream: s.streamOf(info, s.readOnly), id: now.LogID, ancestors: ancestors, js: s.js, logger: s.logger}
	s.stayWithMajority(s.js, logStream)
	if now.Seq, err = s.log.Head(ctx); err != nil {
		return err
	}
	if err := seen.checkSeq(now.Seq); err != nil || s.readOnly {
		return err
	}
	if s.log.mark, err = keepMark(markPath, now, s.logger); err != nil {
		return err
	}
	s.closers = append(s.closers, s.log.mark.close)
	s.log.embedded = s.failures.reopen.Load() != nil
	if info.Config.Replicas == 1 {
		s.log.group = &groupCommit{stream: s.log.stream, mark: s.log.mark, latest: map[string]uint64{}}
	}
	return nil
}

// findLog returns the log's stream once it has a leader. It creates the log only if
// this data directory has never seen one, because a new log would hide the loss of the
// old one.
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

// checkNoEntryLost returns ErrDamaged if the server has dropped entries that it could
// not read.
func checkNoEntryLost(state jetstream.StreamState) error {
	if state.Msgs != state.LastSeq {
		return fmt.Errorf("%w: it holds only %d of entries 1 to %d; restore it from a backup", ErrDamaged, state.Msgs, state.LastSeq)
	}
	return nil
}

// maxEntriesVerifiedAtOpen is the length of the longest log whose checksums are
// verified before it is used. Reading that many entries takes about half a second.
const maxEntriesVerifiedAtOpen = 100_000

// beginVerifyingChecksums reads the whole log, because the server verifies an entry's
// checksum only when it reads the entry. It leaves a long log to
// FinishVerifyingChecksums.
func (l *Log) beginVerifyingChecksums(ctx context.Context) (err error) {
	if l.unverifiedThrough, err = l.Head(ctx); err != nil || l.unverifiedThrough > maxEntriesVerifiedAtOpen {
		return err
	}
	return l.FinishVerifyingChecksums(ctx)
}

// FinishVerifyingChecksums reads an embedded log that was too long to read at Open,
// and returns ErrDamaged at an entry that cannot be read. The log can be used
// meanwhile, because Load checks the entries of each aggregate that it reads.
func (l *Log) FinishVerifyingChecksums(ctx context.Context) error {
	through := l.unverifiedThrough
	l.unverifiedThrough = 0
	return l.Scan(ctx, through, func(Entry) error { return nil })
}
