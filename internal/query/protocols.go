package query

import (
	"context"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate/catalog"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/projection/fold"
)

// readCatalog shows the catalog, with every write so far, to those who may read
// it. Reviewers may not: a protocol can name the other reviewers.
func (s *Service) readCatalog(ctx context.Context, read func(*catalog.State) error) error {
	if _, err := identity.Require(ctx, directory.Author|directory.Platform|directory.Auditor); err != nil {
		return err
	}
	return s.Reader.Catalog.Current(ctx, func(listed *catalog.State, _ fold.Position) error { return read(listed) })
}

// Protocol returns a catalog entry, yanked or not.
func (s *Service) Protocol(ctx context.Context, id string) (shown *v1.Protocol, err error) {
	err = s.readCatalog(ctx, func(listed *catalog.State) error {
		entry, err := listed.Protocol(id)
		if err == nil {
			shown = showProtocol(entry)
		}
		return err
	})
	return shown, err
}

// GetProtocol returns a protocol with its document.
func (s *Service) GetProtocol(ctx context.Context, request *v1.GetProtocolRequest) (*v1.GetProtocolResponse, error) {
	entry, err := s.Protocol(ctx, request.ProtocolId)
	if err != nil {
		return nil, err
	}
	stored, err := s.Reader.Document(ctx, entry.Id)
	return &v1.GetProtocolResponse{Protocol: entry, Source: stored.GetSource(), DocumentJson: stored.GetDocumentJson()}, err
}

// ListProtocols lists protocols in the order published.
func (s *Service) ListProtocols(ctx context.Context, request *v1.ListProtocolsRequest) (*v1.ListProtocolsResponse, error) {
	response := new(v1.ListProtocolsResponse)
	err := s.readCatalog(ctx, func(listed *catalog.State) (err error) {
		response.Protocols, response.NextPageToken, err = PageOf(listed.Protocols, request, func(entry *catalog.Protocol) *v1.Protocol {
			if (request.Slug != "" && request.Slug != entry.Slug) || (request.PublisherUserId != "" && request.PublisherUserId != entry.Publisher) ||
				(!request.IncludeYanked && !entry.YankedAt.IsZero()) {
				return nil
			}
			return showProtocol(entry)
		})
		return err
	})
	return response, err
}

func showProtocol(entry *catalog.Protocol) *v1.Protocol {
	return &v1.Protocol{
		Id: entry.ID, Slug: entry.Slug, PublisherUserId: entry.Publisher, ContentHash: entry.Hash,
		Title: entry.Title, Purpose: entry.Purpose, CreatedAt: stamp(entry.CreatedAt), YankedAt: stamp(entry.YankedAt),
	}
}
