package access

import (
	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/history"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/aggregate/run"
)

// Short names for how much of a process a reader may see. The API's Sight says what each holds.
const (
	Outline    = v1.Sight_SIGHT_OUTLINE
	Nodes      = v1.Sight_SIGHT_NODES
	Seats      = v1.Sight_SIGHT_SEATS
	Submitter  = v1.Sight_SIGHT_SUBMITTER
	Everything = v1.Sight_SIGHT_EVERYTHING
)

// Sight is what one reader may see of one process, other than through a bundle.
type Sight struct {
	Level v1.Sight

	reader   Caller
	standing Standing
	// fields are the response fields that the caller added to the submitter's version.
	fields []string
}

// SightOf returns what a platform or an auditor may see of a process. This is
// the only statement of that rule: the first case that fits is used.
func (c Caller) SightOf(progress *v1.Process, standing Standing) Sight {
	running, party := progress.Status == aggregate.Running, standing.Party && !Admin.MetBy(c.Roles)
	sight := Sight{Level: Everything, reader: c, standing: standing}
	switch {
	case (running || standing.Running) && (c.Reviews() || standing.Reviewed):
		sight.Level = Outline
	case party && running:
		sight.Level = Nodes
	case party:
		sight.Level = Submitter
	case running && !Auditor.MetBy(c.Roles):
		sight.Level = Seats
	}
	return sight
}

// SightOfRun returns what a platform or an auditor may see of a run: its outline
// or everything. A run holds all that its processes hide, and names no reviewer.
func (c Caller) SightOfRun(r *run.Run, standing Standing) Sight {
	if (r.Status == run.Running || standing.Running) && (c.Reviews() || standing.Reviewed) {
		return Sight{Level: Outline, reader: c}
	}
	return Sight{Level: Everything, reader: c}
}

func (c Caller) holds(assignment *v1.Assignment) bool {
	return assignment.Hosted == nil && assignment.UserId == c.UserID
}

// ShowsSubject reports whether the reader may see more of the subject than its id and title.
func (s Sight) ShowsSubject() bool { return s.Level != Outline }

// CountsByPerson reports whether the process may be in the counts of each person's work over a whole
// campaign or protocol. It may even while it is in outline, but not for a party to it.
func (s Sight) CountsByPerson() bool { return !s.standing.Party || Admin.MetBy(s.reader.Roles) }

// SeesQueues reports whether the caller may know what is left for each person to take, and how many
// deadlines are near. Both tell which nodes of running processes have opened.
func (c Caller) SeesQueues() bool { return !c.Reviews() }

// ShowsReviewers reports whether the reader may know who holds which seat, and how many do.
func (s Sight) ShowsReviewers() bool { return s.Level == Seats || s.Level == Everything }

// ShowsResults reports whether the reader may see what reducers read and gave.
func (s Sight) ShowsResults() bool { return s.Level == Submitter || s.Level == Everything }

// CheckOpen refuses a reader who may not see everything of a process or a run.
func (s Sight) CheckOpen(id string) error {
	switch s.Level {
	case Everything:
		return nil
	case Nodes:
		return refusal.Blinded.New("you submitted the subject of %s or are conflicted on it, so its reviews are closed to you until it ends", id)
	case Submitter:
		return refusal.Blinded.New("you submitted the subject of %s or are conflicted on it, so you may see only the submitter's version, which replay gives", id)
	case Seats:
		return refusal.Blinded.New("%s is running, and until it ends its answers are closed to all but auditors who do not review", id)
	default:
		return refusal.Blinded.New("%s, or a related process, is running, and until that ends it is closed to all but auditors who do not review", id)
	}
}

// ForSubmitter narrows a sight to the submitter's version, with the named
// response fields added. Only a reader who sees those fields may name them.
func (s Sight) ForSubmitter(id string, fields []string) (Sight, error) {
	if s.Level == Submitter && len(fields) == 0 {
		return s, nil
	}
	if err := s.CheckOpen(id); err != nil {
		return s, err
	}
	s.Level, s.fields = Submitter, fields
	return s, nil
}

// CheckRepeat refuses to compare a start with a process or a run that is closed
// to the reader, unless they started it. A match would confirm a guess at its submitter.
func (s Sight) CheckRepeat(id, startedBy string) error {
	if s.Level != Outline || startedBy == s.reader.UserID {
		return nil
	}
	return refusal.Blinded.New("%s was started with the same key or subject id, and is closed to you while it, or a related process, runs", id)
}

// CheckCopy refuses to start an audit or a retry of a process that is closed to the reader. They
// could claim a seat on the new process, and read in its bundle what this one hides.
func (s Sight) CheckCopy(id string) error {
	if s.Level != Outline {
		return nil
	}
	return refusal.Blinded.New("%s is closed to you while it, or a related process, runs; wait for that to end, or ask as a user who does not review", id)
}

// CheckRetry refuses a retry that would tell the reader what is out of their sight. One who may
// not see the reviewers could learn who they were, or what else they answered, from what is carried
// or dropped. So they may only give more time to an inconclusive process, or start it afresh.
//
// Cancelling opens a process's answers. So nobody from whom a running process is hidden may carry
// those of a cancelled one: they could cancel it, look, and resume it.
func (s Sight) CheckRetry(progress *v1.Process, retry *ev.Retry) error {
	cancelled := progress.Status == aggregate.Cancelled
	asItWas := retry.ProtocolId == progress.ProtocolId && len(retry.DropNodeIds) == 0
	switch {
	case s.Level == Outline:
		return s.CheckCopy(progress.Id)
	case cancelled && !retry.Fresh && (s.reader.Reviews() || s.standing.Reviewed):
		return refusal.Blinded.New("you review, and could read the answers of %s once it was cancelled, so you may retry it only afresh; ask an organizer who does not review", progress.Id)
	case s.ShowsReviewers():
		return nil
	case !namesPeople(retry) && ((cancelled && retry.Fresh) || (progress.Status == aggregate.Inconclusive && (retry.Fresh || asItWas))):
		return nil
	}
	return refusal.Blinded.New("you submitted the subject of %s or are conflicted on it, so you may retry it only once it is inconclusive, as it was or afresh, or cancelled, afresh; ask another organizer", progress.Id)
}

// MayRepeat reports whether the reader may be told that a retry is the same as the recorded one.
// A match would confirm a guess at who reviewed.
func (s Sight) MayRepeat(recorded *ev.Retry) bool {
	return s.ShowsReviewers() || !namesPeople(recorded) || recorded.UserId == s.reader.UserID
}

func namesPeople(retry *ev.Retry) bool {
	return len(retry.GetConflictedUserIds())+len(retry.GetDropUserIds()) > 0
}

// Replaced reports whether the process is not the current one of its history.
func (s Sight) Replaced() bool { return s.standing.ReplacedBy != "" }

// Earlier returns the latest of the processes before this one in its history, or none in outline.
func (s Sight) Earlier() history.History {
	if s.Level == Outline {
		return nil
	}
	return s.standing.Earlier
}

// CheckDecided refuses a process that the reader cannot see to be its subject's decision: one that
// is current, and has an outcome.
func (s Sight) CheckDecided(progress *v1.Process) error {
	switch {
	case s.Status(progress) == aggregate.Running:
		return refusal.NotDecided.New("%s is running, so it has no outcome yet", progress.Id)
	case s.Replaced():
		return refusal.NotDecided.New("%s was replaced by %s, so it is not its subject's decision", progress.Id, s.standing.ReplacedBy)
	case !aggregate.HasOutcome(progress):
		return refusal.NotDecided.New("%s was cancelled, so it has no outcome", progress.Id)
	}
	return nil
}

// ReplacingRetry returns the retry whose successor replaced the process, or nil. It is for the
// engine's own checks, and may name reviewers whom the reader must not see.
func (s Sight) ReplacingRetry() *ev.Retry { return s.standing.Successor }

// CheckNewest refuses to retry a process that has a later one in its history.
func (s Sight) CheckNewest(id string) error {
	if newest := s.standing.Newest; newest != "" && newest != id {
		return aggregate.ErrNotNewest(id, newest)
	}
	return nil
}

// Allows reports whether a filter asks only about what is in sight. A process
// never matches one that asks for more, because the match would give that away.
func (s Sight) Allows(filter *v1.ProcessFilter) bool {
	if reviewer := filter.GetReviewerUserId(); reviewer != "" && reviewer != s.reader.UserID && !s.ShowsReviewers() {
		return false
	}
	return s.Level != Outline || (filter.GetOutcome() == 0 && filter.GetCampaignId() == "" && filter.GetSubmitterUserId() == "" &&
		(filter.GetStatus() == 0 || filter.GetStatus() == aggregate.Running))
}

// Status returns a process's status as the reader sees it. In outline, one that
// has ended is still running, because something related to it is.
func (s Sight) Status(progress *v1.Process) ev.ProcessStatus {
	if s.Level == Outline {
		return aggregate.Running
	}
	return progress.Status
}
