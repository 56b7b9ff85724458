// Package identity turns a credential into a caller. It owns the personal data that must be
// erasable: names, addresses, token hashes, sessions and the state of their mail.
package identity

import (
	"context"
	"crypto/rand"
	"strings"
	"time"

	"github.com/oklog/ulid/v2"

	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
)

type callerKey struct{}

// WithCaller returns a context in which use cases act for the caller. Only a
// door that has authenticated the request calls it.
func WithCaller(ctx context.Context, caller access.Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, caller)
}

// CallerOf returns the context's caller, whatever their roles.
func CallerOf(ctx context.Context) (access.Caller, error) {
	caller, ok := ctx.Value(callerKey{}).(access.Caller)
	if !ok {
		return access.Caller{}, errNoToken()
	}
	return caller, nil
}

// Authorize returns the context's caller if the access table lets them do the operation.
func Authorize(ctx context.Context, operation *access.Operation) (access.Caller, error) {
	caller, err := CallerOf(ctx)
	if err != nil {
		return caller, err
	}
	return caller, caller.May(operation)
}

func errNoToken() error {
	return refusal.Unauthenticated.New("no token was given; send the header Authorization: Bearer TOKEN")
}

// NewID returns a fresh id: the prefix and a lower-case ULID.
func NewID(prefix events.Prefix, now time.Time) string {
	return string(prefix) + strings.ToLower(ulid.MustNew(ulid.Timestamp(now), rand.Reader).String())
}
