package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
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
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	found, err := l.js.Stream(ctx, logStream)
	if err != nil {
		return 0, fmt.Errorf("read the log's head: %w", err)
	}
	info := found.CachedInfo()
	if err := checkLeader(info); err != nil {
		return 0, err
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
	if state := info.State; state.Msgs != state.LastSeq {
		return fmt.Errorf("%w: it holds only %d of entries 1 to %d; restore it from a backup", ErrDamaged, state.Msgs, state.LastSeq)
	}
	s.log = &Log{
		stream: stream{conn: s.conn, name: logStream, readOnly: s.readOnly},
		id:     now.LogID,
		js:     s.js,
		logger: s.logger,
		scans:  make(chan struct{}, maxScans),
	}
	if s.readOnly {
		return nil
	}
	if info.Config.Replicas == 1 {
		s.log.group = &groupCommit{stream: s.log.stream, latest: map[string]uint64{}}
	}
	if s.log.mark, err = keepMark(markPath, now, s.logger); err != nil {
		return err
	}
	s.closers = append(s.closers, s.log.mark.close)
	return nil
}

// findLog creates the log only if this directory has never seen one.
func (s *Store) findLog(ctx context.Context, seen mark) (*jetstream.StreamInfo, error) {
	found, err := s.js.Stream(ctx, logStream)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		if seen.LogID != "" {
			return nil, fmt.Errorf("%w: NATS has no log, but this data directory has seen log %s reach entry %d; %s",
				ErrDamaged, seen.LogID, seen.Seq, markAdvice)
		}
		found, err = s.createStream(ctx, jetstream.StreamConfig{
			Name:               logStream,
			Subjects:           []string{logPrefix + ">"},
			Storage:            jetstream.FileStorage,
			Discard:            jetstream.DiscardNew,
			DenyDelete:         true,
			DenyPurge:          true,
			AllowDirect:        true,
			AllowAtomicPublish: true,
			Metadata:           map[string]string{logIDKey: rand.Text()},
		})
	}
	if errors.Is(err, nats.ErrNoResponders) {
		return nil, fmt.Errorf("enable JetStream on the NATS server: %w", err)
	}
	if err != nil {
		return nil, err
	}
	return found.CachedInfo(), nil
}

// checkLeader rejects the stale state that a replica gives during an election.
func checkLeader(info *jetstream.StreamInfo) error {
	if info.Config.Replicas > 1 && (info.Cluster == nil || info.Cluster.Leader == "") {
		return errors.New("the log has no leader; try again when most of the NATS cluster is running")
	}
	return nil
}

// checkLogConfig refuses every setting that could lose, alter or add to history,
// or that the log's own reads and writes cannot work with.
func checkLogConfig(c jetstream.StreamConfig) error {
	var faults []string
	for fault, present := range map[string]bool{
		"max_msgs is set":                    c.MaxMsgs > 0,
		"max_bytes is set":                   c.MaxBytes > 0,
		"max_age is set":                     c.MaxAge > 0,
		"max_msgs_per_subject is set":        c.MaxMsgsPerSubject > 0,
		"max_msg_size is under 1 MiB":        c.MaxMsgSize > 0 && c.MaxMsgSize < maxMessageBytes,
		"retention is not limits":            c.Retention != jetstream.LimitsPolicy,
		"storage is not file":                c.Storage != jetstream.FileStorage,
		"persist_mode is async":              c.PersistMode == jetstream.AsyncPersistMode,
		"allow_rollup_hdrs is on":            c.AllowRollup,
		"allow_msg_ttl is on":                c.AllowMsgTTL,
		"allow_msg_schedules is on":          c.AllowMsgSchedules,
		"allow_msg_counter is on":            c.AllowMsgCounter,
		"deny_delete is off":                 !c.DenyDelete,
		"deny_purge is off":                  !c.DenyPurge,
		"allow_direct is off":                !c.AllowDirect,
		"no_ack is on":                       c.NoAck,
		"subject_transform is set":           c.SubjectTransform != nil,
		"sources or mirror is set":           len(c.Sources) > 0 || c.Mirror != nil,
		"subjects is not " + logPrefix + ">": !slices.Equal(c.Subjects, []string{logPrefix + ">"}),
		"metadata lacks " + logIDKey:         c.Metadata[logIDKey] == "",
	} {
		if present {
			faults = append(faults, fault)
		}
	}
	if len(faults) == 0 {
		return nil
	}
	slices.Sort(faults)
	return fmt.Errorf("the stream %s is not safe to keep the log in: %s; correct its configuration", logStream, strings.Join(faults, ", "))
}
