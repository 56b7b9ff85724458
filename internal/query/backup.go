package query

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/assize/assize/gen/assize/backup/v1"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/backup"
	"github.com/assize/assize/internal/identity"
)

// WriteBackup gives an admin an archive of every command acknowledged so far.
func (s *Service) WriteBackup(ctx context.Context, to io.Writer, progress func(done, total uint64)) error {
	if err := identity.RequireUnblinded(ctx, directory.Admin, "a backup"); err != nil {
		return err
	}
	header := &pb.Header{TakenAt: timestamppb.New(s.Now())}
	err := s.Signer.Pinned(func(key []byte) (err error) {
		header.SigningKey = key
		if header.Entries, err = s.Reader.Log.Head(ctx); err != nil {
			return err
		}
		keys, err := s.Keys(ctx)
		if err != nil {
			return err
		}
		return s.Signer.Require(keys.Current())
	})
	if errors.Is(err, identity.ErrWrongKey) {
		return refusal.StaleKey.New("a backup holds the signing key, and this server lacks the current one; ask an engine that has it")
	}
	if err != nil {
		return err
	}
	if header.AdminToken, err = os.ReadFile(filepath.Join(s.DataDir, backup.AdminTokenFile)); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	if err := s.Identity.Settle(ctx, header.Entries); err != nil {
		return err
	}
	return backup.Write(ctx, to, s.Store, header, progress)
}
