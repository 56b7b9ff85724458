package run

import (
	"slices"

	"google.golang.org/protobuf/proto"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
)

// Start begins a run. Like the run's other commands, it gives no events for an exact repeat.
func (r *Run) Start(idempotencyKey string, given *ev.Subject, directoryVersion uint64) ([]*ev.Event, error) {
	subject, problems := aggregate.CheckStart(idempotencyKey, given)
	if subject.StageEvidenceJson != "" {
		problems.Add("conflict", "/subject/stage_evidence", "is made of the stages' reports in a run; report it with its stage")
	}
	if len(problems) == 0 {
		problems = r.checkFits(subject, nil)
	}
	if err := problems.Refuse(refusal.InvalidSubject, "the run was not started"); err != nil {
		return nil, err
	}
	if r.Started != nil {
		if !proto.Equal(subject, r.Started.Subject) {
			return nil, r.ErrStartedDifferently()
		}
		return nil, nil
	}
	return events.Wrap(&ev.RunStarted{
		ContractId: r.ContractID, ContractHash: r.Contract.Hash, IdempotencyKey: idempotencyKey, Subject: subject, DirectoryVersion: directoryVersion,
	}, r.next()), nil
}

// ErrStartedDifferently refuses a start that derives this run's id, but whose content differs from
// the recorded start.
func (r *Run) ErrStartedDifferently() error {
	return refusal.IdempotencyConflict.New("%s was started with the same key, or contract and subject id, and different content; name a new idempotency_key for a second run", r.ID)
}

// checkFits checks that the subject, with the evidence reported so far, is within a process's
// limits. Otherwise a later review stage could not start.
func (r *Run) checkFits(subject *ev.Subject, passed []*Progress) refusal.Problems {
	for _, stage := range r.Contract.Stages[len(passed):] {
		passed = append(slices.Clip(passed), &Progress{Stage: stage})
	}
	_, problems := aggregate.CheckStart("", subjectAfter(subject, passed))
	return problems
}

// next returns the event that follows a stage that passed, or the run's start.
func (r *Run) next() proto.Message {
	if len(r.Stages) == len(r.Contract.Stages) {
		return &ev.RunEnded{Status: Verified}
	}
	stage := r.Contract.Stages[len(r.Stages)]
	started := &ev.StageStarted{StageKey: stage.Key}
	if stage.Kind == Review {
		started.ProcessId = aggregate.Start{RunID: r.ID, StageKey: stage.Key}.ProcessID(stage.ProtocolID)
	}
	return started
}

// after returns the event that ends a stage, followed by the one that its result leads to.
func (r *Run) after(ended proto.Message, result ev.StageResult) []*ev.Event {
	switch result {
	case Pass:
		return events.Wrap(ended, r.next())
	case Fail:
		return events.Wrap(ended, &ev.RunEnded{Status: Refuted})
	default:
		return events.Wrap(ended, &ev.RunEnded{Status: Undetermined})
	}
}

// Report ends the program or external stage that the run is waiting on.
func (r *Run) Report(given *ev.StageReported) ([]*ev.Event, error) {
	index := slices.IndexFunc(r.Contract.Stages, func(stage Stage) bool { return stage.Key == given.StageKey })
	if index < 0 {
		return nil, refusal.Unknown("stage", given.StageKey)
	}
	var problems refusal.Problems
	reported := proto.CloneOf(given)
	aggregate.Canonicalize(&problems, "/evidence", &reported.EvidenceJson)
	switch {
	case index < len(r.Stages) && proto.Equal(reported, r.Stages[index].Reported):
		return nil, nil
	case r.Contract.Stages[index].Kind == Review:
		return nil, refusal.InvalidRequest.New("%s is a review stage, which its process decides", given.StageKey)
	case index < len(r.Stages) && r.Stages[index].Reported != nil:
		return nil, refusal.AlreadyCompleted.New("stage %s has been reported, and a recorded report cannot be changed", given.StageKey)
	case r.Status != Running:
		return nil, errFinished()
	case index != len(r.Stages)-1:
		return nil, refusal.StageNotOpen.New("the run is parked on stage %s, so %s cannot be reported yet", r.Current().Key, given.StageKey)
	}
	if !slices.Contains([]ev.StageResult{Pass, Fail, Unclear}, reported.Result) {
		problems.Add("required", "/result", "must be %s, %s or %s", Pass, Fail, Unclear)
	}
	aggregate.CheckArtifacts(&problems, "/artifacts", reported.Artifacts)
	if len(problems) == 0 {
		problems = r.checkFits(r.Started.Subject, append(slices.Clone(r.Stages[:index]), &Progress{Stage: r.Current().Stage, Reported: reported}))
	}
	if err := problems.Refuse(refusal.InvalidRequest, "the report was not recorded; it joins the subject, and counts toward the subject's limits"); err != nil {
		return nil, err
	}
	return r.after(reported, reported.Result), nil
}

// Reviewed returns how a stage's process ended, as a run records it.
func Reviewed(process *aggregate.Process, head events.Head) *ev.StageReviewed {
	return &ev.StageReviewed{StageKey: process.Started.StageKey, Status: process.Progress.Status, Outcome: process.Progress.Outcome, HeadHash: head.Hex()}
}

// Resume moves the run on from a review stage whose process has ended. It gives no events unless
// the run is waiting on that stage.
func (r *Run) Resume(reviewed *ev.StageReviewed) []*ev.Event {
	if r.Status != Running || r.Current().Kind != Review || r.Current().Key != reviewed.StageKey || reviewed.Status == aggregate.Running {
		return nil
	}
	return r.after(reviewed, resultOf(reviewed))
}

// Cancel ends the run without a verdict.
func (r *Run) Cancel(reason string) ([]*ev.Event, error) {
	if r.Status == Cancelled && r.Reason == reason {
		return nil, nil
	}
	if r.Status != Running {
		return nil, errFinished()
	}
	var problems refusal.Problems
	problems.RequiredText("/reason", reason, aggregate.MaxReasonLength)
	if err := problems.Refuse(refusal.InvalidRequest, "the run was not cancelled"); err != nil {
		return nil, err
	}
	return events.Wrap(&ev.RunEnded{Status: Cancelled, Reason: reason}), nil
}

// errFinished does not say how the run ended, which may be closed to the caller.
func errFinished() error {
	return refusal.RunFinished.New("the run has already ended")
}
