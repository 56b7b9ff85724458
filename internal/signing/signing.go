// Package signing owns the engine's signing key: its file, the chain of public
// keys that the log holds, and the signatures on receipts, records and checkpoints.
// It also asks witnesses to cosign the checkpoints.
package signing

import (
	"context"
	"slices"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/audit"
	"github.com/assize/assize/internal/repository"
)

// Service signs with this server's key. A projector may have none.
type Service struct {
	*Signer
	repository *repository.Repository
}

// Open reads the key file at path, if there is one.
func Open(ctx context.Context, repo *repository.Repository, path string) (*Service, error) {
	s := &Service{repository: repo}
	keys, err := s.Keys(ctx)
	if err != nil {
		return nil, err
	}
	s.Signer, err = OpenSigner(path, keys.Current())
	return s, err
}

// Keys returns the engine's public keys, oldest first.
func (s *Service) Keys(ctx context.Context) (keys directory.Keys, err error) {
	err = s.repository.Directory.Current(ctx, func(dir *directory.State) error {
		keys = slices.Clone(dir.Keys)
		return nil
	})
	return keys, err
}

// SigningKey returns this server's key, and the chain that it is in.
func (s *Service) SigningKey(ctx context.Context) (*directory.Key, directory.Keys, error) {
	key := s.Key()
	keys, err := s.Keys(ctx)
	if err == nil && (key == nil || keys.Index(key.Public) < 0) {
		err = refusal.ReadOnly.New("this projector does not have the signing key; ask an engine, or start the projector with --key-file")
	}
	return key, keys, err
}

// Signed signs a receipt and returns it. It returns nil for no receipt, or no key.
func (s *Service) Signed(receipt *v1.Receipt) *v1.Receipt {
	key := s.Key()
	if receipt == nil || key == nil {
		return nil
	}
	audit.SignReceipt(receipt, key)
	return receipt
}
