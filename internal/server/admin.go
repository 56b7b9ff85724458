package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/store"
)

// AdminTokenVariable is the environment variable of Options.AdminToken.
const AdminTokenVariable = "ASSIZE_ADMIN_TOKEN"

// pendingTokenFile holds a token that the engine made, until the log shows whether it became the
// first admin's. So a crash cannot lose the only credential, and an engine that loses the race to
// create the first admin never writes a useless AdminTokenFile.
const pendingTokenFile = AdminTokenFile + ".pending"

// ensureAdmin gives an empty log its first admin, and checks the tokens that the operator supplied.
func (s *Server) ensureAdmin(ctx context.Context) error {
	if err := s.use.Commands.Bootstrap(ctx, s.chooseFirstSecret); err != nil {
		return fmt.Errorf("create the first admin: %w", err)
	}
	if err := s.settlePendingToken(ctx); err != nil {
		return err
	}
	if secret := s.options.AdminToken; secret != "" {
		issued, err := s.use.Queries.Identity.Issued(ctx, secret)
		if err != nil {
			return err
		}
		if !issued { // whoever changed the variable may believe that the old token has stopped working
			return fmt.Errorf("%s is not a token of this log, and only a first start can adopt one; unset it, and use `engine token create`, or `engine recover-admin` if every admin's token is lost", AdminTokenVariable)
		}
		if err := s.warnUnlessAdmin(ctx, AdminTokenVariable, secret); err != nil {
			return err
		}
	}
	path := s.dataFile(AdminTokenFile)
	secret, found, err := readToken(path)
	if err != nil {
		s.options.Logger.Warn("an admin token cannot be read", "from", path, "cause", err)
	} else if found {
		return s.warnUnlessAdmin(ctx, path, secret)
	}
	return nil
}

// chooseFirstSecret returns the secret that the operator supplied, or else makes one.
func (s *Server) chooseFirstSecret() (string, error) {
	path, supplied := s.dataFile(AdminTokenFile), s.options.AdminToken
	secret, found, err := readToken(path)
	switch {
	case err != nil:
		return "", err
	case found && supplied != "" && secret != supplied:
		return "", fmt.Errorf("%s and %s hold different tokens; keep one of them", AdminTokenVariable, path)
	case found:
		if err := identity.CheckFirstSecret(secret); err != nil {
			return "", fmt.Errorf("%s: %w", path, err)
		}
		return secret, nil
	case supplied != "":
		return supplied, nil
	}
	// An earlier attempt's commit may yet arrive, so its secret is used again.
	if secret, found, err = readToken(s.dataFile(pendingTokenFile)); found || err != nil {
		return secret, cmp.Or(err, identity.CheckFirstSecret(secret))
	}
	secret = identity.NewFirstSecret(s.options.Now())
	return secret, store.WriteFile(s.dataFile(pendingTokenFile), []byte(secret+"\n"))
}

// settlePendingToken makes a pending token the AdminTokenFile if the log issued it, and otherwise deletes it.
func (s *Server) settlePendingToken(ctx context.Context) error {
	pending, path := s.dataFile(pendingTokenFile), s.dataFile(AdminTokenFile)
	secret, found, err := readToken(pending)
	if err != nil || !found {
		return err
	}
	switch issued, err := s.use.Queries.Identity.Issued(ctx, secret); {
	case err != nil:
		return err
	case !issued:
		return os.Remove(pending)
	case exists(path):
		s.options.Logger.Warn("the first admin's token was left where it is, because "+AdminTokenFile+" exists", "file", pending)
		return nil
	}
	return os.Rename(pending, path)
}

// warnUnlessAdmin logs why a supplied secret does not work as an admin's. The engine starts all the
// same, because revoking the first token is good practice.
func (s *Server) warnUnlessAdmin(ctx context.Context, source, secret string) error {
	caller, err := s.use.Queries.Identity.Authenticate(ctx, secret)
	if err != nil && !errors.Is(err, refusal.Unauthenticated) {
		return err
	}
	if err == nil && caller.Roles&directory.Admin == 0 {
		err = errors.New("it does not carry the admin role")
	}
	if err != nil {
		s.options.Logger.Warn("an admin token does not work, and only a first start can adopt one; remove it, or use `engine recover-admin`", "from", source, "cause", err)
	}
	return nil
}

// readToken reads a token's file. A link to a missing file is an error, and not an absent file to be written.
func readToken(path string) (secret string, found bool, err error) {
	if !exists(path) {
		return "", false, nil
	}
	text, err := os.ReadFile(path)
	return strings.TrimSpace(string(text)), true, err
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}
