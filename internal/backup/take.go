package backup

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/assize/assize/gen/assize/backup/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/projection"
	"github.com/assize/assize/internal/signing"
	"github.com/assize/assize/internal/store"
)

// Service takes backups of a server's store.
type Service struct {
	Store    *store.Store
	View     *projection.View
	Identity *identity.Service
	Signing  *signing.Service
	DataDir  string
	Now      func() time.Time
}

// Take gives an admin an archive of every command acknowledged so far.
func (s *Service) Take(ctx context.Context, to io.Writer, progress func(done, total uint64)) error {
	caller, err := identity.Authorize(ctx, access.Backup)
	if err != nil {
		return err
	}
	if closed, err := s.View.For(caller).WithoutReviewers(ctx); err != nil {
		return err
	} else if len(closed) > 0 {
		return refusal.Blinded.New("a backup would reveal a running process that you have reviewed; ask as an admin who does not review")
	}
	header := &pb.Header{TakenAt: timestamppb.New(s.Now())}
	err = s.Signing.Pinned(func(key []byte) (err error) {
		header.SigningKey = key
		if header.Entries, err = s.Store.Log().Head(ctx); err != nil {
			return err
		}
		keys, err := s.Signing.Keys(ctx)
		if err != nil {
			return err
		}
		return s.Signing.Require(keys.Current())
	})
	if errors.Is(err, signing.ErrWrongKey) {
		return refusal.StaleKey.New("a backup holds the signing key, and this server lacks the current one; ask an engine that has it")
	}
	if err != nil {
		return err
	}
	if header.AdminToken, err = os.ReadFile(filepath.Join(s.DataDir, AdminTokenFile)); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	if err := s.Identity.Settle(ctx, header.Entries); err != nil {
		return err
	}
	return Write(ctx, to, s.Store, header, progress)
}
