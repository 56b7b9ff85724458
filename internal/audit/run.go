package audit

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/run"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/quote"
)

// NewRunRecord returns the unsigned record of a run, without its processes.
func NewRunRecord(r *run.Run, commits []*v1.RecordCommit) (*v1.Record, error) {
	contract, err := recordDocument(r.ContractID, r.Contract.Hash, r.Contract.JSON)
	return &v1.Record{Format: RecordFormat, RunId: r.ID, RunStatus: r.Status, Contract: contract, Commits: commits, Head: headOf(commits)}, err
}

// redecideRun is Redecide for a run. reviewed returns how a process ended, or nil if it has not ended.
func redecideRun(r *run.Run, commit *ev.Commit, reviewed func(processID string) *ev.StageReviewed) error {
	expected, err := decideRunAgain(r, commit, reviewed)
	if err == nil {
		err = compare(expected, commit.Events)
	}
	if err == nil {
		err = r.Apply(commit)
	}
	if err != nil {
		return &Difference{commit.Aggregate, commit.Version, err}
	}
	return nil
}

func decideRunAgain(r *run.Run, commit *ev.Commit, reviewed func(string) *ev.StageReviewed) ([]*ev.Event, error) {
	first, at := commit.Events[0], commit.Time.AsTime()
	switch started := first.GetRunStarted(); {
	case !r.Clock(at).Equal(at):
		return nil, errors.New("its time is before that of the commit that it follows")
	case started != nil && r.ID != run.IDOf(r.ContractID, started.IdempotencyKey, started.Subject.GetId()):
		return nil, errors.New("its key and subject belong to another run")
	case started == nil && r.Started == nil:
		return nil, errors.New("the run has not started")
	}
	switch events.OfRun(first) {
	case events.RunStarted:
		started := first.GetRunStarted()
		return r.Start(started.IdempotencyKey, started.Subject, started.DirectoryVersion)
	case events.StageReported:
		return r.Report(first.GetStageReported())
	case events.StageReviewed:
		ended := reviewed(r.Current().ProcessID)
		if ended == nil {
			return nil, errors.New("the process of its stage is missing, or has not ended")
		}
		return r.Resume(ended), nil
	case events.RunEnded:
		return r.Cancel(first.GetRunEnded().Reason)
	case events.StageStarted: // it only follows another event
	}
	return nil, nil
}

// checkStage checks that a process is the one that its run's stage calls for.
func checkStage(r *run.Run, process *aggregate.Process) error {
	at := slices.IndexFunc(r.Stages, func(stage *run.Progress) bool { return stage.ProcessID == process.Progress.Id })
	if at < 0 {
		return fmt.Errorf("%s is the process of no stage of %s", process.Progress.Id, r.ID)
	}
	stage := r.Stages[at]
	subject, _ := aggregate.CheckStart("", r.StageStart(stage).Subject)
	switch {
	case process.Plan.ID != stage.ProtocolID || process.Plan.Hash != stage.ProtocolHash:
		return fmt.Errorf("%s does not run the protocol that stage %s pins", process.Progress.Id, stage.Key)
	case !proto.Equal(subject, process.Started.Subject):
		return fmt.Errorf("%s was not given the run's subject and evidence", process.Progress.Id)
	}
	return nil
}

func (v *Verified) run(record *v1.Record) error {
	text, err := protojson.Marshal(record.Contract.GetDocument())
	if err != nil {
		return err
	}
	contract, err := run.LoadContract(text)
	if err != nil || contract.Hash != record.Contract.ContentHash {
		return errors.New("the contract was changed: it does not have its hash")
	}
	endings := map[string]*ev.StageReviewed{}
	for _, nested := range record.Processes {
		process, head, err := v.process(nested)
		if err != nil {
			return err
		}
		if endings[nested.ProcessId] != nil {
			return fmt.Errorf("the record holds %s twice", nested.ProcessId)
		}
		endings[nested.ProcessId] = run.Reviewed(process, head)
	}
	v.Run = run.New(record.RunId, record.Contract.Id, contract)
	if _, err := v.chain(record, func(commit *ev.Commit) error {
		return redecideRun(v.Run, commit, func(id string) *ev.StageReviewed { return endings[id] })
	}); err != nil {
		return err
	}
	for _, process := range v.Processes {
		if err := checkStage(v.Run, process); err != nil {
			return err
		}
	}
	if record.RunStatus != v.Run.Status || record.ProcessId != "" || record.Status != 0 || record.Outcome != 0 || record.Protocol != nil {
		return fmt.Errorf("the record's summary is not what its commits give, a run that is %s", events.Word(v.Run.Status))
	}
	return nil
}

// RunStory returns one step for each event of a run's commits.
func RunStory(r *run.Run, commits []*v1.RecordCommit) (steps []*v1.ReplayStep) {
	for _, listed := range commits {
		for _, event := range listed.Readable.Events {
			steps = append(steps, &v1.ReplayStep{
				Event: uint32(len(steps) + 1), Commit: listed.Readable.Version, Time: listed.Readable.Time, Kind: events.Kind(event), Text: tellRun(r, event),
			})
		}
	}
	return steps
}

func tellRun(r *run.Run, event *ev.Event) string {
	switch events.OfRun(event) {
	case events.RunStarted:
		return quote.Sprintf("Verification of %q started under %q", event.GetRunStarted().Subject.Title, r.Contract.Title)
	case events.StageStarted:
		if id := event.GetStageStarted().ProcessId; id != "" {
			return fmt.Sprintf("%s waits for the process %s", event.GetStageStarted().StageKey, id)
		}
		return event.GetStageStarted().StageKey + " waits for the platform's report"
	case events.StageReported:
		return fmt.Sprintf("%s was reported: %s", event.GetStageReported().StageKey, events.Word(event.GetStageReported().Result))
	case events.StageReviewed:
		return fmt.Sprintf("The process of %s ended: %s", event.GetStageReviewed().StageKey, cmp.Or(events.Word(event.GetStageReviewed().Outcome), "cancelled"))
	case events.RunEnded:
		return "The run is " + events.Word(event.GetRunEnded().Status) + because(event.GetRunEnded().Reason)
	}
	return events.Kind(event)
}

// parent returns the run that a process is a stage of, or nil.
func (l *Log) parent(process *aggregate.Process) *state {
	if process.Progress.RunId == "" {
		return nil
	}
	if parent := l.state(events.Runs.Aggregate(process.Progress.RunId)); parent.run != nil {
		return parent
	}
	return nil
}

func (l *Log) stage(process *aggregate.Process) error {
	parent := l.parent(process)
	if parent == nil {
		return errors.New("it is the process of a run that is not parked on it")
	}
	return checkStage(parent.run, process)
}

func (l *Log) run(s *state, id string, commit *ev.Commit) error {
	started := commit.Events[0].GetRunStarted()
	if s.run == nil {
		contract := l.document(started.GetContractId()).contract
		if _, err := l.catalog.Contracts().Get(started.GetContractId()); err != nil || contract == nil {
			s.broken = true
			return errors.New("it does not start a published contract")
		}
		s.run = run.New(id, started.ContractId, contract)
	}
	if err := redecideRun(s.run, commit, func(string) *ev.StageReviewed { return s.reviewed }); err != nil {
		s.broken = true
		return err
	}
	if started != nil {
		if err := l.parties(started.Subject, started.DirectoryVersion, commit); err != nil {
			return err
		}
	}
	return l.past.checkAuthority(commit, access.RunAuthority)
}
