package command

import (
	"context"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate/catalog"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/aggregate/run"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/query"
)

// PublishContract validates a contract, resolves its pins, and lists it.
func (s *Service) PublishContract(ctx context.Context, request *v1.PublishContractRequest) (*v1.PublishContractResponse, error) {
	caller, err := identity.Require(ctx, directory.Author)
	if err != nil {
		return nil, err
	}
	var id string
	response := new(v1.PublishContractResponse)
	err = change(ctx, s, s.reader.Catalog, caller.Actor(), func(listed *catalog.State) (decided []*ev.Event, err error) {
		contract, warnings, err := run.ReadContract([]byte(request.Source), listed.Pin)
		if err != nil {
			return nil, err
		}
		response.Warnings = query.Problems(warnings)
		if id, decided = listed.PublishContract(caller.UserID, contract); len(decided) > 0 {
			err = s.storeDocument(ctx, caller, id, &ev.DocumentStored{ContentHash: contract.Hash, DocumentJson: string(contract.JSON), Source: request.Source})
		}
		return decided, err
	})
	if err == nil {
		response.Contract, err = s.queries.Contract(ctx, id)
	}
	return response, err
}

// YankContract takes a contract out of the listings.
func (s *Service) YankContract(ctx context.Context, request *v1.YankContractRequest) (*v1.YankContractResponse, error) {
	caller, err := identity.Require(ctx, directory.Author)
	if err != nil {
		return nil, err
	}
	err = change(ctx, s, s.reader.Catalog, caller.Actor(), func(listed *catalog.State) ([]*ev.Event, error) {
		return listed.YankContract(request.ContractId, caller.UserID, caller.Roles.Grants(directory.Admin))
	})
	if err != nil {
		return nil, err
	}
	entry, err := s.queries.Contract(ctx, request.ContractId)
	return &v1.YankContractResponse{Contract: entry}, err
}
