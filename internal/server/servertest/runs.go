package servertest

import (
	"fmt"
	"testing"

	"google.golang.org/protobuf/types/known/structpb"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate/run"
)

// Verification is an engine with a published contract, whose first stage is a
// program stage named "tests".
type Verification struct {
	*Engine
	ContractID string
}

// StartVerification starts an engine and publishes a contract. After "tests", the
// contract has a review stage for each protocol, named "review0", "review1" and so on.
func StartVerification(tb testing.TB, protocols ...string) Verification {
	tb.Helper()
	e := Start(tb)
	source := "title: Checked twice\nstages:\n  - {key: tests, kind: program, title: Unit tests}\n"
	for i, protocol := range protocols {
		source += fmt.Sprintf("  - {key: review%d, kind: review, review_protocol_id: %s}\n", i, e.Publish(protocol))
	}
	return Verification{Engine: e, ContractID: Must(e.Admin.PublishContract(tb.Context(), &v1.PublishContractRequest{Source: source}))(tb).Contract.Id}
}

// BeginRun starts a run of the contract as the admin, and returns its id.
func (v Verification) BeginRun(subjectID string) string {
	v.tb.Helper()
	return Must(v.Admin.StartRun(v.tb.Context(), &v1.StartRunRequest{ContractId: v.ContractID, Subject: &v1.Subject{Id: subjectID, Title: "S", NoSubmitter: true}}))(v.tb).Run.Id
}

// ReportTests reports the result of the stage "tests", with the evidence
// "ALL GREEN" and the file output.txt.
func (v Verification) ReportTests(id string, result ev.StageResult) *v1.Run {
	v.tb.Helper()
	return Must(v.Admin.ReportStage(v.tb.Context(), &v1.ReportStageRequest{
		RunId: id, StageKey: "tests", Result: result, Evidence: structpb.NewStringValue("ALL GREEN"),
		Artifacts: []*ev.Artifact{v.Upload("output.txt", "text/plain", []byte("ok"))},
	}))(v.tb).Run
}

func (v Verification) await(id, what string, reached func(*v1.Run) bool) (current *v1.Run) {
	v.tb.Helper()
	Await(v.tb, what, func() bool {
		current = Must(v.Admin.GetRun(v.tb.Context(), &v1.GetRunRequest{RunId: id}))(v.tb).Run
		return reached(current)
	})
	return current
}

// AwaitEnd waits until a run has ended, and returns it.
func (v Verification) AwaitEnd(id string) *v1.Run {
	v.tb.Helper()
	return v.await(id, "the run ends", func(r *v1.Run) bool { return r.Status != run.Running })
}

// AwaitStageProcess waits until the process of a stage has started, and returns its id.
func (v Verification) AwaitStageProcess(id string, stage int) string {
	v.tb.Helper()
	return v.await(id, "the stage's process starts", func(r *v1.Run) bool {
		_, err := v.Admin.GetProcess(v.tb.Context(), &v1.GetProcessRequest{ProcessId: r.Stages[stage].ProcessId})
		return err == nil
	}).Stages[stage].ProcessId
}
