package audit

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/catalog"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/aggregate/run"
	"github.com/assize/assize/internal/events"
)

// Log checks a whole log, one commit at a time in the log's order. It forgets a process once that
// has ended, so it holds only the running processes in memory.
type Log struct {
	// Processes is how many processes have been started.
	Processes uint64
	// Notices describe valid commits that an auditor should know about. The caller may empty the list.
	Notices []*v1.Finding

	// format is the highest format version so far, and formatSince is the time of the first commit that had it.
	format      uint32
	formatSince time.Time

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
	// broken is set after a fault that makes the aggregate's later commits impossible to check.
	broken bool
}

// NewLog returns a checker that has seen nothing.
func NewLog() *Log {
	return &Log{past: newPast(), catalog: catalog.New(), plans: map[string]*aggregate.Plan{}, contracts: map[string]*run.Contract{}, chains: map[string]*Chain{}}
}

// Take checks the next commit of the log. It returns the process's chain if the commit ended a
// process, and a Difference if the commit is wrong. A broken aggregate is reported once, and its
// later commits are skipped.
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
		err = cmp.Or(l.check(chain, commit), l.checkFormat(commit))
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

// Running yields the processes that have not ended and whose chains are not broken.
func (l *Log) Running() iter.Seq[*Chain] {
	return func(yield func(*Chain) bool) {
		for _, chain := range l.chains {
			if chain.Process != nil && !chain.broken && !yield(chain) {
				return
			}
		}
	}
}

// checkFormat refuses an older format once the log has a newer one. Otherwise a
// writer could choose the version whose rules suit it.
func (l *Log) checkFormat(commit *ev.Commit) error {
	at := commit.Time.AsTime()
	if commit.FormatVersion > l.format {
		l.format, l.formatSince = commit.FormatVersion, at
	}
	if commit.FormatVersion < l.format && at.Sub(l.formatSince).Abs() > staleness {
		return fmt.Errorf("it has format version %d, and the log has had version %d since %s", commit.FormatVersion, l.format, instant(l.formatSince))
	}
	return nil
}

func (l *Log) check(chain *Chain, commit *ev.Commit) error {
	if _, ok := events.Processes.ID(commit.Aggregate); ok {
		return l.process(chain, commit)
	}
	if id, ok := events.Runs.ID(commit.Aggregate); ok {
		return l.run(chain, id, commit)
	}
	if id, ok := events.Documents.ID(commit.Aggregate); ok {
		return cmp.Or(l.document(id, commit), l.checkPublisher(commit))
	}
	switch commit.Aggregate {
	case events.Directory:
		l.noteRecovery(commit)
		return l.past.take(commit)
	case events.Catalog:
		return l.listing(commit)
	}
	return errors.New("there is no such kind of aggregate")
}

func (l *Log) process(chain *Chain, commit *ev.Commit) error {
	if chain.Process == nil {
		l.Processes++
		id := commit.Events[0].GetProcessStarted().GetProtocolId()
		if _, err := l.catalog.Protocols().Get(id); err != nil || l.plans[id] == nil {
			chain.broken = true
			return errors.New("it does not start a published protocol")
		}
		chain.Process = aggregate.New(l.plans[id])
	}
	if err := Redecide(chain.Process, commit); err != nil {
		chain.broken, chain.Process = true, nil
		return err
	}
	parent := l.parent(chain.Process)
	return cmp.Or(l.checkInputs(chain.Process, commit), l.past.checkAuthority(commit, func(event *ev.Event) access.Authority {
		return access.ProcessAuthority(event, parent != nil && parent.run.Status == run.Cancelled)
	}))
}

// checkInputs checks what a command took from other aggregates against the log.
func (l *Log) checkInputs(process *aggregate.Process, commit *ev.Commit) error {
	first := commit.Events[0]
	switch events.OfProcess(first) {
	case events.ProcessStarted:
		started := first.GetProcessStarted()
		if started.RunId != "" {
			return cmp.Or(l.stage(process), l.skills(started.Skills), l.organizations(process, commit))
		}
		return cmp.Or(l.parties(started.Subject, started.DirectoryVersion, commit), l.skills(started.Skills), l.organizations(process, commit))
	case events.SeatClaimed:
		if claimed := first.GetSeatClaimed(); claimed.Hosted == nil {
			return l.facts(process, commit, claimed.NodeId, claimed.Facts)
		}
	case events.ResponseSubmitted:
		if submitted := first.GetResponseSubmitted(); submitted.Usage == nil {
			return l.facts(process, commit, process.Assignment(submitted.AssignmentId).NodeId, submitted.Facts)
		}
	case events.ClaimReleased:
		if !l.past.now.IsErased(process.Assignment(first.GetClaimReleased().AssignmentId).UserId) {
			return errors.New("the engine releases only the claim of a user who has been erased")
		}
	case events.NodeOpened, events.SeatOpened, events.ClaimDeclined, events.ClaimLapsed, events.ClaimClosed, events.LeaseRenewed, events.LeaseFailed,
		events.NodeCompleted, events.NodeSkipped, events.NodeClosed, events.ReducerEvaluated, events.DeadlineReached, events.ProcessEnded:
		// These take nothing from outside the process.
	}
	return nil
}

func (l *Log) parties(subject *ev.Subject, directoryVersion uint64, commit *ev.Commit) error {
	dir, err := l.past.at(directoryVersion, commit)
	if err != nil {
		return err
	}
	if unknown := refusal.As(aggregate.CheckParties(dir, subject)); unknown != nil {
		return fmt.Errorf("its subject names what the directory did not have: %s", unknown.Problems[0].Message)
	}
	return nil
}

func (l *Log) organizations(process *aggregate.Process, commit *ev.Commit) error {
	if !process.Rules().FindsOrganizations {
		return nil
	}
	started := process.Started
	dir, err := l.past.at(started.DirectoryVersion, commit)
	if err != nil {
		return err
	}
	if actual := process.Plan.SubmitterOrganizations(dir, started.Subject); !slices.Equal(actual, started.SubmitterOrganizationIds) {
		return fmt.Errorf("it records the submitter's organizations as %v, and the directory said %v", started.SubmitterOrganizationIds, actual)
	}
	return nil
}

func (l *Log) skills(recorded []*ev.Skill) error {
	for _, skill := range recorded {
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
	if actual := process.Facts(dir, nodeID, commit.Actor.GetUserId()); !proto.Equal(actual, recorded) {
		return fmt.Errorf("it records the facts {%v}, and the directory said {%v}", recorded, actual)
	}
	return nil
}

func (l *Log) noteRecovery(commit *ev.Commit) {
	recovered := commit.Events[0].GetAdminRecovered()
	if recovered == nil {
		return
	}
	message := fmt.Sprintf("at %s, recover-admin issued the token %s to %s", instant(commit.Time.AsTime()), recovered.TokenId, recovered.UserId)
	if recovered.RevokeOthers {
		message += " and revoked their others"
	}
	l.Notices = append(l.Notices, &v1.Finding{Aggregate: events.Directory, Commit: commit.Version, Message: message})
}
