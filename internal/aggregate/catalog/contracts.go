package catalog

import (
	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate/run"
	"github.com/assize/assize/internal/events"
)

// Contract is a catalog entry.
type Contract struct {
	Listing
	Hash, Title string
}

// Show returns the entry as the API shows it.
func (c *Contract) Show() *v1.Contract {
	return &v1.Contract{
		Id: c.ID, Title: c.Title, PublisherUserId: c.Publisher, ContentHash: c.Hash,
		CreatedAt: events.Stamp(c.CreatedAt), YankedAt: events.Stamp(c.YankedAt),
	}
}

// Pin returns what a contract needs to know of a protocol, or nil.
func (c *State) Pin(protocolID string) *run.Pin {
	if entry := c.protocols.byID[protocolID]; entry != nil {
		return &run.Pin{Hash: entry.Hash, Purpose: entry.Purpose, Yanked: entry.Yanked()}
	}
	return nil
}

// PublishContract lists a contract, and returns its id. A repeat gives no events.
func (c *State) PublishContract(publisher string, contract *run.Contract) (string, []*ev.Event) {
	id := events.ContractID.Derive(publisher, contract.Hash)
	if c.contracts.byID[id] != nil {
		return id, nil
	}
	return id, events.Wrap(&ev.ContractPublished{ContractId: id, PublisherUserId: publisher, ContentHash: contract.Hash, Title: contract.Title})
}
