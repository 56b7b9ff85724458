package store

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// The errors that callers tell apart, with errors.Is. A write that fails with
// anything but ErrUnknownOutcome was not stored.
var (
	// ErrConflict means that the expected sequence or revision is not the latest.
	ErrConflict = errors.New("another write came first")
	// ErrUnknownOutcome means that a write may have been stored, or may yet be.
	// Repeating it with the same expected sequence cannot store it twice.
	ErrUnknownOutcome = errors.New("the write was not acknowledged, and may or may not be stored")
	// ErrFull means that the server has reached its storage limit.
	ErrFull = errors.New("the store is full")
	// ErrTooLarge means that an entry or value is longer than MaxEntryBytes.
	ErrTooLarge = errors.New("too large to store")
	// ErrDamaged means that the log has lost entries, or is not the one last seen.
	ErrDamaged = errors.New("the log is damaged")
	// ErrNotFound means that a key has no value.
	ErrNotFound = errors.New("no such key")
	// ErrInvalidName means that an aggregate, bucket or key has a malformed name.
	ErrInvalidName = errors.New("invalid name")
	// ErrLocked means that the data directory is already open.
	ErrLocked = errors.New("another process is using the data directory")
	// ErrNotCreated means that a read-only store found no log, or no such bucket.
	ErrNotCreated = errors.New("it does not exist yet; start an engine first, which creates it")
	// ErrReadOnly means that a write was asked of a read-only store.
	ErrReadOnly = errors.New("the store was opened read-only")
	// ErrBlobDamaged means that a blob's stored bytes are lost, or differ from those that were put.
	ErrBlobDamaged = errors.New("a stored file is damaged")
	// ErrBlobErased means that a blob was erased on purpose. It cannot be put again.
	ErrBlobErased = errors.New("a stored file was erased")
	// ErrNotEmpty means that a restore would overwrite something.
	ErrNotEmpty = errors.New("a backup is restored only into an empty place")
)

// Unreachable reports whether err means that the server could not be reached or did
// not answer, so that the same call may work later.
func Unreachable(err error) bool {
	if refused, ok := errors.AsType[*jetstream.APIError](err); ok && (refused.Code == 503 || refused.ErrorCode == codeNoPeers || refused.ErrorCode == codeStreamOffline) {
		return true
	}
	if broken, ok := errors.AsType[*net.OpError](err); ok && broken.Op == "write" { // a request too long to buffer fails with the socket's own error
		return true
	}
	for _, temporary := range []error{
		ErrUnknownOutcome, context.DeadlineExceeded, context.Canceled, jetstream.ErrNoStreamResponse,
		nats.ErrTimeout, nats.ErrNoResponders, nats.ErrConnectionClosed, nats.ErrConnectionReconnecting,
		nats.ErrDisconnected, nats.ErrReconnectBufExceeded, nats.ErrStaleConnection, nats.ErrSlowConsumer, errNoLeader, errBehind, errUnreadable,
	} {
		if errors.Is(err, temporary) {
			return true
		}
	}
	return false
}

// JetStream's error codes.
const (
	codeAccountFull     jetstream.ErrorCode = 10002
	codeNoPeers         jetstream.ErrorCode = 10005
	codeServerFull      jetstream.ErrorCode = 10023
	codeWrongSequence   jetstream.ErrorCode = 10071
	codeNotClustered    jetstream.ErrorCode = 10074
	codeStoreFailed     jetstream.ErrorCode = 10077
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

func unknownOutcome(cause error) error {
	return fmt.Errorf("%w: %w", ErrUnknownOutcome, cause)
}
