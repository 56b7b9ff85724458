package audit

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
)

// checkInputs checks what a command took from other aggregates against the log.
func (l *Log) checkInputs(process *aggregate.Process, commit *ev.Commit) error {
	first := commit.Events[0]
	switch events.OfProcess(first) {
	case events.ProcessStarted:
		started := first.GetProcessStarted()
		parties := l.parties(started.Subject, started.DirectoryVersion, commit)
		if started.RunId != "" {
			parties = l.stage(process)
		}
		return cmp.Or(parties, l.skills(started.Skills), l.organizations(process, commit), l.earlier(process, commit), l.retry(process, commit))
	case events.AnswerCarried:
		return l.carried(process, first.GetAnswerCarried())
	case events.SeatClaimed:
		if claimed := first.GetSeatClaimed(); claimed.Hosted == nil {
			return l.facts(process, commit, claimed.NodeId, claimed.Facts)
		}
	case events.ResponseSubmitted:
		if submitted := first.GetResponseSubmitted(); submitted.Usage == nil {
			return l.facts(process, commit, process.Assignment(submitted.AssignmentId).NodeId, submitted.Facts)
		}
	case events.ClaimReleased:
		return l.released(process, commit, first.GetClaimReleased())
	case events.NodeOpened, events.SeatOpened, events.ClaimDeclined, events.ClaimLapsed, events.ClaimClosed, events.LeaseRenewed, events.LeaseFailed,
		events.NodeCompleted, events.NodeSkipped, events.NodeClosed, events.ReducerEvaluated, events.DeadlineReached, events.ProcessEnded,
		events.SeatReserved, events.AnswerDropped:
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

func (l *Log) released(process *aggregate.Process, commit *ev.Commit, released *ev.ClaimReleased) error {
	holder := process.Assignment(released.AssignmentId).UserId
	switch {
	case released.Cause == ev.ReleaseCause_RELEASE_CAUSE_USER_ERASED && l.past.now.IsErased(holder):
	case released.Cause == ev.ReleaseCause_RELEASE_CAUSE_USER_DEACTIVATED && l.past.deactivatedSince(holder, commit.Time.AsTime().Add(-staleness)):
	default:
		return errors.New("the engine releases only the claim of a user who has been erased or deactivated")
	}
	return nil
}
