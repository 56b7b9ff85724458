package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	maxMessageBytes = 1 << 20
	// MaxEntryBytes is the longest entry or bucket value: a NATS message, less
	// room for its headers.
	MaxEntryBytes = maxMessageBytes - 512
	maxNameBytes  = 512

	requestTimeout = 5 * time.Second
	reconnectPause = 250 * time.Millisecond
)

// JetStream's error codes.
const (
	codeAccountFull     jetstream.ErrorCode = 10002
	codeNoPeers         jetstream.ErrorCode = 10005
	codeServerFull      jetstream.ErrorCode = 10023
	codeWrongSequence   jetstream.ErrorCode = 10071
	codeNotClustered    jetstream.ErrorCode = 10074
	codeStreamOffline   jetstream.ErrorCode = 10118
	codeSubjectBusy     jetstream.ErrorCode = 10164
	codeBatchDisabled   jetstream.ErrorCode = 10174
	codeBatchIncomplete jetstream.ErrorCode = 10176
	codeBatchTooLarge   jetstream.ErrorCode = 10199
	codeTooManyBatches  jetstream.ErrorCode = 10210
)

func hasCode(err error, codes ...jetstream.ErrorCode) bool {
	refusal, ok := errors.AsType[*jetstream.APIError](err)
	return ok && slices.Contains(codes, refusal.ErrorCode)
}

// stream reads and writes one JetStream stream through its leader. The client
// library would send reads to any replica once a stream allows direct gets,
// and a replica can be behind an acknowledged write.
type stream struct {
	lease    *lease
	conn     *nats.Conn
	name     string
	readOnly bool
	space    *space
}

type message struct {
	Subject string    `json:"subject"`
	Seq     uint64    `json:"seq"`
	Header  []byte    `json:"hdrs"`
	Data    []byte    `json:"data"`
	Time    time.Time `json:"time"`
}

// query selects stored messages. Only a direct get may set Batch and MaxBytes.
type query struct {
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
	if len(answer.Data) == 0 { // how the server takes a message of a batch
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
	return s.get(ctx, query{From: after + 1, NextFor: filter})
}

// last returns a subject's latest message, or one with Seq 0 if it has none.
func (s stream) last(ctx context.Context, subject string) (message, error) {
	msg, _, err := s.get(ctx, query{LastFor: subject})
	return msg, err
}

func (s stream) get(ctx context.Context, q query) (msg message, found bool, err error) {
	body, err := json.Marshal(q)
	if err != nil {
		return message{}, false, err
	}
	r, err := s.query(ctx, &nats.Msg{Subject: "$JS.API.STREAM.MSG.GET." + s.name, Data: body})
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

// admit refuses a write that need not be sent.
func (s stream) admit(ctx context.Context, data []byte) error {
	if s.readOnly {
		return ErrReadOnly
	}
	if len(data) > MaxEntryBytes {
		return fmt.Errorf("%w: %d bytes, and the limit is %d", ErrTooLarge, len(data), MaxEntryBytes)
	}
	if len(data) > 0 { // an erasure has none, and needs no room
		if err := s.space.take(len(data)); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// publish stores one message. It sends it again only after an answer that says
// it was not stored, so ErrConflict is never caused by the message itself.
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
			return 0, fmt.Errorf("%w; give NATS more room and restart it", ErrFull)
		}
		notYet := hasCode(err, codeSubjectBusy) || errors.Is(err, nats.ErrNoResponders)
		if !notYet || time.Now().After(giveUp) || pause(ctx, wait) != nil {
			return 0, unknownOutcome(err)
		}
	}
}

func unknownOutcome(cause error) error {
	return fmt.Errorf("%w: %w", ErrUnknownOutcome, cause)
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

// openStream returns the stream that config names, and creates it if it is
// missing. A caller that must not create it passes the error to return instead
// as ifMissing. The caller checks the configuration of the stream that it gets.
func openStream(ctx context.Context, js jetstream.JetStream, config jetstream.StreamConfig, ifMissing error) (jetstream.Stream, error) {
	found, err := js.Stream(ctx, config.Name)
	if !errors.Is(err, jetstream.ErrStreamNotFound) {
		return found, err
	}
	if ifMissing != nil {
		return nil, ifMissing
	}
	return createStream(ctx, js, config)
}

// missingStreamError returns openStream's ifMissing for a caller that creates
// its stream unless it is read-only.
func missingStreamError(readOnly bool) error {
	if readOnly {
		return ErrNotCreated
	}
	return nil
}

// createStream creates a stream with three replicas on a cluster, or with one on
// a single server. If another engine has just created it, that stream is returned.
// A cluster never gets only one replica, because a server may just be down.
func createStream(ctx context.Context, js jetstream.JetStream, config jetstream.StreamConfig) (jetstream.Stream, error) {
	config.Replicas = 3
	created, err := js.CreateStream(ctx, config)
	if hasCode(err, codeNotClustered) {
		config.Replicas = 1
		created, err = js.CreateStream(ctx, config)
	}
	if hasCode(err, codeNoPeers) {
		return nil, fmt.Errorf("a NATS cluster needs three servers running, each with room, to create %s: %w", config.Name, err)
	}
	if errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) || errors.Is(err, jetstream.ErrStreamNotFound) {
		return awaitStream(ctx, js, config.Name)
	}
	return created, err
}

// awaitStream finds a stream that another engine is making. A cluster knows its
// name before the replicas have it, and they have it before they elect a leader.
func awaitStream(ctx context.Context, js jetstream.JetStream, name string) (jetstream.Stream, error) {
	return read(ctx, func(ctx context.Context) (jetstream.Stream, error) {
		found, err := js.Stream(ctx, name)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			return nil, fmt.Errorf("%s is being made: %w", name, errNoLeader)
		} else if err != nil {
			return nil, err
		}
		return found, checkLeader(found.CachedInfo())
	})
}
