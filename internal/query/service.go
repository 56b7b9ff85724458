// Package query is the read side: it decides what a caller may see, and answers
// from the view and the log. It never writes, so a projector can serve all of it.
package query

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/material"
	"github.com/assize/assize/internal/projection"
	"github.com/assize/assize/internal/projection/fold"
	"github.com/assize/assize/internal/protocol/jsondoc"
	"github.com/assize/assize/internal/store"
)

const (
	defaultPageSize = 50
	maxPageSize     = 1000
)

// Service answers queries for the caller in each context.
type Service struct {
	Reader   *fold.Reader
	View     *projection.View
	Identity *identity.Service
	Files    *material.Files
	Now      func() time.Time
	// Signer has no key in a projector that was given none.
	Signer *identity.Signer
	// Store and DataDir are what a backup is taken of.
	Store   *store.Store
	DataDir string
	// PublicURL is where people reach the engine, without a trailing slash.
	PublicURL string
}

// Refusal returns what a door tells a caller of a failure, or nil if it is a
// fault of the engine's own, whose text belongs in the operator's log only.
func Refusal(err error) *refusal.Error {
	if refused := refusal.As(err); refused != nil {
		return refused
	}
	switch {
	case errors.Is(err, store.ErrDamaged), errors.Is(err, events.ErrUnreadable):
		return refusal.LogDamaged.New("nothing is decided on a record that cannot be read; tell the operator: %v", err)
	case errors.Is(err, store.ErrBlobErased):
		return refusal.Erased.New("an admin erased this file, so it cannot be read or uploaded again")
	case errors.Is(err, store.ErrBlobDamaged):
		return refusal.FileDamaged.New("the engine's copy of this file is lost or no longer matches its hash; tell the operator, since uploading it again repairs it")
	case errors.Is(err, store.ErrFull):
		return refusal.StoreFull.New("the engine has no room to record this, and recorded nothing; tell the operator")
	case errors.Is(err, store.ErrUnknownOutcome):
		return refusal.Unavailable.New("the log did not confirm the write in time; send the same request again, which records nothing twice")
	case errors.Is(err, context.DeadlineExceeded), store.Unreachable(err):
		return refusal.Unavailable.New("the engine could not reach its log, or catch up with it, in time; try again")
	}
	return nil
}

// Problems returns problems as the API shows them.
func Problems(problems []jsondoc.Problem) []*v1.Problem {
	shown := make([]*v1.Problem, len(problems))
	for i, problem := range problems {
		shown[i] = &v1.Problem{
			Severity: problem.Severity, Code: problem.Code, Path: problem.Path,
			Line: uint32(problem.Line), Column: uint32(problem.Column), Message: problem.Message,
		}
	}
	return shown
}

func pageSize(asked uint32) int { return int(min(cmp.Or(asked, defaultPageSize), maxPageSize)) }

// cursor reads a page token, where none is 0.
func cursor(token string) (uint64, error) {
	at, err := strconv.ParseUint(cmp.Or(token, "0"), 10, 63)
	if err != nil {
		return 0, errPageToken()
	}
	return at, nil
}

func errPageToken() error {
	return refusal.InvalidRequest.New("page_token is not one that this list gave; pass next_page_token unchanged")
}

type pageRequest interface {
	GetPageSize() uint32
	GetPageToken() string
}

// PageOf returns the requested page of those items of an append-only list for
// which show gives anything, and the token of the next page.
func PageOf[Item, Shown any](items []Item, request pageRequest, show func(Item) *Shown) (page []*Shown, next string, err error) {
	from, err := cursor(request.GetPageToken())
	for at := from; err == nil && at < uint64(len(items)); at++ {
		shown := show(items[at])
		if shown == nil {
			continue
		}
		if len(page) == pageSize(request.GetPageSize()) {
			return page, strconv.FormatUint(at, 10), nil
		}
		page = append(page, shown)
	}
	return page, "", err
}

// stamp converts a time, where zero means none.
func stamp(at time.Time) *timestamppb.Timestamp {
	if at.IsZero() {
		return nil
	}
	return timestamppb.New(at)
}
