package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	maxMessageBytes = 1 << 20
	// MaxEntryBytes is the length of the longest entry or bucket value. It is the
	// limit of a NATS message, minus an allowance for headers.
	MaxEntryBytes = maxMessageBytes - 512
	maxNameBytes  = 512

	requestTimeout = 5 * time.Second
	reconnectPause = 250 * time.Millisecond
)

// stream reads and writes one JetStream stream through its leader. The client
// library would send reads to any replica once a stream allows direct gets,
// and a replica can be behind an acknowledged write.
type stream struct {
	leaderLease *leaderLease
	conn        *nats.Conn
	name        string
	readOnly    bool
	space       *space
}

type message struct {
	Subject string    `json:"subject"`
	Seq     uint64    `json:"seq"`
	Header  []byte    `json:"hdrs"`
	Data    []byte    `json:"data"`
	Time    time.Time `json:"time"`
}

// getRequest selects stored messages. Only a direct get may set Batch and MaxBytes.
type getRequest struct {
	From     uint64 `json:"seq,omitempty"`
	NextFor  string `json:"next_by_subj,omitempty"`
	LastFor  string `json:"last_by_subj,omitempty"`
	Batch    int    `json:"batch,omitempty"`
	MaxBytes int    `json:"max_bytes,omitempty"`
}

// reply is the answer to a get or to a publish.
type reply struct {
	Error   *jetstream.APIError `json:"error"`
	Seq     uint64              `json:"seq"`
	Message message             `json:"message"`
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

// next returns the first message after a sequence whose subject matches.
func (s stream) next(ctx context.Context, filter string, after uint64) (message, bool, error) {
	return s.get(ctx, getRequest{From: after + 1, NextFor: filter})
}

// last returns a subject's latest message, or one with Seq 0 if it has none.
func (s stream) last(ctx context.Context, subject string) (message, error) {
	msg, _, err := s.get(ctx, getRequest{LastFor: subject})
	return msg, err
}

func (s stream) get(ctx context.Context, q getRequest) (msg message, found bool, err error) {
	body, err := json.Marshal(q)
	if err != nil {
		return message{}, false, err
	}
	r, err := s.askLeader(ctx, &nats.Msg{Subject: "$JS.API.STREAM.MSG.GET." + s.name, Data: body})
	if hasCode(err, jetstream.JSErrCodeMessageNotFound) {
		return message{}, false, nil
	}
	if err != nil {
		return message{}, false, fmt.Errorf("read %s: %w", s.name, err)
	}
	return r.Message, true, nil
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
	if len(data) > 0 { // an erasure has no data, and needs no disk space
		if err := s.space.take(len(data)); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// publish stores one message. It retries only after an answer that says the message
// was not stored, so ErrConflict is never caused by an earlier attempt of its own.
func (s stream) publish(ctx context.Context, msg *nats.Msg) (uint64, error) {
	giveUp := time.Now().Add(requestTimeout)
	for wait := time.Millisecond; ; wait = min(2*wait, reconnectPause) {
		r, err := s.request(ctx, msg)
		switch {
		case err == nil:
			return r.Seq, nil
		case hasCode(err, codeWrongSequence):
			return 0, ErrConflict
		case hasCode(err, codeServerFull, codeAccountFull):
			return 0, fmt.Errorf("%w; give NATS more storage and restart it", ErrFull)
		}
		notYet := hasCode(err, codeSubjectBusy) || errors.Is(err, nats.ErrNoResponders)
		if !notYet || time.Now().After(giveUp) || pause(ctx, wait) != nil {
			return 0, unknownOutcome(err)
		}
	}
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

// walk visits the messages whose subjects match, in order, until there is no next one.
func (s stream) walk(ctx context.Context, filter string, visit func(message) error) error {
	for after := uint64(0); ; {
		msg, found, err := s.next(ctx, filter, after)
		if !found {
			return err
		}
		if err := visit(msg); err != nil {
			return err
		}
		after = msg.Seq
	}
}

// eraseThrough overwrites a subject's messages up to and including a sequence.
// It goes oldest first, so an interruption never brings back an old value.
func (s stream) eraseThrough(ctx context.Context, subject string, through uint64) error {
	var tried uint64
	var failure error
	for {
		msg, found, err := s.next(ctx, subject, 0)
		if err != nil || !found || msg.Seq > through {
			return err
		}
		// A delete also fails when another caller got there first, so a failure
		// counts only if the message is still there.
		if failure != nil && msg.Seq == tried {
			return fmt.Errorf("erase from %s: %w", s.name, failure)
		}
		tried = msg.Seq
		_, failure = s.request(ctx, &nats.Msg{
			Subject: "$JS.API.STREAM.MSG.DELETE." + s.name,
			Data:    fmt.Appendf(nil, `{"seq":%d,"no_erase":false}`, msg.Seq),
		})
	}
}
