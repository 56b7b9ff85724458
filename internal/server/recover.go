package server

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/command"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/repository"
	"github.com/assize/assize/internal/store"
)

// ReplacedTokenFile names the file in which RecoverAdmin keeps the AdminTokenFile that it found,
// given the id of the token that it issued.
func ReplacedTokenFile(tokenID string) string { return AdminTokenFile + ".before-" + tokenID }

// RecoverAdmin issues a token to an admin, by default the oldest, and writes it
// to AdminTokenFile. It serves nothing, needs no signing key, and creates no log.
func RecoverAdmin(ctx context.Context, options Options, userID string, revokeOthers bool) (recovered *ev.AdminRecovered, err error) {
	options = options.withDefaults()
	if _, err := os.Stat(options.DataDir); err != nil && options.NATSURL == "" {
		return nil, fmt.Errorf("%w; name the engine's directory with --data, or its cluster with --nats", err)
	}
	// The store is opened read-only first, because opening it for writing would create a missing log.
	st, err := store.Open(ctx, options.store(true))
	if errors.Is(err, store.ErrNotCreated) {
		return nil, errors.New("there is no log there; name the engine's directory with --data, or its cluster with --nats")
	}
	if err == nil {
		err = st.Close()
	}
	if err == nil {
		st, err = store.Open(ctx, options.store(false))
	}
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, st.Close()) }()
	commands := &command.Service{Repository: repository.New(st.Log(), options.Now), Now: options.Now}
	if commands.Identity, err = identity.Open(ctx, st, commands.Repository, options.Now); err != nil {
		return nil, err
	}
	recovered, secret, err := commands.RecoverAdmin(ctx, userID, revokeOthers)
	if err != nil {
		return nil, err
	}
	path := filepath.Join(options.DataDir, AdminTokenFile)
	if exists(path) { // it may be the only copy of a token that still works
		err = os.Rename(path, filepath.Join(options.DataDir, ReplacedTokenFile(recovered.TokenId)))
	}
	if err == nil {
		err = store.WriteFile(path, []byte(secret+"\n"))
	}
	if err != nil {
		return nil, fmt.Errorf("the token was issued and could not be saved; recover again: %w", err)
	}
	return recovered, nil
}
