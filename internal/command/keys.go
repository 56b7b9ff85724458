package command

import (
	"context"
	"errors"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/identity"
)

var errOvertaken = errors.New("another engine added a key first")

// EnsureKey makes sure that this engine holds the log's current signing key. If the log has no key
// yet, it records this engine's, and generates one if need be. If the log has a different key, it
// fails, unless replaceLost is set: then it starts a new chain of keys.
func (s *Service) EnsureKey(ctx context.Context, replaceLost bool) error {
	signer := s.Signing
	before, err := signer.Keys(ctx)
	if err != nil {
		return err
	}
	record := func(added *ev.KeyAdded) error {
		return s.Repository.Directory.Change(ctx, nil, func(dir *directory.State) ([]*ev.Event, error) {
			if dir.Keys.Current() != before.Current() {
				return nil, errOvertaken
			}
			return dir.AddKey(added)
		})
	}
	if err := signer.Load(before.Current()); err != nil {
		return err
	}
	switch wrong := signer.Require(before.Current()); {
	case len(before) == 0 && signer.Key() != nil:
		err = record(&ev.KeyAdded{PublicKey: signer.Key().Public})
	case len(before) == 0 || (wrong != nil && replaceLost):
		err = signer.Replace(false, record)
	default:
		return wrong
	}
	if errors.Is(err, errOvertaken) {
		return s.EnsureKey(ctx, false)
	}
	return err
}

// RotateKey makes a new signing key, which the old one endorses.
func (s *Service) RotateKey(ctx context.Context, _ *v1.RotateKeyRequest) (*v1.RotateKeyResponse, error) {
	if _, err := identity.Authorize(ctx, access.RotateKey); err != nil {
		return nil, err
	}
	response := new(v1.RotateKeyResponse)
	return response, s.Signing.Replace(true, func(added *ev.KeyAdded) error {
		response.Key = added
		return s.changeDirectory(ctx, access.RotateKey, func(dir *directory.State) ([]*ev.Event, error) { return dir.AddKey(added) })
	})
}
