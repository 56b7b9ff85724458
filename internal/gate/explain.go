package gate

import (
	"context"
	"errors"
	"log/slog"

	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/descriptors"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/projection"
	"github.com/assize/assize/internal/store"
)

// InternalFault is all that a caller is told of a fault of the engine's own.
const InternalFault = "internal: the engine failed; its log has the cause"

// Explain converts an error to the refusal that a door shows its caller. It returns nil for an
// internal fault. It counts the failure, and logs what the operator must see. call names the
// request, and must hold no secret.
func Explain(ctx context.Context, logger *slog.Logger, call string, err error) *refusal.Error {
	refused := refusalOf(err)
	switch {
	case refused != nil:
		Refused(ctx, refused.Reason.Word)
	case ctx.Err() != nil:
		Refused(ctx, "cancelled")
	default:
		Refused(ctx, "internal")
	}
	if (refused == nil || refused.Reason.Class == refusal.Broken) && !errors.Is(err, context.Canceled) {
		logger.Error("a request failed", "call", call, "cause", err)
	}
	return refused
}

// Recognizes reports whether Explain has a refusal for an error.
func Recognizes(err error) bool { return refusalOf(err) != nil }

func refusalOf(err error) *refusal.Error {
	if refused := refusal.As(err); refused != nil {
		return refused
	}
	again, retry := "send the same request again, which records nothing twice", "try again"
	if unrepeatable, ok := errors.AsType[*refusal.UnrepeatableError](err); ok {
		again, retry = unrepeatable.Advice, unrepeatable.Advice
	}
	switch {
	case errors.Is(err, store.ErrDamaged), errors.Is(err, events.ErrUnreadable):
		return refusal.LogDamaged.New("nothing is decided on a record that cannot be read; tell the operator: %v", err)
	case errors.Is(err, store.ErrBlobErased):
		return refusal.Erased.New("an admin erased this file, so it cannot be read or uploaded again")
	case errors.Is(err, store.ErrBlobDamaged):
		return refusal.FileDamaged.New("the engine's copy of this file is lost or no longer matches its hash; tell the operator, since uploading it again repairs it")
	case errors.Is(err, store.ErrFull):
		return refusal.StoreFull.New("the engine has no disk space to record this, and recorded nothing; tell the operator")
	case errors.Is(err, store.ErrUnknownOutcome):
		return refusal.Unavailable.New("the log did not confirm the write in time; %s", again)
	case descriptors.RanOut(err), projection.CannotOpen(err):
		return refusal.Unavailable.New("the engine could not open a file, perhaps because it has too many open; %s", retry)
	case errors.Is(err, context.DeadlineExceeded), store.Unreachable(err):
		return refusal.Unavailable.New("the engine could not reach its log, or catch up with it, in time; %s", retry)
	}
	return nil
}
