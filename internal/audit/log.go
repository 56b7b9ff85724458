package audit

import (
	"cmp"
	"errors"
	"fmt"
	"iter"

	"google.golang.org/protobuf/proto"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/catalog"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/aggregate/run"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/protocol"
)

// Log checks a whole log, one commit at a time in the log's order. It forgets a
// process once that has ended, so its memory follows what was running.
type Log struct {
	// Processes counts those started.
	Processes uint64
	// Notices are sound commits that an auditor should know of. The caller may empty it.
	Notices []*v1.Finding

	past      *past
	catalog   *catalog.State
	plans     map[string]*aggregate.Plan
	contracts map[string]*run.Contract
	chains    map[string]*Chain
}

// Chain is one aggregate as far as it has been checked.
type Chain struct {
	Head events.Head
	// Process is nil for any other aggregate.
	Process *aggregate.Process
	run     *run.Run
	// reviewed is how the process of a run's stage ended, until the run records that.
	reviewed *ev.StageReviewed
	// broken is set once nothing more can be said of the aggregate.
	broken bool
}

// NewLog returns a checker that has seen nothing.
func NewLog() *Log {
	return &Log{past: newPast(), catalog: catalog.New(), plans: map[string]*aggregate.Plan{}, contracts: map[string]*run.Contract{}, chains: map[string]*Chain{}}
}

// Take checks the next commit of the log. It returns the chain of a process
// that the commit has ended, and what is wrong with the commit. An aggregate
// that cannot be followed any further is reported once.
func (l *Log) Take(name string, data []byte) (ended *Chain, wrong *Difference) {
	chain := l.chains[name]
	if chain == nil {
		chain = new(Chain)
		l.chains[name] = chain
	}
	if chain.broken {
		return nil, nil
	}
	version := chain.Head.Version + 1
	commit, head, err := chain.Head.Next(name, data)
	if chain.Head, chain.broken = head, err != nil; err == nil {
		err = l.check(chain, commit)
	}
	if chain.Process != nil && !chain.broken && chain.Process.Progress.Status != aggregate.Running {
		ended = chain
		delete(l.chains, name)
		if parent := l.parent(chain.Process); parent != nil {
			parent.reviewed = run.Reviewed(chain.Process, chain.Head)
		}
	}
	// A cancelled run is kept: its process may yet be started, and then cancelled.
	if chain.run != nil && !chain.broken && chain.run.Status != run.Running && chain.run.Status != run.Cancelled {
		delete(l.chains, name)
	}
	if err == nil {
		return ended, nil
	}
	if difference, ok := errors.AsType[*Difference](err); ok {
		return ended, difference
	}
	return ended, &Difference{name, version, err}
}

// Running yields the sound processes that have not ended.
func (l *Log) Running() iter.Seq[*Chain] {
	return func(yield func(*Chain) bool) {
		for _, chain := range l.chains {
			if chain.Process != nil && !chain.broken && !yield(chain) {
				return
			}
		}
	}
}

func (l *Log) check(chain *Chain, commit *ev.Commit) error {
	if _, ok := events.Processes.ID(commit.Aggregate); ok {
		return l.process(chain, commit)
	}
	if id, ok := events.Runs.ID(commit.Aggregate); ok {
		return l.run(chain, id, commit)
	}
	if id, ok := events.Documents.ID(commit.Aggregate); ok {
		return cmp.Or(l.document(id, commit), l.past.checkActor(commit, directory.Author))
	}
	switch commit.Aggregate {
	case events.Directory:
		l.noteRecovery(commit)
		return l.past.take(commit)
	case events.Catalog:
		return cmp.Or(l.listing(commit), l.catalog.Apply(commit), l.past.checkActor(commit, directory.Author))
	}
	return errors.New("there is no such kind of aggregate")
}

func (l *Log) document(id string, commit *ev.Commit) error {
	stored := commit.Events[0].GetDocumentStored()
	if stored == nil || commit.Version != 1 || len(commit.Events) != 1 {
		return errors.New("a document is stored once, by one event")
	}
	if events.ContractID.Fits(id) {
		contract, err := run.LoadContract([]byte(stored.DocumentJson))
		if l.contracts[id] = contract; err == nil && contract.Hash != stored.ContentHash {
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
	l.plans[id] = aggregate.NewPlan(id, document)
	return nil
}

// listing decides a publication again.
func (l *Log) listing(commit *ev.Commit) error {
	published := commit.Events[len(commit.Events)-1].GetProtocolPublished()
	if published == nil {
		return nil
	}
	plan := l.plans[published.ProtocolId]
	if plan == nil {
		return errors.New("it lists a protocol whose document is not in the log")
	}
	_, expected, err := l.catalog.Publish(commit.Actor.GetUserId(), published.Slug, plan.Protocol, true)
	return cmp.Or(err, compare(expected, commit.Events))
}

func (l *Log) process(chain *Chain, commit *ev.Commit) error {
	if chain.Process == nil {
		l.Processes++
		id := commit.Events[0].GetProcessStarted().GetProtocolId()
		if _, err := l.catalog.Protocol(id); err != nil || l.plans[id] == nil {
			chain.broken = true
			return errors.New("it does not start a published protocol")
		}
		chain.Process = aggregate.New(l.plans[id])
	}
	if err := Redecide(chain.Process, commit); err != nil {
		chain.broken, chain.Process = true, nil
		return err
	}
	switch command := aggregate.CommandOf(commit).(type) {
	case aggregate.Start:
		if command.RunID != "" {
			return l.stage(chain.Process)
		}
		return cmp.Or(l.parties(command, commit), l.past.checkActor(commit, directory.Platform))
	case aggregate.Claim:
		return l.facts(chain.Process, commit, command.NodeID, command.Facts)
	case aggregate.Respond:
		return l.facts(chain.Process, commit, chain.Process.Assignment(command.AssignmentID).NodeId, command.Facts)
	case aggregate.Decline:
		return l.past.checkActor(commit, 0)
	case aggregate.Release:
		if commit.Actor != nil || !l.past.now.IsErased(chain.Process.Assignment(command.AssignmentID).UserId) {
			return errors.New("only the engine releases a claim, and only that of a user who has been erased")
		}
	case aggregate.Cancel:
		if parent := l.parent(chain.Process); commit.Actor == nil && parent != nil && parent.run.Status == run.Cancelled {
			return nil
		}
		return l.past.checkActor(commit, directory.Platform)
	}
	return nil
}

func (l *Log) parties(start aggregate.Start, commit *ev.Commit) error {
	dir, err := l.past.at(start.DirectoryVersion, commit)
	if err != nil {
		return err
	}
	for _, id := range []string{start.Subject.SubmitterUserId, start.Subject.OrganizationId, start.Subject.CampaignId} {
		if id != "" && !dir.has(id) {
			return fmt.Errorf("its subject names %s, which the directory did not have", id)
		}
	}
	for _, skill := range start.Skills {
		if !proto.Equal(skill, l.catalog.Skill(skill.SkillVersionId)) {
			return fmt.Errorf("its skill %s is not the one that was published", skill.SkillVersionId)
		}
	}
	return nil
}

func (l *Log) facts(process *aggregate.Process, commit *ev.Commit, nodeID string, recorded *ev.Facts) error {
	dir, err := l.past.at(recorded.DirectoryVersion, commit)
	if err != nil {
		return err
	}
	if actual := process.Facts(dir, nodeID, commit.Actor.UserId); !proto.Equal(actual, recorded) {
		return fmt.Errorf("it records the facts {%v}, and the directory said {%v}", recorded, actual)
	}
	return l.past.checkActor(commit, 0)
}
