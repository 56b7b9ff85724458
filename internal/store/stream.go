package store

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/semaphore"
)

const (
	maxMessageBytes = 1 << 20
	// MaxEntryBytes is the length of the longest entry or bucket value. It is the
	// limit of a NATS message, minus an allowance for headers.
	MaxEntryBytes = maxMessageBytes - 512
	maxNameBytes  = 512

	requestTimeout = 5 * time.Second
	reconnectPause = 250 * time.Millisecond

	// writeIDHeader lets the sender of a guarded write to a replicated stream recognize it.
	writeIDHeader = "Assize-Write"
)

// stream reads and writes one JetStream stream.
type stream struct {
	conn     *nats.Conn
	name     string
	readOnly bool
	// replicated is set if a server that answers may be behind the others.
	replicated bool
	// heads is set for a replicated stream whose reads must include every acknowledged write.
	heads *heads
	// replyBytes bounds the replies that the connection has asked for and not yet received.
	replyBytes *semaphore.Weighted
	space      *space
	failures   *writeFailures
	stalls     *stalls
}

// streamOf returns a stream of the log's account.
func (s *Store) streamOf(info *jetstream.StreamInfo, readOnly bool) stream {
	opened := stream{
		conn: s.conn, name: info.Config.Name, readOnly: readOnly, replicated: info.Config.Replicas > 1,
		replyBytes: s.replyBytes, space: s.space, failures: s.failures, stalls: s.stalls,
	}
	if opened.replicated && s.heads != nil {
		opened.heads = s.heads
		s.heads.include(opened.name, info.State.LastSeq) // it may have been written without heads, by an older release
	}
	return opened
}

// reply is the answer to a publish or to a request of JetStream's API.
type reply struct {
	Error *jetstream.APIError `json:"error"`
	Seq   uint64              `json:"seq"`
	*jetstream.StreamInfo
}

func (s stream) request(ctx context.Context, msg *nats.Msg) (reply, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var r reply
	answer, err := s.conn.RequestMsgWithContext(ctx, msg)
	if err != nil {
		return r, err
	}
	if len(answer.Data) == 0 { // the server accepts a message of a batch with an empty reply
		return r, nil
	}
	if err := json.Unmarshal(answer.Data, &r); err != nil {
		return r, err
	}
	if r.Error != nil {
		return r, r.Error
	}
	return r, nil
}

// guarded makes a message that is stored only if its subject's last sequence
// is the expected one.
func guarded(subject string, expected uint64, data []byte) *nats.Msg {
	header := nats.Header{jetstream.ExpectedLastSubjSeqHeader: {strconv.FormatUint(expected, 10)}}
	return &nats.Msg{Subject: subject, Header: header, Data: data}
}

// checkWrite returns an error for a write that must not be sent: the stream is
// read-only, the data is too large, the disk is nearly full, or ctx has ended.
func (s stream) checkWrite(ctx context.Context, data []byte) error {
	if s.readOnly {
		return ErrReadOnly
	}
	if len(data) > MaxEntryBytes {
		return fmt.Errorf("%w: %d bytes, and the limit is %d", ErrTooLarge, len(data), MaxEntryBytes)
	}
	if len(data) > 0 { // a deletion has no data, and frees disk space
		if err := s.space.take(len(data)); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// publish stores one message, and returns once every later read will include it.
func (s stream) publish(ctx context.Context, msg *nats.Msg) (uint64, error) {
	if s.heads != nil && msg.Header != nil {
		msg.Header.Set(writeIDHeader, rand.Text()[:16])
	}
	giveUp := time.Now().Add(requestTimeout)
	for wait := time.Millisecond; ; wait = min(2*wait, reconnectPause) {
		r, err := s.request(ctx, msg)
		s.failures.note(ctx, s, err)
		s.stalls.note(ctx, s, err)
		if hasCode(err, codeWrongSequence) {
			if r.Seq, err = s.confirmConflict(ctx, msg); errors.Is(err, ErrConflict) {
				return 0, err
			}
		}
		switch {
		case err == nil:
			return r.Seq, s.acknowledge(ctx, r.Seq)
		case hasCode(err, codeServerFull, codeAccountFull):
			return 0, fmt.Errorf("%w; give NATS more storage and restart it", ErrFull)
		}
		notYet := hasCode(err, codeSubjectBusy) || errors.Is(err, nats.ErrNoResponders) || errors.Is(err, errBehind)
		if !notYet || time.Now().After(giveUp) || pause(ctx, wait) != nil {
			return 0, unknownOutcome(err)
		}
	}
}

// confirmConflict checks a server's answer that a guarded write came too late. A deposed leader
// can answer so first, while the real one stores the message: then its sequence is returned.
func (s stream) confirmConflict(ctx context.Context, refused *nats.Msg) (uint64, error) {
	if s.heads == nil {
		return 0, ErrConflict
	}
	last, err := s.last(ctx, refused.Subject)
	switch {
	case err != nil:
		return 0, err
	case last.Header.Get(writeIDHeader) == refused.Header.Get(writeIDHeader):
		return last.Seq, nil
	case strconv.FormatUint(last.Seq, 10) == refused.Header.Get(jetstream.ExpectedLastSubjSeqHeader):
		return 0, errBehind
	}
	return 0, ErrConflict
}

// acknowledge makes every later read, through any engine, include a stored sequence.
func (s stream) acknowledge(ctx context.Context, seq uint64) error {
	if err := s.heads.raise(ctx, s.name, seq); err != nil {
		return unknownOutcome(err)
	}
	return nil
}

// purge removes the messages that a request selects. Their bytes can stay in the server's files.
func (s stream) purge(ctx context.Context, which jetstream.StreamPurgeRequest) error {
	body, err := json.Marshal(which)
	if err == nil {
		_, err = s.request(ctx, &nats.Msg{Subject: "$JS.API.STREAM.PURGE." + s.name, Data: body})
	}
	if err != nil {
		return fmt.Errorf("purge %s: %w", s.name, err)
	}
	return nil
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
