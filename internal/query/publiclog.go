package query

import (
	"context"
	"io"
	"slices"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/audit"
	"github.com/assize/assize/internal/audit/publiclog"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/store"
)

// ListKeys is PublicKeys for a caller with a token.
func (s *Service) ListKeys(ctx context.Context, _ *v1.ListKeysRequest) (*v1.ListKeysResponse, error) {
	if _, err := identity.Authorize(ctx, access.ListKeys); err != nil {
		return nil, err
	}
	if err := s.Repository.Directory.Refresh(ctx); err != nil {
		return nil, err
	}
	return s.PublicKeys(ctx)
}

// PublicKeys returns the engine's public keys and its log's origin to anyone.
func (s *Service) PublicKeys(ctx context.Context) (*v1.ListKeysResponse, error) {
	response := new(v1.ListKeysResponse)
	return response, s.Repository.Directory.Read(ctx, func(dir *directory.State) (err error) {
		if keys := dir.Keys; len(keys) > 0 {
			response.PublicKey, response.Keys, response.Origin = keys[keys.Root(len(keys)-1)].PublicKey, slices.Clone(keys), dir.Origin
			response.NoteKey, err = publiclog.NoteKey(dir.Origin, keys.Current())
		}
		return err
	})
}

// signingKeys are this server's key, and the chain that it is in.
type signingKeys struct {
	own   *directory.Key
	chain directory.Keys
}

// checkpointCovering returns a checkpoint that includes the log up to seq, and keys that include its signer.
func (s *Service) checkpointCovering(ctx context.Context, seq uint64, awaitWitnesses bool) (checkpoint *publiclog.Checkpoint, keys signingKeys, err error) {
	checkpoint, failure := s.Checkpoints.Covering(ctx, seq, awaitWitnesses)
	if keys.own, keys.chain, err = s.Signing.SigningKey(ctx); err != nil { // checked first, because a missing key also makes Covering fail
		return nil, keys, err
	}
	return checkpoint, keys, failure
}

// WriteLog writes a checkpoint of the log, and then every commit that it covers. It calls progress before each commit.
func (s *Service) WriteLog(ctx context.Context, w io.Writer, progress func(done, total uint64)) error {
	caller, err := identity.Authorize(ctx, access.ExportLog)
	if err != nil {
		return err
	}
	head, err := s.Repository.Log.Head(ctx)
	if err != nil {
		return err
	}
	checkpoint, keys, err := s.checkpointCovering(ctx, head, true)
	if err != nil {
		return err
	}
	// This comes after the checkpoint, so that the check covers every process that will be written.
	if open, err := s.View.For(caller).SeesEverything(ctx); err != nil {
		return err
	} else if !open {
		return refusal.Blinded.New("the log holds every process, and some are closed to you; ask as an auditor who neither reviews nor is a party to any")
	}
	if err := audit.WriteExportHeader(w, keys.chain, checkpoint); err != nil {
		return err
	}
	return s.Repository.Log.Scan(ctx, uint64(checkpoint.N), func(entry store.Entry) error {
		progress(entry.Seq, uint64(checkpoint.N))
		return audit.WriteExportedCommit(w, entry.Data)
	})
}
