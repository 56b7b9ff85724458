// Package refusal owns the fixed list of reasons for which the engine refuses a request.
package refusal

import (
	"errors"
	"fmt"
	"strings"

	"github.com/assize/assize/internal/protocol/jsondoc"
	"github.com/assize/assize/internal/quote"
)

// Class groups refusals by what the caller should do next. Each door maps it to its own status codes.
type Class int

// The classes of refusal.
const (
	BadInput Class = iota + 1
	Anonymous
	Forbidden
	Missing
	Duplicate
	WrongState
	Exhausted
	TryAgain
	Broken
)

// A Reason is the word that starts a refusal's message. errors.Is matches a
// refusal against its Reason.
type Reason struct {
	Word  string
	Class Class
}

// The reasons.
var (
	InvalidRequest      = Reason{"invalid_request", BadInput}
	InvalidProtocol     = Reason{"invalid_protocol", BadInput}
	InvalidContract     = Reason{"invalid_contract", BadInput}
	InvalidSubject      = Reason{"invalid_subject", BadInput}
	InvalidResponse     = Reason{"invalid_response", BadInput}
	Unauthenticated     = Reason{"unauthenticated", Anonymous}
	WrongRole           = Reason{"wrong_role", Forbidden}
	NotEligible         = Reason{"not_eligible", Forbidden}
	Blinded             = Reason{"blinded", Forbidden}
	NotFound            = Reason{"not_found", Missing}
	AlreadyExists       = Reason{"already_exists", Duplicate}
	SlugTaken           = Reason{"slug_taken", Duplicate}
	IdempotencyConflict = Reason{"idempotency_conflict", Duplicate}
	ProcessFinished     = Reason{"process_finished", WrongState}
	NotDecided          = Reason{"not_decided", WrongState}
	RunFinished         = Reason{"run_finished", WrongState}
	StageNotOpen        = Reason{"stage_not_open", WrongState}
	StaleCursor         = Reason{"stale_cursor", WrongState}
	NodeNotOpen         = Reason{"node_not_open", WrongState}
	AlreadyCompleted    = Reason{"already_completed", WrongState}
	NoOpenSeat          = Reason{"no_open_seat", WrongState}
	NoClaim             = Reason{"no_claim", WrongState}
	ClaimLapsed         = Reason{"claim_lapsed", WrongState}
	DraftChanged        = Reason{"draft_changed", WrongState}
	MissingSkill        = Reason{"missing_skill", WrongState}
	StoredElsewhere     = Reason{"stored_elsewhere", WrongState}
	Erased              = Reason{"erased", WrongState}
	Deactivated         = Reason{"deactivated", WrongState}
	LastAdmin           = Reason{"last_admin", WrongState}
	StaleKey            = Reason{"stale_key", WrongState}
	ReadOnly            = Reason{"read_only", WrongState}
	NotSetUp            = Reason{"not_set_up", WrongState}
	TooManyClaims       = Reason{"too_many_claims", Exhausted}
	TooManyTokens       = Reason{"too_many_tokens", Exhausted}
	StoreFull           = Reason{"store_full", Exhausted}
	Overloaded          = Reason{"overloaded", Exhausted}
	TooLarge            = Reason{"too_large", Exhausted}
	Unavailable         = Reason{"unavailable", TryAgain}
	FileDamaged         = Reason{"file_damaged", Broken}
	LogDamaged          = Reason{"log_damaged", Broken}
)

func (r Reason) Error() string { return r.Word }

// New returns a refusal. The message says what stood in the way and what to do next.
func (r Reason) New(format string, args ...any) *Error {
	return &Error{Reason: r, Message: quote.Sprintf(format, args...)}
}

// Error is a refusal. A refused command records nothing of its own.
type Error struct {
	Reason   Reason
	Message  string
	Problems []jsondoc.Problem
}

// listedProblems is how many problems an error's text lists. The text must be short, because gRPC
// carries it in a header.
const listedProblems = 20

func (e *Error) Error() string {
	var text strings.Builder
	text.WriteString(e.Reason.Word + ": " + e.Message)
	for i, problem := range e.Problems {
		if i == listedProblems {
			fmt.Fprintf(&text, "\n  and %d more", len(e.Problems)-i)
			break
		}
		text.WriteString("\n  ")
		if problem.Line > 0 {
			fmt.Fprintf(&text, "line %d, column %d: ", problem.Line, problem.Column)
		}
		if problem.Path != "" {
			text.WriteString(problem.Path + ": ")
		}
		text.WriteString(problem.Message)
	}
	return text.String()
}

func (e *Error) Unwrap() error { return e.Reason }

// As returns the refusal in err, or nil.
func As(err error) *Error {
	refused, _ := errors.AsType[*Error](err)
	return refused
}

// At places a refusal at a path of the request, such as one item of a list. It returns any other error as it is.
func At(path string, err error) error {
	refused := As(err)
	if refused == nil {
		return err
	}
	var problems Problems
	problems.Within(path, refused.Problems)
	if len(problems) == 0 {
		problems.Add(refused.Reason.Word, path, "%s", refused.Message)
	}
	return problems.Refuse(refused.Reason, "nothing was changed")
}

// Unknown refuses an id that is empty or does not exist. kind is the noun that the message uses,
// such as "process".
func Unknown(kind, id string) *Error {
	if id == "" {
		return InvalidRequest.New("no %s was named; give its id", kind)
	}
	return NotFound.New("there is no %s %.80q", kind, id)
}

// UnrepeatableError is the failure of a call that may have taken effect, and
// that would take effect twice if it were sent again.
type UnrepeatableError struct {
	error
	// Advice says what to do if the outcome is unknown.
	Advice string
}

func (e *UnrepeatableError) Unwrap() error { return e.error }

// Unrepeatable adds advice to a failure, which is used in place of "send it
// again" if the outcome is unknown. It returns nil for no failure.
func Unrepeatable(err error, format string, args ...any) error {
	if err == nil {
		return nil
	}
	return &UnrepeatableError{err, quote.Sprintf(format, args...)}
}
