// Package command is the write side. Each use case authorizes its caller, and
// has the repository record what an aggregate decides. It also runs the loop
// that records what falls due.
package command

import (
	"context"
	"log/slog"
	"sync"
	"time"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/material"
	"github.com/assize/assize/internal/projection"
	"github.com/assize/assize/internal/repository"
	"github.com/assize/assize/internal/signing"
	"github.com/assize/assize/internal/store"
)

// DefaultMaxClaims is how many seats one reviewer may hold at once.
const DefaultMaxClaims = 25

// Service carries out commands for the caller in each context.
type Service struct {
	Repository *repository.Repository
	View       *projection.View
	Identity   *identity.Service
	Signing    *signing.Service
	Files      *material.Files
	Drafts     material.Drafts
	// Erasures has a key for each user and file whose erasure is finished.
	Erasures *store.Bucket
	Now      func() time.Time
	Logger   *slog.Logger
	// PublicURL is where people reach the engine, without a trailing slash.
	PublicURL string
	// MaxClaims is how many seats one reviewer may hold at once.
	MaxClaims int

	holds holds
	// sampling holds the ids of the samples whose audits a request to this engine is starting.
	sampling sync.Map
}

// just returns a ProcessChange.Decide function for a command that needs nothing from the directory.
func just(command aggregate.Command) func(*aggregate.Process, *directory.State, time.Time) ([]*ev.Event, error) {
	return func(process *aggregate.Process, _ *directory.State, now time.Time) ([]*ev.Event, error) {
		return process.Decide(command, now)
	}
}

// changeDirectory authorizes an operation, and commits the events that decide returns for the current directory.
func (s *Service) changeDirectory(ctx context.Context, operation *access.Operation, decide func(*directory.State) ([]*ev.Event, error)) error {
	caller, err := identity.Authorize(ctx, operation)
	if err != nil {
		return err
	}
	return s.Repository.Directory.Change(ctx, caller.Actor(), decide)
}
