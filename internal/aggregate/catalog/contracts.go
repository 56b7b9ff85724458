package catalog

import (
	"time"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/aggregate/run"
	"github.com/assize/assize/internal/events"
)

// Contract is a catalog entry. YankedAt is zero until it is yanked.
type Contract struct {
	ID, Publisher, Hash, Title string
	CreatedAt, YankedAt        time.Time
}

// Contract returns an entry, yanked or not, or refuses the id.
func (c *State) Contract(id string) (*Contract, error) {
	if entry := c.contracts[id]; entry != nil {
		return entry, nil
	}
	return nil, refusal.Unknown("contract", id)
}

// Pin returns what a contract needs to know of a protocol, or nil.
func (c *State) Pin(protocolID string) *run.Pin {
	if entry := c.protocols[protocolID]; entry != nil {
		return &run.Pin{Hash: entry.Hash, Purpose: entry.Purpose, Yanked: !entry.YankedAt.IsZero()}
	}
	return nil
}

// PublishContract lists a contract, and returns its id. A repeat gives no events.
func (c *State) PublishContract(publisher string, contract *run.Contract) (string, []*ev.Event) {
	id := events.ContractID.Derive(publisher, contract.Hash)
	if c.contracts[id] != nil {
		return id, nil
	}
	return id, events.Wrap(&ev.ContractPublished{ContractId: id, PublisherUserId: publisher, ContentHash: contract.Hash, Title: contract.Title})
}

// YankContract withdraws a contract from the listings. A repeat gives no events.
func (c *State) YankContract(id, userID string, isAdmin bool) ([]*ev.Event, error) {
	entry, err := c.Contract(id)
	if err == nil {
		err = checkYanker(id, entry.Publisher, userID, isAdmin)
	}
	if err != nil || !entry.YankedAt.IsZero() {
		return nil, err
	}
	return events.Wrap(&ev.ContractYanked{ContractId: id}), nil
}
