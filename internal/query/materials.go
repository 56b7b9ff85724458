package query

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/store"
)

const (
	// DownloadPath is the path prefix of download links. The rest of the path is the ticket.
	DownloadPath    = "/downloads/"
	downloadPurpose = "download"
	downloadLife    = 5 * time.Minute
)

// storedMaterial describes a material that the caller may read and the engine holds.
func (s *Service) storedMaterial(ctx context.Context, uri string) (*v1.Material, error) {
	caller, err := identity.Authorize(ctx, access.ReadMaterial)
	if err != nil {
		return nil, err
	}
	processID, _, err := aggregate.ParseMaterialURI(uri)
	if err != nil {
		return nil, err
	}
	process, err := s.Repository.Process(ctx, processID, nil)
	if errors.Is(err, refusal.NotFound) {
		err = access.ErrNoMaterial()
	}
	if err != nil {
		return nil, err
	}
	material, err := s.readable(ctx, caller, process.Process, uri)
	if material.GetUrl() != "" {
		return nil, refusal.StoredElsewhere.New("the platform keeps this file, and the engine does not fetch it; get it from %s", material.Url)
	}
	return material, err
}

// readable finds a material in the caller's own bundles or, failing that, among those that they may list.
func (s *Service) readable(ctx context.Context, caller access.Caller, process *aggregate.Process, uri string) (*v1.Material, error) {
	named := func(material *v1.Material) bool { return material.Uri == uri }
	materials := caller.OwnMaterials(process, s.Now())
	if !slices.ContainsFunc(materials, named) && caller.May(access.ListMaterials) == nil {
		var err error
		if materials, err = s.allMaterials(ctx, caller, process); err != nil && !errors.Is(err, refusal.Blinded) {
			return nil, err
		}
	}
	if i := slices.IndexFunc(materials, named); i >= 0 {
		return materials[i], nil
	}
	return nil, access.ErrNoMaterial()
}

// OpenMaterial returns a material that the caller may read, and its bytes, which
// can be read while ctx lasts. A read fails before it gives a damaged byte.
func (s *Service) OpenMaterial(ctx context.Context, uri string) (*v1.Material, io.ReadSeekCloser, error) {
	material, err := s.storedMaterial(ctx, uri)
	if err != nil {
		return nil, nil, err
	}
	content, err := s.openRecorded(ctx, material.Sha256)
	if err != nil {
		return nil, nil, err
	}
	return material, content, nil
}

// recordedFile is an open file. Closing it does nothing, because its resources end with its context.
type recordedFile struct{ io.ReadSeeker }

func (recordedFile) Close() error { return nil }

// openRecorded opens a file that the log says was stored.
func (s *Service) openRecorded(ctx context.Context, hash string) (recordedFile, error) {
	content, err := s.Files.Open(ctx, hash)
	if errors.Is(err, store.ErrNotFound) {
		err = fmt.Errorf("%w: %s is missing", store.ErrBlobDamaged, hash)
	}
	return recordedFile{content}, err
}

// CreateDownloadLink returns a URL that reads one material with the caller's rights, without a
// token, for five minutes.
func (s *Service) CreateDownloadLink(ctx context.Context, request *v1.CreateDownloadLinkRequest) (*v1.CreateDownloadLinkResponse, error) {
	caller, err := identity.Authorize(ctx, access.CreateDownloadLink)
	if err != nil {
		return nil, err
	}
	material, err := s.storedMaterial(ctx, request.Uri)
	if err != nil {
		return nil, err
	}
	if _, err := s.Files.Size(ctx, material.Sha256); errors.Is(err, store.ErrBlobErased) {
		return nil, err
	}
	until := events.Earliest(s.Now().Add(downloadLife), caller.Until).Truncate(time.Second)
	ticket, err := s.Identity.Seal(ctx, caller, downloadPurpose, request.Uri, until)
	return &v1.CreateDownloadLinkResponse{Url: s.PublicURL + DownloadPath + ticket, ExpiresAt: events.Stamp(until)}, err
}

// RedeemDownload returns the caller who created a download link, and the URI of its material.
// OpenMaterial checks whether they may still read it.
func (s *Service) RedeemDownload(ctx context.Context, ticket string) (maker access.Caller, uri string, err error) {
	return s.Identity.Unseal(ctx, downloadPurpose, ticket)
}

// ListMaterials lists all of a process's materials to an auditor.
func (s *Service) ListMaterials(ctx context.Context, request *v1.ListMaterialsRequest) (*v1.ListMaterialsResponse, error) {
	caller, err := identity.Authorize(ctx, access.ListMaterials)
	if err != nil {
		return nil, err
	}
	process, err := s.Repository.Process(ctx, request.ProcessId, nil)
	if err != nil {
		return nil, err
	}
	materials, err := s.allMaterials(ctx, caller, process.Process)
	return &v1.ListMaterialsResponse{Materials: materials}, err
}

func (s *Service) allMaterials(ctx context.Context, caller access.Caller, process *aggregate.Process) ([]*v1.Material, error) {
	sight, err := s.View.For(caller).Sight(ctx, process.Progress)
	if err != nil {
		return nil, err
	}
	return sight.Materials(process)
}
