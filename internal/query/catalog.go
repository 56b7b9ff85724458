package query

import (
	"context"
	"io"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate/catalog"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/paging"
	"github.com/assize/assize/internal/repository"
)

// GetProtocol returns a protocol with its document.
func (s *Service) GetProtocol(ctx context.Context, request *v1.GetProtocolRequest) (*v1.GetProtocolResponse, error) {
	entry, err := getEntry(ctx, s, access.GetProtocol, (*catalog.State).Protocols, request.ProtocolId)
	if err != nil {
		return nil, err
	}
	stored, err := s.Repository.Document(ctx, entry.Id)
	return &v1.GetProtocolResponse{Protocol: entry, Source: stored.GetSource(), DocumentJson: stored.GetDocumentJson()}, err
}

// GetContract returns a contract with its document.
func (s *Service) GetContract(ctx context.Context, request *v1.GetContractRequest) (*v1.GetContractResponse, error) {
	entry, err := getEntry(ctx, s, access.GetContract, (*catalog.State).Contracts, request.ContractId)
	if err != nil {
		return nil, err
	}
	stored, err := s.Repository.Document(ctx, entry.Id)
	return &v1.GetContractResponse{Contract: entry, Source: stored.GetSource(), DocumentJson: stored.GetDocumentJson()}, err
}

// GetSkill returns a skill version with its SKILL.md.
func (s *Service) GetSkill(ctx context.Context, request *v1.GetSkillRequest) (*v1.GetSkillResponse, error) {
	entry, err := getEntry(ctx, s, access.GetSkill, (*catalog.State).Skills, request.SkillVersionId)
	if err != nil {
		return nil, err
	}
	content, err := s.openRecorded(ctx, entry.Sha256)
	if err != nil {
		return nil, err
	}
	text, err := io.ReadAll(content)
	return &v1.GetSkillResponse{Skill: entry, SkillMd: string(text)}, err
}

func getEntry[E catalog.Entry[Shown], Shown any](ctx context.Context, s *Service, operation *access.Operation, listOf func(*catalog.State) *catalog.List[E], id string) (*Shown, error) {
	if _, err := identity.Authorize(ctx, operation); err != nil {
		return nil, err
	}
	return repository.Listed(ctx, s.Repository, listOf, id)
}

// ListProtocols lists protocols in the order published.
func (s *Service) ListProtocols(ctx context.Context, request *v1.ListProtocolsRequest) (*v1.ListProtocolsResponse, error) {
	page, next, err := listEntries(ctx, s, access.ListProtocols, (*catalog.State).Protocols, request, func(entry *catalog.Protocol) bool {
		return (request.Slug == "" || request.Slug == entry.Slug) && (request.PublisherUserId == "" || request.PublisherUserId == entry.Publisher)
	})
	return &v1.ListProtocolsResponse{Protocols: page, NextPageToken: next}, err
}

// ListContracts lists contracts in the order published.
func (s *Service) ListContracts(ctx context.Context, request *v1.ListContractsRequest) (*v1.ListContractsResponse, error) {
	page, next, err := listEntries(ctx, s, access.ListContracts, (*catalog.State).Contracts, request, nil)
	return &v1.ListContractsResponse{Contracts: page, NextPageToken: next}, err
}

// ListSkills lists skill versions in the order published.
func (s *Service) ListSkills(ctx context.Context, request *v1.ListSkillsRequest) (*v1.ListSkillsResponse, error) {
	page, next, err := listEntries(ctx, s, access.ListSkills, (*catalog.State).Skills, request, nil)
	return &v1.ListSkillsResponse{Skills: page, NextPageToken: next}, err
}

type listRequest interface {
	paging.Request
	GetIncludeYanked() bool
}

// listEntries returns a page of the entries that match, or of all if matches is nil.
func listEntries[E catalog.Entry[Shown], Shown any](
	ctx context.Context, s *Service, operation *access.Operation, listOf func(*catalog.State) *catalog.List[E], request listRequest, matches func(E) bool,
) (page []*Shown, next string, err error) {
	if _, err := identity.Authorize(ctx, operation); err != nil {
		return nil, "", err
	}
	err = s.Repository.Catalog.Current(ctx, func(listed *catalog.State) (err error) {
		page, next, err = paging.Of(listOf(listed).All, request, func(entry E) *Shown {
			if (entry.Listed().Yanked() && !request.GetIncludeYanked()) || (matches != nil && !matches(entry)) {
				return nil
			}
			return entry.Show()
		})
		return err
	})
	return page, next, err
}
