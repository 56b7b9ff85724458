package mcp_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	. "github.com/assize/assize/internal/server/servertest"
)

// panel is a protocol whose last reviewer reads the reports of all the others.
func panel(others int, instructions, description string) string {
	return fmt.Sprintf(`{"version":"tfp.review/v0.1","purpose":"acceptance","title":"Panel","subject_kind":"submission",
	"output":"decision","policy":{"assignment_timeout_hours":72},"nodes":[
	{"id":"check","type":"review","reviewers":{"kind":"human","count":%d,"independent":false,"eligibility":{"rule":"any_participant"}},
	 "visibility":{"prior_nodes":[],"stage_evidence":true,"hidden":[]},
	 "rubric":{"instructions_md":%s,"rationale":"optional","citations":{"min_items":0},"confidence":"optional",
	  "response_schema":{"type":"object","description":%s,"required":["verdict"],"additionalProperties":false,
	   "properties":{"verdict":{"enum":["pass","fail"]},"why":{"type":"string"}}}}},
	{"id":"decision","type":"reduce","inputs":["check"],"op":"k_of_n","config":{"field":"verdict",
	 "accept":{"predicate":{"op":"eq","value":"pass"},"k":%[1]d},"reject":{"predicate":{"op":"eq","value":"fail"},"k":%[1]d}}}]}`,
		others+1, quoted(instructions), quoted(description))
}

func quoted(text string) string {
	escaped, _ := json.Marshal(text)
	return string(escaped)
}

type omissions struct{ Unread []struct{ Path, URI string } }

// whole calls a tool, puts each part that was left out in its place, and returns the paths of those.
func (a agent) whole(into proto.Message, tool, arguments string) (paths []string) {
	a.t.Helper()
	text := a.call(tool, "%s", arguments)
	unread := parse[omissions](a.t, text).Unread
	if strings.HasPrefix(text, `{"action_required":"This result is incomplete`) != (len(unread) > 0) {
		a.t.Errorf("a result with %d parts starts %.200s", len(unread), text)
	}
	for _, part := range unread {
		pages, format := a.readAll(part.URI)
		value := strings.Join(pages, "")
		if format == "text" {
			value = quoted(value)
		}
		text, paths = strings.Replace(text, fmt.Sprintf(`{"unread":%q}`, part.URI), value, 1), append(paths, part.Path)
	}
	if err := (protojson.UnmarshalOptions{DiscardUnknown: true}).Unmarshal([]byte(text), into); err != nil {
		a.t.Fatal(err)
	}
	return paths
}

// readsAsTheAPI checks that claim_review and my_reviews, with their parts, are what the API gives.
func (a agent) readsAsTheAPI(processID string) (ids string, paths []string) {
	a.t.Helper()
	got := new(v1.ClaimReviewResponse)
	paths = a.whole(got, "claim_review", fmt.Sprintf(`{"process_id":%q,"node_id":"check"}`, processID))
	if want := a.resumesAsTheAPI(got.Assignment); !proto.Equal(got.Bundle, want.Bundle) {
		a.t.Errorf("claim_review with %v differs from the API", paths)
	}
	return fmt.Sprintf(`"process_id":%q,"assignment_id":%q`, processID, got.Assignment.Id), paths
}

func (a agent) resumesAsTheAPI(assignment *v1.Assignment) *v1.GetAssignmentResponse {
	a.t.Helper()
	request, got := &v1.GetAssignmentRequest{ProcessId: assignment.ProcessId, AssignmentId: assignment.Id}, new(v1.GetAssignmentResponse)
	paths := a.whole(got, "my_reviews", protoNames.Format(request))
	want := Must(a.user.GetAssignment(a.t.Context(), request))(a.t)
	if want.Bundle.Rubric.ResponseSchemaJson = ""; !proto.Equal(got, want) {
		a.t.Errorf("my_reviews with %v differs from the API", paths)
	}
	return want
}

var protoNames = protojson.MarshalOptions{UseProtoNames: true}

func lines(name string, size int) string {
	var text strings.Builder
	for i := 0; text.Len() < size; i++ {
		fmt.Fprintf(&text, "Line %d of %s says \"a < b\", and then goes on for as long as lines do.\n", i, name)
	}
	return text.String()[:size]
}

func TestALongSubjectAndLongReportsAreReadWhole(t *testing.T) {
	t.Parallel()
	e := Start(t)
	id := e.Begin(e.Publish(panel(3, "Judge it.", "")), &v1.Subject{Id: "s", BodyMd: lines("the body", 128<<10)})
	for i, other := range e.Reviewers(3) {
		Must(other.SubmitReview(t.Context(), &v1.SubmitReviewRequest{
			ProcessId: id, AssignmentId: e.Claim(other, id, "check").Assignment.Id, ResponseJson: `{"verdict":"pass"}`, RationaleMd: lines(fmt.Sprint("report ", i), 40<<10),
		}))(t)
	}
	ana := connect(t, e, "ana")
	ids, paths := ana.readsAsTheAPI(id)
	want := []string{"/bundle/subject/body_md", "/bundle/reports/0/rationale_md", "/bundle/reports/1/rationale_md", "/bundle/reports/2/rationale_md"}
	if !slices.Equal(paths, want) {
		t.Errorf("left out %v", paths)
	}

	uri := parse[omissions](t, ana.call("my_reviews", "{%s}", ids)).Unread[0].URI
	read := fmt.Sprintf(`{"uri":%q}`, uri)
	ana.refused("read_material", fmt.Sprintf(`{"uri":%q,"link_only":true}`, uri), "no download link")
	for _, mistyped := range []string{strings.Split(uri, "?")[0], "assize://parts/x?v=1", "assize://parts/seats/-1?v=1&page_size=0"} {
		ana.refused("read_material", fmt.Sprintf(`{"uri":%q}`, mistyped), "invalid_request: ", "copy it whole")
	}
	connect(t, e, "ben").refused("read_material", read, "no_claim: ")
	e.Clock.Advance(48 * time.Hour)
	ana.refused("read_material", read, "not_found: ", "your claim has ended")
}

// prose makes texts that are hard to fit and to cut.
type prose struct{ *rand.Rand }

var alphabets = [][]string{{"word ", "line\n"}, {"x"}, {"é", "語", "😀", "\uFEFF"}, {"<", "&", "\u2028"}, {"\x01", "\"", "\\", "\t", "\r\n"}, {`{"unread":"x"}`, "a"}}

// text has at most the given bytes, and is often near the size at which it stops fitting.
func (p prose) text(most int) string {
	alphabet, size := alphabets[p.IntN(len(alphabets))], p.IntN(min(most, []int{60, 1500, 13_000, most}[p.IntN(4)]))
	text := []byte("t")
	for next := ""; len(text)+len(next) <= size; next = alphabet[p.IntN(len(alphabet))] {
		text = append(text, next...)
	}
	return string(text)
}

func (p prose) answer(assignment *v1.Assignment, most int) *v1.SubmitReviewRequest {
	answer := &v1.SubmitReviewRequest{
		ProcessId: assignment.ProcessId, AssignmentId: assignment.Id, RationaleMd: p.text(most),
		Response:   &structpb.Struct{Fields: map[string]*structpb.Value{"verdict": structpb.NewStringValue("pass"), "why": structpb.NewStringValue(p.text(most / 4))}},
		Assistance: &v1.Assistance{Provider: "p", Model: "m", Config: structpb.NewStringValue(p.text(most / 8))},
	}
	for range p.IntN(20) {
		answer.Citations = append(answer.Citations, &ev.Citation{Uri: "https://example.org/?a&b", Quote: p.text(most / 20)})
	}
	return answer
}

func TestWhateverIsLargeEveryResultFitsAndNothingIsLost(t *testing.T) {
	t.Parallel()
	e := Start(t)
	ana, others, file := connect(t, e, "ana"), e.Reviewers(10), e.Upload("a", "text/plain", []byte("a"))
	for seed := range uint64(8) {
		t.Log("seed", seed)
		p := prose{rand.New(rand.NewPCG(seed, 0))}
		subject := &v1.Subject{
			Id: fmt.Sprint(seed), Title: strings.Repeat("<", 1+p.IntN(500)), BodyMd: p.text(30_000), AttemptNotes: p.text(20_000),
			PriorScores: structpb.NewStringValue(p.text(6000)), StageEvidence: Must(structpb.NewValue([]any{p.text(6000), 1.5}))(t),
		}
		for i := range []int{0, 3, 8, 200}[p.IntN(4)] {
			subject.Fields = append(subject.Fields, &ev.Field{Name: fmt.Sprint(i), Text: p.text(20_000/(i*i+1) + 10)})
		}
		for i := range []int{0, 5, 100}[p.IntN(3)] {
			subject.Artifacts = append(subject.Artifacts, &ev.Artifact{Key: fmt.Sprint(i), MediaType: file.MediaType, Sha256: file.Sha256})
		}
		reports := []int{0, 2, 8, 10}[seed%4]
		id := e.Begin(e.Publish(strings.Replace(panel(reports, p.text(8000), p.text(16_000)), "Panel", fmt.Sprint("Panel ", seed), 1)), subject)
		for _, other := range others[:reports] {
			Must(other.SubmitReview(t.Context(), p.answer(e.Claim(other, id, "check").Assignment, 6000)))(t)
		}
		ana.readsAsTheAPI(id)
		own := e.Claim(ana.user, id, "check").Assignment
		for _, tool := range []string{"save_draft", "submit_review"} {
			ana.call(tool, "%s", protoNames.Format(p.answer(own, 20_000)))
			ana.resumesAsTheAPI(own)
		}
	}
}

func TestAResultFitsWhenEverythingIsLargeAtOnce(t *testing.T) {
	t.Parallel()
	e := Start(t)
	ana, others := connect(t, e, "ana"), e.Reviewers(8)
	// The first two are just too small to leave out.
	for _, text := range []string{strings.Repeat("<", 80), strings.Repeat("語", 115), strings.Repeat("<", 200)} {
		value := structpb.NewStringValue(text)
		subject := &v1.Subject{Id: text, Title: text, BodyMd: text, AttemptNotes: text, PriorScores: value, StageEvidence: value}
		for i := range 8 {
			subject.Fields = append(subject.Fields, &ev.Field{Name: fmt.Sprint(i, text), Text: text})
		}
		id := e.Begin(e.Publish(strings.Replace(panel(8, text, text), "Panel", text, 1)), subject)
		answer := func(who *Client) *v1.SubmitReviewRequest {
			return &v1.SubmitReviewRequest{
				ProcessId: id, AssignmentId: e.Claim(who, id, "check").Assignment.Id, ResponseJson: `{"verdict":"pass","why":"` + text + `"}`, RationaleMd: text,
				Citations: []*ev.Citation{{Uri: "https://example.org", Quote: text}}, Assistance: &v1.Assistance{Provider: "p", Model: "m", Config: value},
			}
		}
		for _, other := range others {
			Must(other.SubmitReview(t.Context(), answer(other)))(t)
		}
		ana.readsAsTheAPI(id)
		ana.resumesAsTheAPI(Must(ana.user.SubmitReview(t.Context(), answer(ana.user)))(t).Assignment)
	}
}

func TestThePagesOfTwoDraftsAreNeverJoined(t *testing.T) {
	t.Parallel()
	e := Start(t)
	begin(e)
	ana := connect(t, e, "ana")
	ids, _ := ana.claim()
	ana.call("save_draft", `{%s,"rationale_md":%q}`, ids, lines("one", 40_000))
	uri := parse[omissions](t, ana.call("my_reviews", "{%s}", ids)).Unread[0].URI
	offset := parse[reading](t, ana.call("read_material", `{"uri":%q}`, uri)).NextOffset
	ana.call("save_draft", `{%s,"rationale_md":%q}`, ids, lines("two", 40_000))
	ana.refused("read_material", fmt.Sprintf(`{"uri":%q,"offset":%d}`, uri, offset), "not_found: ", "has changed")
}

func TestManyLongProblemsAreCutInARefusalAndPagedForADraft(t *testing.T) {
	t.Parallel()
	e := Start(t)
	id, ana := e.Begin(e.Publish(panel(0, "Judge it.", "")), &v1.Subject{Id: "s"}), connect(t, e, "ana")
	own := e.Claim(ana.user, id, "check").Assignment
	response := `{"verdict":"pass"`
	for i := range 150 {
		response += fmt.Sprintf(`,"%d%s":9007199254740993`, i, strings.Repeat("<", 300))
	}
	for _, response := range []string{response + "}", strings.ReplaceAll(response, "9007199254740993", "1") + "}"} {
		arguments := fmt.Sprintf(`{"process_id":%q,"assignment_id":%q,"response":%s,"assistance":{"provider":"p","model":"m","config":{"a":1}}}`, id, own.Id, response)
		ana.refused("submit_review", arguments, "invalid_response: this error is cut short", "/response/0<<<", " more")
		got := new(v1.SaveDraftResponse)
		paths := ana.whole(got, "save_draft", arguments)
		want := Must(ana.user.SaveDraft(t.Context(), &v1.SaveDraftRequest{ProcessId: id, AssignmentId: own.Id, Draft: &v1.Draft{ResponseJson: response}}))(t)
		if !slices.Equal(paths, []string{"/problems"}) || !proto.Equal(&v1.SaveDraftResponse{Problems: got.Problems}, &v1.SaveDraftResponse{Problems: want.Problems}) {
			t.Errorf("%v gave %d problems, which are not the API's %d", paths, len(got.Problems), len(want.Problems))
		}
	}
	ana.refused("pick_review", fmt.Sprintf(`{"purpose":%q}`, strings.Repeat("<", 100_000)), "invalid_request: ")
}

func TestLongListsAreReadWhole(t *testing.T) {
	t.Parallel()
	e := Start(t)
	protocolID, ana := e.Publish(protocol), connect(t, e, "ana")
	var processes []string
	for i := range 24 {
		processes = append(processes, e.Begin(protocolID, &v1.Subject{Id: fmt.Sprint(i), Title: strings.Repeat("<", 500)}))
	}
	type seats []struct {
		ProcessID string `json:"process_id"`
	}
	text := ana.call("pick_review", `{"protocol_id":%q,"page_size":20}`, protocolID)
	holds(t, text[:80], `{"action_required":"Only the most urgent seats`)
	pages, _ := ana.readAll(parse[omissions](t, text).Unread[0].URI)
	var offered, listed []string
	for _, seat := range slices.Concat(parse[struct{ Seats seats }](t, text).Seats, parse[seats](t, strings.Join(pages, ""))) {
		offered = append(offered, seat.ProcessID)
	}
	if !slices.Equal(offered, processes[:20]) {
		t.Errorf("was offered %v of %v", offered, processes)
	}

	for _, id := range processes {
		e.Decline(ana.user, id, "check")
	}
	for token, more := "", true; more; more = token != "" {
		page, text := new(v1.ListMyAssignmentsResponse), ana.call("my_reviews", `{"page_token":%q}`, token)
		if err := (protojson.UnmarshalOptions{DiscardUnknown: true}).Unmarshal([]byte(text), page); err != nil {
			t.Fatal(err)
		}
		for _, mine := range page.Assignments {
			listed = append(listed, mine.Assignment.ProcessId)
		}
		if token = page.NextPageToken; strings.HasPrefix(text, `{"action_required":`) != (token != "") {
			t.Errorf("a page with the token %q starts %.100s", token, text)
		}
	}
	if slices.Reverse(listed); !slices.Equal(listed, processes) {
		t.Errorf("listed %v of %v", listed, processes)
	}
}
