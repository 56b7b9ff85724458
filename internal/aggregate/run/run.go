package run

import (
	"encoding/json"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/events"
)

// Short names for the statuses and results.
const (
	Running      = ev.RunStatus_RUN_STATUS_RUNNING
	Verified     = ev.RunStatus_RUN_STATUS_VERIFIED
	Refuted      = ev.RunStatus_RUN_STATUS_REFUTED
	Undetermined = ev.RunStatus_RUN_STATUS_UNDETERMINED
	Cancelled    = ev.RunStatus_RUN_STATUS_CANCELLED

	Pass    = ev.StageResult_STAGE_RESULT_PASS
	Fail    = ev.StageResult_STAGE_RESULT_FAIL
	Unclear = ev.StageResult_STAGE_RESULT_UNDETERMINED
)

// Run is the state of one run. Its fields are for reading; only Apply changes them.
type Run struct {
	ID, ContractID string
	Contract       *Contract
	// Started is nil before the start.
	Started   *ev.RunStarted
	StartedBy string
	// Stages are the contract's stages that have started. The last one is the current stage.
	Stages  []*Progress
	Status  ev.RunStatus
	Reason  string
	Updated *timestamppb.Timestamp
}

// Progress is a stage that has started.
type Progress struct {
	Stage
	// ProcessID is set for a review stage.
	ProcessID string
	// One of these is set once the stage has ended.
	Reported *ev.StageReported
	Reviewed *ev.StageReviewed

	startedAt, endedAt *timestamppb.Timestamp
}

// Result is unspecified until the stage has ended.
func (p *Progress) Result() ev.StageResult {
	if p.Reviewed != nil {
		return resultOf(p.Reviewed)
	}
	return p.Reported.GetResult()
}

// resultOf counts a process that was cancelled or inconclusive as undetermined.
func resultOf(reviewed *ev.StageReviewed) ev.StageResult {
	switch reviewed.Outcome {
	case ev.Outcome_OUTCOME_ACCEPT:
		return Pass
	case ev.Outcome_OUTCOME_REJECT:
		return Fail
	default:
		return Unclear
	}
}

// IDOf derives a run's id, so that a repeated start finds the run that the first one created.
func IDOf(contractID, idempotencyKey, subjectID string) string {
	if idempotencyKey != "" {
		return events.RunID.Derive("key", idempotencyKey)
	}
	return events.RunID.Derive("subject", contractID, subjectID)
}

// New returns a run that has not started.
func New(id, contractID string, contract *Contract) *Run {
	return &Run{ID: id, ContractID: contractID, Contract: contract}
}

// Current returns the stage that a started run is waiting on, or at which it ended.
func (r *Run) Current() *Progress { return r.Stages[len(r.Stages)-1] }

// Clock returns now, unless that would run the run's time backwards.
func (r *Run) Clock(now time.Time) time.Time {
	if r.Updated != nil && now.Before(r.Updated.AsTime()) {
		return r.Updated.AsTime()
	}
	return now
}

// Apply updates the state with a commit. It fails only on a commit that the run's commands could not have made.
func (r *Run) Apply(commit *ev.Commit) error {
	if r.Started == nil {
		r.StartedBy = commit.Actor.GetUserId()
	}
	for _, event := range commit.Events {
		if !r.apply(event, commit.Time) {
			return events.Misplaced(commit, event)
		}
	}
	r.Updated = commit.Time
	if len(r.Stages) == 0 {
		return events.Misplaced(commit, commit.Events[0])
	}
	return nil
}

func (r *Run) apply(event *ev.Event, at *timestamppb.Timestamp) (fits bool) {
	if started := event.GetRunStarted(); started != nil && r.Started == nil && started.ContractHash == r.Contract.Hash {
		r.Started, r.Status = started, Running
		return true
	}
	if next := len(r.Stages); r.Status == Running && next < len(r.Contract.Stages) && event.GetStageStarted() != nil {
		r.Stages = append(r.Stages, &Progress{Stage: r.Contract.Stages[next], ProcessID: event.GetStageStarted().ProcessId, startedAt: at})
		return true
	}
	if r.Status != Running || len(r.Stages) == 0 {
		return false
	}
	switch events.OfRun(event) {
	case events.StageReported:
		r.Current().Reported, r.Current().endedAt = event.GetStageReported(), at
		return true
	case events.StageReviewed:
		r.Current().Reviewed, r.Current().endedAt = event.GetStageReviewed(), at
		return true
	case events.RunEnded:
		r.Status, r.Reason = event.GetRunEnded().Status, event.GetRunEnded().Reason
		return true
	case events.RunStarted, events.StageStarted: // they did not fit above
	}
	return false
}

// evidence is one earlier stage, as a later reviewer sees it.
type evidence struct {
	Stage    string          `json:"stage"`
	Kind     string          `json:"kind"`
	Title    string          `json:"title,omitempty"`
	Result   string          `json:"result"`
	Evidence json.RawMessage `json:"evidence,omitempty"`
}

// subjectAfter returns the subject with the evidence of stages that passed.
func subjectAfter(subject *ev.Subject, passed []*Progress) *ev.Subject {
	subject = proto.CloneOf(subject)
	var list []evidence
	for _, stage := range passed {
		list = append(list, evidence{stage.Key, stage.Kind, stage.Title, events.Word(Pass), json.RawMessage(stage.Reported.GetEvidenceJson())})
		for _, artifact := range stage.Reported.GetArtifacts() {
			artifact = proto.CloneOf(artifact)
			artifact.Key, artifact.StageEvidence = stage.Key+"/"+artifact.Key, true
			subject.Artifacts = append(subject.Artifacts, artifact)
		}
	}
	if len(list) > 0 {
		text, _ := json.Marshal(list) // the evidence is JSON that was checked
		subject.StageEvidenceJson = string(text)
	}
	return subject
}

// StageStart returns the command that starts the process of a review stage that
// has started. The caller adds the skills, and what the directory says.
func (r *Run) StageStart(stage *Progress) aggregate.Start {
	return aggregate.Start{Subject: subjectAfter(r.Started.Subject, r.Stages[:slices.Index(r.Stages, stage)]), RunID: r.ID, StageKey: stage.Key}
}

// Show returns the whole run as the API shows it.
func (r *Run) Show() *v1.Run {
	shown := &v1.Run{
		Id: r.ID, Status: r.Status, Reason: r.Reason, ContractId: r.ContractID, ContractHash: r.Contract.Hash,
		Subject: aggregate.Summary(r.Started.Subject), StageKey: r.Current().Key, StartedAt: r.Stages[0].startedAt,
	}
	if r.Status != Running {
		shown.EndedAt = r.Updated
	}
	for i, planned := range r.Contract.Stages {
		stage := &v1.Stage{Key: planned.Key, Kind: planned.Kind, Title: planned.Title}
		if i < len(r.Stages) {
			progress := r.Stages[i]
			stage.Result, stage.ProcessId, stage.StartedAt, stage.EndedAt = progress.Result(), progress.ProcessID, progress.startedAt, progress.endedAt
			stage.Evidence, stage.Artifacts = aggregate.ValueOf(progress.Reported.GetEvidenceJson()), progress.Reported.GetArtifacts()
		}
		shown.Stages = append(shown.Stages, stage)
	}
	return shown
}

// Artifacts lists the files of the subject and of every report.
func (r *Run) Artifacts() []*ev.Artifact {
	list := slices.Clone(r.Started.Subject.Artifacts)
	for _, stage := range r.Stages {
		list = append(list, stage.Reported.GetArtifacts()...)
	}
	return list
}

// ReviewStages returns the protocol of each review stage of a contract, by the
// id that the stage's process has or will have in a run.
func (c *Contract) ReviewStages(runID string) map[string]string {
	protocolIDs := map[string]string{}
	for _, stage := range c.Stages {
		if stage.Kind == Review {
			protocolIDs[aggregate.Start{RunID: runID, StageKey: stage.Key}.ProcessID(stage.ProtocolID)] = stage.ProtocolID
		}
	}
	return protocolIDs
}
