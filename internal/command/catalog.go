package command

import (
	"cmp"
	"context"
	"errors"
	"strings"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/catalog"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/aggregate/run"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/protocol"
	"github.com/assize/assize/internal/repository"
)

// PublishProtocol validates a document and lists it under the caller's slug.
func (s *Service) PublishProtocol(ctx context.Context, request *v1.PublishProtocolRequest) (*v1.PublishProtocolResponse, error) {
	caller, err := identity.Authorize(ctx, access.PublishProtocol)
	if err != nil {
		return nil, err
	}
	document, problems, err := catalog.Validate(request.Source, "the protocol was not published")
	if err != nil {
		return nil, err
	}
	if request.Id != "" {
		if err := directory.CheckID(events.ProtocolID, request.Id); err != nil {
			return nil, err
		}
	}
	recordID, recordSlug := protocol.RecordNames([]byte(request.Source))
	wantedID := cmp.Or(request.Id, recordID)
	publication := catalog.Publication{Publisher: caller.UserID, Slug: cmp.Or(request.Slug, recordSlug), Document: document, MoveSlug: request.MoveSlug}
	if publication.WantedID, err = s.unlessStored(ctx, wantedID, document.Hash); err != nil {
		return nil, err
	}
	var id string
	var warnings refusal.Problems
	err = s.Repository.Catalog.Change(ctx, caller.Actor(), func(listed *catalog.State) (decided []*ev.Event, err error) {
		if id, decided, err = listed.Publish(publication); err != nil {
			return nil, err
		}
		if request.Id != "" && id != request.Id {
			return nil, refusal.AlreadyExists.New("the protocol cannot have the id %s: %s", request.Id, whyNotKept(listed, request.Id, id))
		}
		if warnings = nil; wantedID != "" && id != wantedID {
			warnings.Warn("id_not_kept", "/id", "the protocol's id is %s, and contracts must name that: %s", id, whyNotKept(listed, wantedID, id))
		}
		if len(decided) > 0 {
			err = s.Repository.StoreDocument(ctx, caller.Actor(), id, &ev.DocumentStored{ContentHash: document.Hash, DocumentJson: string(document.JSON), Source: request.Source})
		}
		return decided, errors.Join(err, s.Repository.Directory.Read(ctx, func(dir *directory.State) error {
			warnings = append(warnings, aggregate.ReferenceWarnings(document, dir, listed.Skill)...)
			return nil
		}))
	})
	if err != nil {
		return nil, err
	}
	entry, err := repository.Listed(ctx, s.Repository, (*catalog.State).Protocols, id)
	return &v1.PublishProtocolResponse{Protocol: entry, Warnings: refusal.Show(append(problems, warnings...))}, err
}

// unlessStored returns a wanted id, or "" if another document is stored under it. An interrupted
// publication can leave a document under an id that the catalog does not list.
func (s *Service) unlessStored(ctx context.Context, id, hash string) (string, error) {
	if !events.ProtocolID.Fits(id) {
		return "", nil
	}
	stored, err := s.Repository.Document(ctx, id)
	if stored != nil && stored.ContentHash != hash {
		return "", err
	}
	return id, err
}

// whyNotKept says why a publication gets the id given, and not the one wanted.
func whyNotKept(listed *catalog.State, wanted, given string) string {
	switch {
	case !events.ProtocolID.Fits(wanted):
		return "an id is rpt_ followed by 10 to 32 of a-z and 0-9"
	case listed.Pin(given) != nil:
		return "you have published this document under this slug before, as " + given + "; use another slug"
	}
	return "another protocol has " + wanted
}

// PublishContract validates a contract, resolves its pins, and lists it.
func (s *Service) PublishContract(ctx context.Context, request *v1.PublishContractRequest) (*v1.PublishContractResponse, error) {
	caller, err := identity.Authorize(ctx, access.PublishContract)
	if err != nil {
		return nil, err
	}
	var id string
	response := new(v1.PublishContractResponse)
	err = s.Repository.Catalog.Change(ctx, caller.Actor(), func(listed *catalog.State) (decided []*ev.Event, err error) {
		contract, warnings, err := run.ReadContract([]byte(request.Source), listed.Pin)
		if err != nil {
			return nil, err
		}
		response.Warnings = refusal.Show(warnings)
		if id, decided = listed.PublishContract(caller.UserID, contract); len(decided) > 0 {
			err = s.Repository.StoreDocument(ctx, caller.Actor(), id, &ev.DocumentStored{ContentHash: contract.Hash, DocumentJson: string(contract.JSON), Source: request.Source})
		}
		return decided, err
	})
	if err == nil {
		response.Contract, err = repository.Listed(ctx, s.Repository, (*catalog.State).Contracts, id)
	}
	return response, err
}

// PublishSkill stores a SKILL.md, and then lists it.
func (s *Service) PublishSkill(ctx context.Context, request *v1.PublishSkillRequest) (*v1.PublishSkillResponse, error) {
	caller, err := identity.Authorize(ctx, access.PublishSkill)
	if err != nil {
		return nil, err
	}
	skill, err := catalog.NewSkill(caller.UserID, request.Id, request.Name, request.SkillMd)
	if err != nil {
		return nil, err
	}
	err = s.Repository.Catalog.Change(ctx, caller.Actor(), func(listed *catalog.State) ([]*ev.Event, error) {
		decided, err := listed.PublishSkill(caller.UserID, skill)
		if err != nil {
			return nil, err
		}
		return decided, s.Files.Put(ctx, skill.Sha256, strings.NewReader(request.SkillMd))
	})
	if err != nil {
		return nil, err
	}
	entry, err := repository.Listed(ctx, s.Repository, (*catalog.State).Skills, skill.SkillVersionId)
	return &v1.PublishSkillResponse{Skill: entry}, err
}

// YankProtocol takes a protocol out of the listings.
func (s *Service) YankProtocol(ctx context.Context, request *v1.YankProtocolRequest) (*v1.YankProtocolResponse, error) {
	entry, err := yank(ctx, s, access.YankProtocol, (*catalog.State).Protocols, request.ProtocolId)
	return &v1.YankProtocolResponse{Protocol: entry}, err
}

// YankContract takes a contract out of the listings.
func (s *Service) YankContract(ctx context.Context, request *v1.YankContractRequest) (*v1.YankContractResponse, error) {
	entry, err := yank(ctx, s, access.YankContract, (*catalog.State).Contracts, request.ContractId)
	return &v1.YankContractResponse{Contract: entry}, err
}

// YankSkill takes a skill version out of the listings.
func (s *Service) YankSkill(ctx context.Context, request *v1.YankSkillRequest) (*v1.YankSkillResponse, error) {
	entry, err := yank(ctx, s, access.YankSkill, (*catalog.State).Skills, request.SkillVersionId)
	return &v1.YankSkillResponse{Skill: entry}, err
}

func yank[E catalog.Entry[Shown], Shown any](ctx context.Context, s *Service, operation *access.Operation, listOf func(*catalog.State) *catalog.List[E], id string) (*Shown, error) {
	caller, err := identity.Authorize(ctx, operation)
	if err != nil {
		return nil, err
	}
	err = s.Repository.Catalog.Change(ctx, caller.Actor(), func(listed *catalog.State) ([]*ev.Event, error) {
		entry, err := listOf(listed).Get(id)
		if err == nil {
			err = caller.MayYank(operation, entry.Listed())
		}
		if err != nil {
			return nil, err
		}
		return listOf(listed).Yank(id)
	})
	if err != nil {
		return nil, err
	}
	return repository.Listed(ctx, s.Repository, listOf, id)
}
