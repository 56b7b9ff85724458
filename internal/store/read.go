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
	// One bulk read ends at whichever of these it reaches first.
	maxReadEntries = 4096
	maxReadBytes   = 4 << 20
	// maxReplyBytes keeps a connection's pending replies, with those of its followers, under the
	// 64 MiB at which the server drops it as a slow consumer.
	maxReplyBytes = 24 << 20
)

var (
	errBehind = errors.New("the NATS servers that answer lack a write that was acknowledged")
	// errUnreadable means that a single server's index lists a message that it does not give. The
	// server answers "not found" for any failure of its disk, so that answer alone proves nothing.
	errUnreadable = errors.New("the NATS server cannot read a message that it has stored")
)

// message is a stored message. The zero value stands for none.
type message struct {
	Subject string
	Seq     uint64
	Header  nats.Header
	Data    []byte
}

// getRequest selects stored messages.
type getRequest struct {
	From    uint64 `json:"seq,omitempty"`
	NextFor string `json:"next_by_subj,omitempty"`
	LastFor string `json:"last_by_subj,omitempty"`
	// With these the server sends several messages, and then a status.
	LastForEach []string `json:"multi_last,omitempty"`
	Batch       int      `json:"batch,omitempty"`
	MaxBytes    int      `json:"max_bytes,omitempty"`
}

// An answer is what one replica, which may be behind, gave for a getRequest.
type answer struct {
	messages []message
	// whole is set if the replica has no further message that matches.
	whole bool
	// reached is the replica's last sequence. It is given only with a message for LastForEach.
	reached uint64
}

func (a answer) first() message {
	if len(a.messages) == 0 {
		return message{}
	}
	return a.messages[0]
}

// ask sends one request to any replica.
func (s stream) ask(ctx context.Context, q getRequest) (got answer, err error) {
	body, err := json.Marshal(q)
	if err != nil {
		return got, err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	weight := int64(q.MaxBytes + maxMessageBytes)
	if err := s.replyBytes.Acquire(ctx, weight); err != nil {
		return got, err
	}
	defer s.replyBytes.Release(weight)
	subject := "$JS.API.DIRECT.GET." + s.name
	if q.Batch == 0 && q.LastForEach == nil {
		msg, err := s.conn.RequestWithContext(ctx, subject, body)
		if err == nil {
			_, err = got.take(msg)
		}
		return got, err
	}
	replies, err := s.requestMany(subject, body)
	if err != nil {
		return got, err
	}
	defer unsubscribe(replies)
	for previous := "0"; ; {
		msg, err := replies.NextMsgWithContext(ctx)
		if err != nil {
			return got, err
		}
		// Each reply names the one before, which shows if any was lost on the way.
		if named := msg.Header.Get(jetstream.LastSequenceHeader); named != "" && named != previous {
			return got, nil
		}
		if more, err := got.take(msg); !more {
			return got, err
		}
		previous = msg.Header.Get(jetstream.SequenceHeader)
	}
}

// take adds a reply to the answer, and reports whether it was a stored message.
func (a *answer) take(msg *nats.Msg) (stored bool, err error) {
	switch status := msg.Header.Get("Status"); status {
	case "":
		seq, err := strconv.ParseUint(msg.Header.Get(jetstream.SequenceHeader), 10, 64)
		a.messages = append(a.messages, message{msg.Header.Get(jetstream.SubjectHeader), seq, msg.Header, msg.Data})
		return err == nil, err
	case "204": // the end of several
		a.whole = msg.Header.Get("Nats-Num-Pending") == "0"
		a.reached, _ = strconv.ParseUint(msg.Header.Get("Nats-UpTo-Sequence"), 10, 64) // 0 if it is absent
	case "404":
		a.whole = true
	case "429":
		return false, fmt.Errorf("%w: the server has too many reads waiting", nats.ErrTimeout)
	default:
		return false, fmt.Errorf("the server answered %s %s", status, msg.Header.Get("Description"))
	}
	return false, nil
}

// read calls attempt once or, on a replicated stream, until a server answers that is not behind.
func read[T any](ctx context.Context, s stream, attempt func(context.Context) (T, error)) (value T, err error) {
	if s.replicated {
		value, err = retryRead(ctx, attempt)
	} else {
		value, err = attempt(ctx)
	}
	if err != nil {
		err = fmt.Errorf("read %s: %w", s.name, err)
	}
	return value, err
}

// get returns a message that is known to have been stored. On a stream with one replica it returns
// the zero message if there is none. On a replicated one it waits, and then fails with errBehind.
func (s stream) get(ctx context.Context, q getRequest) (message, error) {
	return read(ctx, s, func(ctx context.Context) (message, error) {
		got, err := s.ask(ctx, q)
		if err == nil && s.replicated && len(got.messages) == 0 {
			err = errBehind
		}
		return got.first(), err
	})
}

// next is get for the first message after a sequence whose subject matches.
func (s stream) next(ctx context.Context, filter string, after uint64) (message, error) {
	return s.get(ctx, getRequest{From: after + 1, NextFor: filter})
}

// last returns a subject's latest message, or the zero message. It is at least as late as every
// one that was acknowledged, or returned by last, before the call.
func (s stream) last(ctx context.Context, subject string) (message, error) {
	if !s.replicated {
		return s.lastOnOneServer(ctx, subject)
	}
	head, err := s.heads.latest(ctx, s.name)
	if err != nil {
		return message{}, err
	}
	found, err := read(ctx, s, func(ctx context.Context) (message, error) {
		got, err := s.ask(ctx, getRequest{LastForEach: []string{subject}})
		if err == nil && len(got.messages) == 0 { // such an answer does not say how far its replica has got
			var info *jetstream.StreamInfo
			if info, err = s.describe(ctx, subject); err == nil && len(info.State.Subjects) == 0 {
				got.reached = info.State.LastSeq
			} else if err == nil {
				err = errBehind
			}
		}
		if err == nil && got.reached < head {
			err = errBehind
		}
		return got.first(), err
	})
	if err != nil {
		return message{}, err
	}
	// Its writer may have stopped before it raised the head, and the caller is about to rely on it.
	return found, s.heads.raise(ctx, s.name, found.Seq)
}

func (s stream) lastOnOneServer(ctx context.Context, subject string) (message, error) {
	found, err := s.get(ctx, getRequest{LastFor: subject})
	if err != nil || found.Seq > 0 {
		return found, err
	}
	info, err := s.describe(ctx, subject)
	if err != nil || len(info.State.Subjects) == 0 {
		return found, err
	}
	// The subject's first message may have been written between the two requests.
	if found, err = s.get(ctx, getRequest{LastFor: subject}); err == nil && found.Seq == 0 {
		err = fmt.Errorf("read %s: %w", s.name, errUnreadable)
	}
	return found, err
}

// describe returns the stream's state according to a server that believes that it leads. The
// state lists the subjects that match filter, if that is not empty.
func (s stream) describe(ctx context.Context, filter string) (*jetstream.StreamInfo, error) {
	r, err := s.request(ctx, &nats.Msg{Subject: "$JS.API.STREAM.INFO." + s.name, Data: fmt.Appendf(nil, `{"subjects_filter":%q}`, filter)})
	if err != nil {
		return nil, err
	}
	if r.StreamInfo == nil {
		return nil, errors.New("the server's description is empty")
	}
	return r.StreamInfo, checkLeader(r.StreamInfo)
}

// state returns a state of the stream that includes every write acknowledged before the call.
func (s stream) state(ctx context.Context) (*jetstream.StreamInfo, error) {
	head, err := s.heads.latest(ctx, s.name)
	if err != nil {
		return nil, err
	}
	return read(ctx, s, func(ctx context.Context) (*jetstream.StreamInfo, error) {
		info, err := s.describe(ctx, "")
		if err == nil && info.State.LastSeq < head {
			err = fmt.Errorf("%w: they end at %d, not %d; if that lasts, they have lost data", errBehind, info.State.LastSeq, head)
		}
		return info, err
	})
}

// walk visits the stream's messages after a sequence, in order, a run at a time, until it has caught up with its
// writers. On a replicated stream the last message must not have been removed.
func (s stream) walk(ctx context.Context, after uint64, visit func([]message) error) error {
	for visited := uint64(0); ; {
		info, err := s.state(ctx)
		if err != nil {
			return err
		}
		end := info.State.LastSeq
		request := getRequest{From: after + 1, NextFor: ">", Batch: maxReadEntries, MaxBytes: maxReadBytes}
		atEnd, someUnseen := after >= end, visited < info.State.Msgs
		got, err := read(ctx, s, func(ctx context.Context) (answer, error) {
			got, err := s.ask(ctx, request)
			switch {
			case err != nil || len(got.messages) > 0 || atEnd:
			case s.replicated:
				err = errBehind
			case someUnseen:
				err = errUnreadable
			}
			return got, err
		})
		if err != nil || len(got.messages) == 0 {
			return err
		}
		after, visited = got.messages[len(got.messages)-1].Seq, visited+uint64(len(got.messages))
		if err := visit(got.messages); err != nil || (got.whole && after >= end) {
			return err
		}
	}
}

// storedAt returns when the server stored the message.
func (m message) storedAt() (time.Time, error) {
	return time.Parse(time.RFC3339Nano, m.Header.Get(jetstream.TimeStampHeaer))
}

// requestMany sends a request that has many replies. The caller must unsubscribe.
func (s stream) requestMany(subject string, body []byte) (*nats.Subscription, error) {
	replies, err := s.conn.SubscribeSync(s.conn.NewInbox())
	if err != nil {
		return nil, err
	}
	if err := s.conn.PublishRequest(subject, replies.Subject, body); err != nil {
		unsubscribe(replies)
		return nil, err
	}
	return replies, nil
}

// unsubscribe ends a subscription. It ignores the error, which can only be that the
// connection is closed and the subscription is already gone.
func unsubscribe(replies *nats.Subscription) { _ = replies.Unsubscribe() }
