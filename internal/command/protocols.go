package command

import (
	"context"
	"errors"
	"slices"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/catalog"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/projection/fold"
	"github.com/assize/assize/internal/protocol"
	"github.com/assize/assize/internal/protocol/jsondoc"
	"github.com/assize/assize/internal/query"
	"github.com/assize/assize/internal/store"
)

// PublishProtocol validates a document and lists it under the caller's slug.
func (s *Service) PublishProtocol(ctx context.Context, request *v1.PublishProtocolRequest) (*v1.PublishProtocolResponse, error) {
	caller, err := identity.Require(ctx, directory.Author)
	if err != nil {
		return nil, err
	}
	document, problems := protocol.Validate([]byte(request.Source))
	if document == nil {
		failures := refusal.Problems(slices.DeleteFunc(problems, func(problem jsondoc.Problem) bool { return problem.Severity != jsondoc.SeverityError }))
		return nil, failures.Refuse(refusal.InvalidProtocol, "the protocol was not published")
	}
	slug := request.Slug
	if slug == "" {
		slug = protocol.RecordSlug([]byte(request.Source))
	}
	var id string
	var unknown refusal.Problems
	err = change(ctx, s, s.reader.Catalog, caller.Actor(), func(listed *catalog.State) (decided []*ev.Event, err error) {
		if id, decided, err = listed.Publish(caller.UserID, slug, document, request.MoveSlug); err != nil {
			return nil, err
		}
		if len(decided) > 0 {
			err = s.storeDocument(ctx, caller, id, &ev.DocumentStored{ContentHash: document.Hash, DocumentJson: string(document.JSON), Source: request.Source})
		}
		return decided, errors.Join(err, s.reader.Directory.Read(ctx, func(dir *directory.State) error {
			unknown = aggregate.ReferenceWarnings(document, dir, listed.Skill)
			return nil
		}))
	})
	if err != nil {
		return nil, err
	}
	entry, err := s.queries.Protocol(ctx, id)
	return &v1.PublishProtocolResponse{Protocol: entry, Warnings: query.Problems(append(problems, unknown...))}, err
}

// storeDocument comes before the catalog lists the id. The id derives from the
// document's hash, so whatever is already stored under it is the same document.
func (s *Service) storeDocument(ctx context.Context, caller identity.Caller, id string, stored *ev.DocumentStored) error {
	_, _, err := s.commit(ctx, events.Documents.Aggregate(id), fold.Position{}, caller.Actor(), s.now(), events.Wrap(stored))
	if errors.Is(err, store.ErrConflict) {
		return nil
	}
	return err
}

// YankProtocol takes a protocol out of the listings.
func (s *Service) YankProtocol(ctx context.Context, request *v1.YankProtocolRequest) (*v1.YankProtocolResponse, error) {
	caller, err := identity.Require(ctx, directory.Author)
	if err != nil {
		return nil, err
	}
	err = change(ctx, s, s.reader.Catalog, caller.Actor(), func(listed *catalog.State) ([]*ev.Event, error) {
		return listed.Yank(request.ProtocolId, caller.UserID, caller.Roles.Grants(directory.Admin))
	})
	if err != nil {
		return nil, err
	}
	entry, err := s.queries.Protocol(ctx, request.ProtocolId)
	return &v1.YankProtocolResponse{Protocol: entry}, err
}
