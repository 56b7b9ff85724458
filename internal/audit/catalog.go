package audit

import (
	"cmp"
	"errors"
	"fmt"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/catalog"
	"github.com/assize/assize/internal/aggregate/run"
	"github.com/assize/assize/internal/cache"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/protocol"
)

// takeDocument checks the commit that stores a document, and compiles the document.
func (s *state) takeDocument(id string, commit *ev.Commit) error {
	stored := commit.Events[0].GetDocumentStored()
	if stored == nil || commit.Version != 1 || len(commit.Events) != 1 {
		return errors.New("a document is stored once, by one event")
	}
	s.bytes = cache.DocumentBytes([]byte(stored.DocumentJson))
	if events.ContractID.Fits(id) {
		contract, err := run.LoadContract([]byte(stored.DocumentJson))
		if s.contract = contract; err == nil && contract.Hash != stored.ContentHash {
			err = errors.New("the contract does not have its hash")
		}
		return err
	}
	document, err := protocol.Load([]byte(stored.DocumentJson))
	if err != nil {
		return err
	}
	if document.Hash != stored.ContentHash {
		return errors.New("the document does not have its hash")
	}
	s.plan = aggregate.NewPlan(id, document)
	return nil
}

// listing checks who made a commit of the catalog, and decides it again.
func (l *Log) listing(commit *ev.Commit) error {
	expected, err := l.decideListing(commit)
	if err == nil {
		err = compare(expected, commit.Events)
	}
	err = cmp.Or(err, l.checkPublisher(commit), l.catalog.Apply(commit))
	l.keepSlugs(commit)
	return err
}

func (l *Log) checkPublisher(commit *ev.Commit) error {
	return l.past.checkAuthority(commit, func(event *ev.Event) access.Authority {
		return access.CatalogAuthority(event, l.catalog, commit.Actor.GetUserId())
	})
}

// decideListing decides a catalog commit again. It takes the command from the last event, because
// a publication that moves a slug begins with an event that renames the slug's previous holder.
func (l *Log) decideListing(commit *ev.Commit) ([]*ev.Event, error) {
	publisher, last := commit.Actor.GetUserId(), commit.Events[len(commit.Events)-1]
	switch events.OfCatalog(last) {
	case events.ProtocolPublished:
		return l.publish(commit, last.GetProtocolPublished().Slug, last.GetProtocolPublished().ProtocolId)
	case events.SlugChanged:
		return l.publish(commit, last.GetSlugChanged().Slug, last.GetSlugChanged().ProtocolId)
	case events.ContractPublished:
		contract := l.document(last.GetContractPublished().ContractId).contract
		if contract == nil {
			return nil, errors.New("it lists a contract whose document is not in the log")
		}
		_, decided := l.catalog.PublishContract(publisher, contract)
		return decided, checkPins(contract, l.catalog)
	case events.SkillPublished:
		return l.catalog.PublishSkill(publisher, last.GetSkillPublished().Skill)
	case events.ProtocolYanked:
		return l.catalog.Protocols().Yank(last.GetProtocolYanked().ProtocolId)
	case events.ContractYanked:
		return l.catalog.Contracts().Yank(last.GetContractYanked().ContractId)
	case events.SkillYanked:
		return l.catalog.Skills().Yank(last.GetSkillYanked().SkillVersionId)
	case events.DocumentStored: // a document is an aggregate of its own
	}
	return nil, nil
}

func (l *Log) publish(commit *ev.Commit, slug, protocolID string) ([]*ev.Event, error) {
	plan := l.document(protocolID).plan
	if plan == nil {
		return nil, errors.New("it lists a protocol whose document is not in the log")
	}
	publication := catalog.Publication{Publisher: commit.Actor.GetUserId(), Slug: slug, Document: plan.Protocol, MoveSlug: true}
	if access.VersionOf(commit).ChoosesProtocolIDs {
		publication.WantedID = protocolID
	}
	_, decided, err := l.catalog.Publish(publication)
	return decided, err
}

// checkPins checks that each review stage pins an acceptance protocol that the catalog lists, by its hash.
func checkPins(contract *run.Contract, listed *catalog.State) error {
	for _, stage := range contract.Stages {
		if pin := listed.Pin(stage.ProtocolID); stage.Kind == run.Review && (pin == nil || pin.Hash != stage.ProtocolHash || pin.Purpose != "acceptance") {
			return fmt.Errorf("its stage %.80q does not pin a published acceptance protocol", stage.Key)
		}
	}
	return nil
}
