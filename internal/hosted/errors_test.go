package hosted_test

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect/v2"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/server"
	. "github.com/assize/assize/internal/server/servertest"
)

func TestAProviderThatAlwaysRefusesIsCalledAtMostOnceForEachSeatAndConfiguration(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ seats, configurations, inFlight int }{{1, 1, 1}, {3, 4, 1}, {25, 20, 8}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			t.Parallel()
			b := newBench(t, key, func(options *server.Options) { options.Hosted.MaxCalls = c.inFlight })
			var allowed []string
			for i := range c.configurations {
				allowed = append(allowed, fmt.Sprintf("model: m%d, config: {max_tokens: %d}", i/2, 1000+i))
			}
			id := b.beginUnder(judges(c.seats, allowed...), &v1.Subject{Id: "paper"}, slices.Repeat([]http.HandlerFunc{ModelRefuses("bio")}, cap(b.script))...)
			process := b.finished(id)
			b.Stop() // which waits for the calls in flight
			b.Restart()

			tried := map[string]bool{}
			for _, assignment := range process.Assignments {
				pair := fmt.Sprint(assignment.Seat, " ", assignment.Hosted.MaxTokens)
				if tried[pair] || (assignment.Status != aggregate.Closed && assignment.Failure.GetRefusalCategory() != "bio") {
					t.Errorf("got %v", assignment)
				}
				tried[pair] = true
			}
			requests, _ := b.seen()
			if len(requests) > len(tried) || len(requests) < c.configurations || (c.inFlight == 1 && len(requests) != c.configurations) || process.Reason != aggregate.ProviderUnavailable {
				t.Errorf("%d calls for %d seats and configurations, ending in %q", len(requests), len(tried), process.Reason)
			}
			t.Log(len(requests), "calls")
			b.AuditClean()
		})
	}
}

func TestAConfigurationStaysRetiredAcrossARestartUntilARetry(t *testing.T) {
	t.Parallel()
	b := newBench(t, key)
	source := judges(2, "model: a, config: {}", "model: b, config: {}", "model: c, config: {}")
	id := b.beginUnder(source, &v1.Subject{Id: "paper"}, ModelRefuses("cyber"), ModelSays(passes, "end_turn"), ModelRefuses("cyber"))
	b.ended(id, 3)
	b.Stop()
	b.Restart()
	b.script <- ModelRefuses("")
	process := b.finished(id)
	var called []string
	requests, _ := b.seen()
	for _, sent := range requests {
		called = append(called, sent.Model)
	}
	if got := strings.Join(called, " "); got != "a b b c" || process.Reason != aggregate.ProviderUnavailable {
		t.Fatalf("called %s, and got %v", got, process)
	}

	b.script <- ModelSays(passes, "end_turn")
	retried := Must(b.Admin.RetryProcess(t.Context(), &v1.RetryProcessRequest{ProcessId: id}))(t).Started.Process.Id
	if process = b.finished(retried); statuses(process) != "completed, completed" || process.Assignments[0].CarriedFromProcessId != id {
		t.Errorf("the retry gave %v", process)
	}
	b.ExportVerified(retried)
	b.AuditClean()
}

func TestErrorsAreClassifiedByCodeAndByFactsNotByWording(t *testing.T) {
	t.Parallel()
	const (
		misleading = "model: max_tokens: effort image PDF too long"
		rejected   = "invalid sendable_materials"
	)
	bad, missing := refuses(400, "invalid_request_error", misleading), refuses(404, "not_found_error", "Not Found")
	b := newBench(t, key)
	for i, c := range []struct {
		name  string
		reply http.HandlerFunc
		// info is what the provider says of the model, if anything.
		info, config, want string
		free               map[string]http.HandlerFunc
	}{
		{name: "a code for the materials", reply: refusesWithCode(400, "invalid_request_error", "image_dimensions_too_large", "No."), want: rejected},
		{name: "a request too large", reply: refuses(413, "request_too_large", "No."), want: rejected},
		{name: "a code for the account", reply: refusesWithCode(400, "invalid_request_error", "organization_on_hold", misleading), want: "lapsed"},
		{name: "no facts", reply: bad, want: "lapsed"},
		{name: "facts that say nothing", reply: bad, info: "{}", want: "lapsed"},
		{name: "an effort that the author set", reply: bad, info: takesNoEffort, config: "effort: high", want: "declined"},
		{name: "an effort too high", reply: bad, info: `{"capabilities":{"effort":{"supported":true,"max":{"supported":false}}}}`, config: "effort: max", want: "declined"},
		{name: "max_tokens too high", reply: bad, info: `{"max_tokens":15999}`, want: "declined"},
		{name: "a model no longer served", reply: bad, info: `{"lifecycle":"retired"}`, want: "declined"},
		{name: "a prompt that fits", reply: bad, info: `{"max_tokens":16000,"max_input_tokens":10}`, want: "lapsed",
			free: map[string]http.HandlerFunc{"/v1/messages/count_tokens": countsUnless("an account without credit")}},
		{name: "a prompt too long", reply: bad, info: `{"max_input_tokens":9}`, want: rejected},
		{name: "a mistyped address", reply: missing, want: "lapsed"},
		{name: "a missing model", reply: missing, want: "declined", free: map[string]http.HandlerFunc{"/v1/models": sends(200, `{"data":[{"id":"other"}]}`)}},
		{name: "an objection to the reply", want: "invalid complete_reply", reply: func(w http.ResponseWriter, r *http.Request) {
			ModelSays("{", "")(w, r)
			_, _ = io.WriteString(w, "event: error\ndata: "+`{"type":"error","error":{"type":"invalid_request_error","message":"Blocked."}}`+"\n\n")
		}},
	} {
		model := fmt.Sprint("judge-", i)
		if c.info != "" {
			b.free.Handle("/v1/models/"+model, sends(200, c.info))
		}
		for path, handler := range c.free { // these stay for the later cases
			b.free.Handle(path, handler)
		}
		id := b.beginUnder(judges(1, "model: "+model+", config: {"+c.config+"}"), &v1.Subject{Id: model}, c.reply, ModelSays(passes, "end_turn"))
		process := b.finished(id)
		if got, _, _ := strings.Cut(statuses(process), ","); got != c.want {
			t.Errorf("%s gave %v", c.name, process.Assignments)
		}
		for len(b.script) > 0 {
			<-b.script
		}
	}
	b.AuditClean()
}

func TestAnAccountThatCanCountNothingIsAnOutage(t *testing.T) {
	t.Parallel()
	b, bad := newBench(t, key), refuses(400, "invalid_request_error", "No credit.")
	b.free.Handle("/v1/models/first", sends(200, "{}"))
	b.free.Handle("/v1/messages/count_tokens", bad)
	if failed := b.ended(b.begin(&v1.Subject{Id: "paper"}, bad), 1).Assignments[0]; failed.Status != aggregate.Lapsed {
		t.Errorf("got %v", failed)
	}
}

func TestAModelThatTakesNoEffortIsSentNone(t *testing.T) {
	t.Parallel()
	b, done := newBench(t, key), ModelSays(passes, "end_turn")
	b.free.Handle("/v1/models/newer", sends(200, takesNoEffort))
	known := b.finished(b.beginUnder(judges(1, "model: claude-haiku-4-5, config: {}"), &v1.Subject{Id: "known"}, done))
	learnt := b.finished(b.beginUnder(judges(2, "model: newer, config: {}"), &v1.Subject{Id: "learnt"}, refuses(400, "invalid_request_error", "No."), done, done))
	if got := statuses(known) + "; " + statuses(learnt); got != "completed; lapsed, completed, completed" {
		t.Fatalf("got %s", got)
	}
	requests, _ := b.seen()
	for i, assignment := range slices.Concat(known.Assignments, learnt.Assignments) {
		if sent := strings.Contains(requests[i].body, "output_config"); sent != (i == 1) || assignment.Hosted.Effort != requests[i].OutputConfig.Effort {
			t.Errorf("call %d had the effort %q, and %v was recorded", i, requests[i].OutputConfig.Effort, assignment.Hosted)
		}
	}
	b.AuditClean()
}

func TestASpendLimitPausesEveryCall(t *testing.T) {
	t.Parallel()
	b, done := newBench(t, key), ModelSays(passes, "end_turn")
	for i, limit := range []http.HandlerFunc{
		refusesWithCode(429, "rate_limit_error", "enforced_spend_limit_reached", "No."), refusesWithCode(429, "rate_limit_error", "contract_spend_limit_reached", "No."),
		refusesWithCode(402, "invalid_request_error", "linked_organization_spend_limit_reached", "No."), refuses(402, "billing_error", "No."),
	} {
		id := b.begin(&v1.Subject{Id: fmt.Sprint(i)}, limit, done, done)
		b.ended(id, 1)
		Await(t, "the calls go on", func() bool { b.Clock.Advance(15 * time.Second); return len(b.Process(id).Assignments) > 1 })
		process := b.finished(id)
		// The other seat had no back-off of its own.
		if waited := process.Assignments[1].ClaimedAt.AsTime().Sub(process.Assignments[0].ClaimedAt.AsTime()); waited < 15*time.Minute || process.Status != aggregate.Completed {
			t.Errorf("limit %d paused for %v: %v", i, waited, process)
		}
	}
	if _, log := b.seen(); !strings.Contains(log, "enforced_spend_limit_reached") || !strings.Contains(log, "pause for 15 minutes") {
		t.Errorf("the log is %s", log)
	}
}

// The counters belong to the program, so this test does not run in parallel with others.
func TestOnlyAnAnswerCountsAsOK(t *testing.T) {
	b := newBench(t, key)
	counts := func() map[string]int {
		found := map[string]int{}
		for _, line := range regexp.MustCompile(`assize_hosted_calls_total\{cause="(\w*)",result="(\w+)"} (\d+)`).FindAllStringSubmatch(ScrapeMetrics(t, b.URL(), b.Options.DataDir), -1) {
			found[line[2]+" "+cmp.Or(line[1], "-")] = Must(strconv.Atoi(line[3]))(t)
		}
		return found
	}
	before := counts()
	b.finished(b.beginUnder(judges(1, "model: a, config: {}", "model: b, config: {}"), &v1.Subject{Id: "paper"},
		ModelSays("{}", "end_turn"), ModelRefuses("bio"), ModelSays("{", "max_tokens"), refuses(529, "overloaded_error", "Busy."), ModelSays(passes, "end_turn")))
	Await(t, "the answer is counted", func() bool { return counts()["ok -"] > before["ok -"] })
	after := counts()
	for _, series := range []string{"ok -", "failed rubric", "failed no_refusal", "failed complete_reply", "failed outage"} {
		if after[series] != before[series]+1 {
			t.Errorf("%s went from %d to %d", series, before[series], after[series])
		}
	}
}

func TestARunChecksItsSubjectAndEndsOnEvidenceThatCannotBeSent(t *testing.T) {
	t.Parallel()
	b, ctx := newBench(t, key), t.Context()
	protocolID := b.Publish(strings.Replace(judges(1, "model: a, config: {}"), "stage_evidence: false", "stage_evidence: true", 1))
	source := "{title: Two, stages: [{key: tests, kind: program}, {key: read, kind: review, review_protocol_id: " + protocolID + "}]}"
	contractID := Must(b.Admin.PublishContract(ctx, &v1.PublishContractRequest{Source: source}))(t).Contract.Id
	archive := []*ev.Artifact{b.Upload("logs.zip", "application/zip", []byte("PK"))}
	subject := &v1.Subject{Id: "paper", Title: "T", NoSubmitter: true, Artifacts: archive}
	Refused(b.Admin.StartRun(ctx, &v1.StartRunRequest{ContractId: contractID, Subject: subject}))(t, connect.CodeInvalidArgument, "invalid_subject", "logs.zip")

	subject.Artifacts = []*ev.Artifact{b.Upload("notes.txt", "text/plain", []byte("caf\xe9"))}
	Refused(b.Admin.StartRun(ctx, &v1.StartRunRequest{ContractId: contractID, Subject: subject}))(t, connect.CodeInvalidArgument, "invalid_subject", "notes.txt")

	subject.Artifacts = nil
	id := Must(b.Admin.StartRun(ctx, &v1.StartRunRequest{ContractId: contractID, Subject: subject}))(t).Run.Id
	reported := Must(b.Admin.ReportStage(ctx, &v1.ReportStageRequest{RunId: id, StageKey: "tests", Result: ev.StageResult_STAGE_RESULT_PASS, Artifacts: archive}))(t)
	process := b.finished(reported.Run.Stages[1].ProcessId)
	if requests, _ := b.seen(); len(requests) != 0 || statuses(process) != "invalid sendable_materials" {
		t.Errorf("after %d calls, got %v", len(requests), process)
	}
	b.AuditClean()
}
