package query

import (
	"context"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate/catalog"
)

// Contract returns a catalog entry, yanked or not.
func (s *Service) Contract(ctx context.Context, id string) (shown *v1.Contract, err error) {
	err = s.readCatalog(ctx, func(listed *catalog.State) error {
		entry, err := listed.Contract(id)
		if err == nil {
			shown = showContract(entry)
		}
		return err
	})
	return shown, err
}

// GetContract returns a contract with its document.
func (s *Service) GetContract(ctx context.Context, request *v1.GetContractRequest) (*v1.GetContractResponse, error) {
	entry, err := s.Contract(ctx, request.ContractId)
	if err != nil {
		return nil, err
	}
	stored, err := s.Reader.Document(ctx, entry.Id)
	return &v1.GetContractResponse{Contract: entry, Source: stored.GetSource(), DocumentJson: stored.GetDocumentJson()}, err
}

// ListContracts lists contracts in the order published.
func (s *Service) ListContracts(ctx context.Context, request *v1.ListContractsRequest) (*v1.ListContractsResponse, error) {
	response := new(v1.ListContractsResponse)
	err := s.readCatalog(ctx, func(listed *catalog.State) (err error) {
		response.Contracts, response.NextPageToken, err = PageOf(listed.Contracts, request, func(entry *catalog.Contract) *v1.Contract {
			if !request.IncludeYanked && !entry.YankedAt.IsZero() {
				return nil
			}
			return showContract(entry)
		})
		return err
	})
	return response, err
}

func showContract(entry *catalog.Contract) *v1.Contract {
	return &v1.Contract{
		Id: entry.ID, Title: entry.Title, PublisherUserId: entry.Publisher, ContentHash: entry.Hash,
		CreatedAt: stamp(entry.CreatedAt), YankedAt: stamp(entry.YankedAt),
	}
}
