package access_test

import (
	"archive/zip"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"html"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"net/http/cookiejar"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/structpb"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	. "github.com/assize/assize/internal/server/servertest"
)

// blindProtocol has a second node that reads the first with everything hidden.
const blindProtocol = `
version: tfp.review/v0.1
purpose: acceptance
title: Blind
subject_kind: submission
nodes:
  - id: first
    type: review
    reviewers: {kind: human, count: 1, independent: true, eligibility: {rule: any_participant}}
    visibility: {prior_nodes: [], stage_evidence: true, hidden: []}
    rubric: &rubric
      instructions_md: Judge it.
      response_schema: {type: object, required: [verdict], properties: {verdict: {type: string}}}
      rationale: optional
      citations: {min_items: 0}
      confidence: optional
  - id: screened
    type: reduce
    inputs: [first]
    op: k_of_n
    config: {field: verdict, accept: {predicate: {op: eq, value: secretvote1}, k: 1}, reject: {predicate: {op: eq, value: secretvote2}, k: 1}}
  - id: second
    type: review
    reviewers: {kind: human, count: 3, independent: true, eligibility: {rule: any_participant}}
    visibility:
      prior_nodes: [first, screened]
      stage_evidence: false
      hidden: [submitter_identity, submitter_organization, attempt_notes, prior_scores]
    rubric: *rubric
  - id: final
    type: reduce
    inputs: [second]
    op: k_of_n
    config: {field: verdict, accept: {predicate: {op: eq, value: pass}, k: 2}, reject: {predicate: {op: eq, value: fail}, k: 2}}
output: final
policy: {assignment_timeout_hours: 72}
`

const myID = "usr_000000snoop"

// padding makes a text too long for one MCP result, in which each of these takes 12 bytes.
var padding = strings.Repeat("<", 3000)

// unpad keeps most of the padding out of a transcript, which is slow to search.
var unpad = strings.NewReplacer(strings.Repeat("<", 20), "", strings.Repeat("&lt;", 20), "", strings.Repeat(`\u003c`, 20), "")

// A snoop is a reviewer who tries every door, and keeps every byte.
type snoop struct {
	t       *testing.T
	e       *Engine
	post    *MailServer
	me      *Client
	browser *http.Client
	seen    strings.Builder
	// arguments are offered to every RPC and tool that takes them.
	arguments map[string]string
	uris      []string
	// retries are requests to retry, without their closing brace.
	retries []string
	// reports are the requests of the RPCs that need more than the arguments, by method.
	reports map[string]string
}

// plant leaves a process on which everything that the snoop must not see holds
// the word "secret", or the digits 7707, and depends on world. If retried, that
// process is a successor, with the answers carried into it.
func plant(t *testing.T, world int, retried bool, roles ...string) *snoop {
	t.Helper()
	post := StartMailServer(t)
	e, ctx := Start(t, post.Use), t.Context()
	secret := func(what string) string { return fmt.Sprint("secret", what, world) }
	person := func(id, name string, roles ...string) *Client {
		Must(e.Admin.CreateUser(ctx, &v1.CreateUserRequest{Id: id, DisplayName: name, Email: id + "@example.org", Roles: roles}))(t)
		return e.Client(Must(e.Admin.CreateToken(ctx, &v1.CreateTokenRequest{UserId: id}))(t).Token)
	}
	submitter, organization := "usr_"+secret("submitter"), "org_"+secret("organization")
	me, writer, peer := person(myID, "Snoop", roles...), person("usr_"+secret("writer"), secret("name")), person("usr_"+secret("peer"), secret("name"))
	person(submitter, secret("name"), "submitter")
	Must(e.Admin.CreateOrganization(ctx, &v1.CreateOrganizationRequest{Id: organization, Name: secret("lab"), MemberUserIds: []string{submitter}}))(t)
	evidence := e.Upload("evidence.txt", "text/plain", []byte(secret("file")))
	evidence.StageEvidence = true
	id := Must(e.Admin.StartProcess(ctx, &v1.StartProcessRequest{ProtocolId: e.Publish(blindProtocol), IdempotencyKey: "blind", Subject: &v1.Subject{
		Id: "s", Title: "Shown title", BodyMd: padding + "Shown end of the body", SubmitterUserId: submitter, OrganizationId: organization, AttemptNotes: secret("notes"),
		Fields: []*ev.Field{{Name: "Abstract", Text: "Shown field"}}, Metadata: map[string]string{"label": secret("label"), secret("heading"): "x"},
		PriorScores: structpb.NewStringValue(secret("scores")), StageEvidence: structpb.NewStringValue(secret("evidence")),
		Artifacts: []*ev.Artifact{e.Upload("paper.txt", "text/plain", []byte("Shown file")), evidence},
	}}))(t).Process.Id

	first, confidence := e.Claim(writer, id, "first"), 0.7707+float64(world)*1e-5
	Must(writer.SubmitReview(ctx, &v1.SubmitReviewRequest{
		ProcessId: id, AssignmentId: first.Assignment.Id, ResponseJson: fmt.Sprintf(`{"verdict":%q,"depth":7707.%d}`, secret("vote"), world),
		RationaleMd: "Shown rationale" + padding + "Shown end of the report", Confidence: &confidence, Assistance: &v1.Assistance{Provider: secret("provider"), Model: secret("model")},
	}))(t)
	e.Review(peer, id, "second", fmt.Sprintf(`{"verdict":%q}`, secret("peer")))
	// Under this protocol, the peer's answer would be enough, and would decide differently in each world.
	decisive := e.Publish(strings.NewReplacer("count: 3", "count: 1", "k: 2", "k: 1", "value: pass", "value: secretpeer1", "value: fail", "value: secretpeer2").Replace(blindProtocol))
	if retried {
		request := &v1.RetryProcessRequest{ProcessId: id, Reason: secret("reason"), ConflictedUserIds: []string{person("usr_"+secret("coauthor"), secret("name")).Actor(t).UserId}}
		id = Must(e.Admin.RetryProcess(ctx, request))(t).Started.Process.Id
	}

	s := &snoop{t: t, e: e, post: post, me: me, browser: &http.Client{Jar: Must(cookiejar.New(nil))(t)}, arguments: map[string]string{
		"process_id": id, "node_id": "second", "assignment_id": e.Claim(me, id, "second").Assignment.Id,
	}}
	filter := fmt.Sprintf(`"filter":{"protocol_id":%q}`, e.Process(id).ProtocolId)
	s.reports = map[string]string{"ExportTable": `{"table":"results"}`, "GetAgreement": "{" + filter + `,"gold":"label","include_running":true}`}
	for _, material := range first.Bundle.Materials {
		s.uris = append(s.uris, strings.Replace(material.Uri, first.Assignment.ProcessId, id, 1))
	}
	for _, target := range slices.Compact([]string{first.Assignment.ProcessId, id}) {
		for _, change := range []string{`"fresh":true`, `"drop_node_ids":["second"]`, fmt.Sprintf(`"protocol_id":%q`, decisive), fmt.Sprintf(`"drop_user_ids":[%q]`, myID)} {
			s.retries = append(s.retries, fmt.Sprintf(`{"process_id":%q,"reason":"R",%s`, target, change))
		}
	}
	s.fetch(http.MethodPost, Must(e.Admin.CreateSignInLink(ctx, &v1.CreateSignInLinkRequest{UserId: myID}))(t).Url, "", "")
	return s
}

func (s *snoop) fetch(method, url, contentType, body string) string {
	request := Must(http.NewRequestWithContext(s.t.Context(), method, url, strings.NewReader(body)))(s.t)
	request.Header.Set("Authorization", "Bearer "+s.me.Token)
	request.Header.Set("Content-Type", contentType)
	request.Header.Set("Accept", "application/json, text/event-stream, text/html")
	response, err := s.browser.Do(request)
	if err != nil {
		s.t.Fatal(err)
	}
	defer response.Body.Close()
	var reply io.Reader = response.Body
	if strings.HasSuffix(url, "FeedService/Watch") { // it never ends, so take its first message
		reply = io.LimitReader(reply, int64(binary.BigEndian.Uint32(Must(io.ReadAll(io.LimitReader(reply, 5)))(s.t)[1:])))
	}
	text := string(Must(io.ReadAll(reply))(s.t))
	if chunk := regexp.MustCompile(`"chunk": ?"(.*?)"`).FindStringSubmatch(text); chunk != nil && strings.HasSuffix(url, "/ExportTable") {
		text = string(Must(base64.StdEncoding.DecodeString(chunk[1]))(s.t))
	}
	if book, err := zip.NewReader(strings.NewReader(text), int64(len(text))); err == nil {
		text = string(Must(fs.ReadFile(book, "xl/worksheets/sheet1.xml"))(s.t))
	}
	if strings.HasSuffix(url, "/GetProgress") || strings.Contains(text, `class="page-progress"`) { // an organizer may list the reviewers, with counts of their work
		text = regexp.MustCompile(`secret(name|writer|peer|coauthor)\d`).ReplaceAllString(text, "")
	}
	response.Header.Del("Date")
	response.Header.Del("Content-Length")
	fmt.Fprintf(&s.seen, "%s %s %s\n%d %v\n%s\n", method, url, body, response.StatusCode, response.Header, unpad.Replace(text))
	return text
}

// request returns JSON with those of the snoop's arguments, and uri, that takes accepts.
func (s *snoop) request(uri string, takes func(name string) bool) string {
	var members []string
	for _, name := range []string{"process_id", "node_id", "assignment_id", "uri"} {
		if s.arguments["uri"] = uri; takes(name) {
			members = append(members, fmt.Sprintf("%q:%q", name, s.arguments[name]))
		}
	}
	return "{" + strings.Join(members, ",") + "}"
}

// callEveryRPC finds the RPCs in the descriptors, so that a new one is tried too.
func (s *snoop) callEveryRPC() {
	methods := everyRPC()
	for _, path := range slices.Sorted(maps.Keys(methods)) {
		method := methods[path]
		if method.Name() == "DeclineReview" || method.IsStreamingClient() {
			continue
		}
		for _, uri := range s.uris {
			body, contentType := s.request(uri, func(name string) bool { return method.Input().Fields().ByName(protoreflect.Name(name)) != nil }), "application/json"
			if more := s.reports[string(method.Name())]; more != "" {
				body = more
			}
			if method.IsStreamingServer() {
				body, contentType = string(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(body))))+body, "application/connect+json"
			}
			s.fetch(http.MethodPost, s.e.URL()+path, contentType, body)
		}
	}
}

func (s *snoop) tryToRetry() {
	for _, request := range s.retries {
		for _, end := range []string{`,"dry_run":true}`, "}"} {
			s.fetch(http.MethodPost, s.e.URL()+"/assize.v1.ProcessService/RetryProcess", "application/json", request+end)
		}
	}
}

func (s *snoop) callEveryTool() {
	call := func(method, params string) string {
		return s.fetch(http.MethodPost, s.e.URL()+"/mcp", "application/json", fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":%q,"params":%s}`, method, params))
	}
	tool := func(name, uri, takes string) {
		call("tools/call", fmt.Sprintf(`{"name":%q,"arguments":%s}`, name, s.request(uri, func(name string) bool { return strings.Contains(takes, name) })))
	}
	call("resources/list", "{}")
	tool("pick_review", "", "")
	tool("my_reviews", "", "")
	tool("claim_review", "", "process_id node_id")
	for _, name := range []string{"my_reviews", "save_draft", "submit_review"} {
		tool(name, "", "process_id assignment_id")
	}
	for _, uri := range s.uris {
		tool("read_material", uri, "uri")
		call("resources/read", fmt.Sprintf(`{"uri":%q}`, uri))
	}

	var paged strings.Builder
	read := func(uri string) {
		for offset := []string{"", "0"}; offset != nil; {
			page := call("tools/call", fmt.Sprintf(`{"name":"read_material","arguments":{"uri":%q,"offset":%s}}`, uri, offset[1]))
			paged.WriteString(page)
			offset = nextOffsetPattern.FindStringSubmatch(page)
		}
	}
	for _, uri := range slices.Compact(slices.Sorted(slices.Values(partPattern.FindAllString(s.seen.String(), -1)))) {
		read(uri)
	}
	if !strings.Contains(paged.String(), "Shown end of the body") || !strings.Contains(paged.String(), "Shown end of the report") {
		s.t.Error("the last pages of the parts were not reached")
	}
	// A part's version is a hash of its value, so a right guess must be refused as a wrong one is. It is right in one world.
	for _, field := range []string{"attempt_notes", "prior_scores", "stage_evidence"} {
		_, what, _ := strings.Cut(field, "_")
		guess := sha256.Sum256([]byte(`"secret` + what + `1"`))
		read(fmt.Sprintf("assize://parts/%s/%s/bundle/subject/%s?v=%.6x", s.arguments["process_id"], s.arguments["assignment_id"], field, guess))
	}
}

var (
	partPattern       = regexp.MustCompile(`assize://parts/[^"\\]+`)
	nextOffsetPattern = regexp.MustCompile(`"next_offset":(\d+)`)
)

var linkPattern = regexp.MustCompile(`(?:href|src)="(/[^"#]*)|(/downloads/[\w.-]+)`)

// followEveryLink crawls the pages and the download links seen so far.
func (s *snoop) followEveryLink() {
	process := s.arguments["process_id"]
	queue := []string{"/reviews", "/reviews/" + process + "/" + s.arguments["assignment_id"], "/audit", "/audit/processes/" + process, "/progress/processes/" + process,
		"/progress/nudge", "/log/checkpoint", "/log/keys", "/progress", "/progress/retry", "/audit/agreement?protocol=test-v1&gold=label", "/audit?search=secret", "/audit?search=shown",
		"/progress/processes/" + process + "/retry?preview&reason=R&drop_node=second", "/progress/processes/" + process + "/retry?preview&reason=R&under=test"}
	for _, page := range []string{queue[1], queue[3], queue[4]} { // a page links to a part only if it is long
		for _, part := range []string{"report-1", "report-2", "reply-1", "own", "prior-scores", "stage-evidence"} {
			queue = append(queue, page+"/parts/"+part)
		}
	}
	for _, uri := range s.uris {
		queue = append(queue, strings.TrimPrefix(uri, "assize:/"), "/reviews"+strings.TrimPrefix(uri, "assize:/"))
	}
	visited := map[string]bool{}
	for text := s.seen.String(); ; queue = queue[1:] {
		for _, match := range linkPattern.FindAllStringSubmatch(text, -1) {
			queue = append(queue, html.UnescapeString(match[1]+match[2]))
		}
		if text = ""; len(queue) == 0 {
			return
		}
		if !visited[queue[0]] {
			visited[queue[0]], text = true, s.fetch(http.MethodGet, s.e.URL()+queue[0], "", "")
		}
	}
}

// readEveryMail gives the seat back, and has each kind of mail sent that a reviewer can get. A warning of
// deadlines is due too, since too few people may fill the node.
func (s *snoop) readEveryMail() {
	Must(s.e.Admin.DeactivateUser(s.t.Context(), &v1.DeactivateUserRequest{UserId: myID}))(s.t)
	Must(s.e.Admin.ReactivateUser(s.t.Context(), &v1.ReactivateUserRequest{UserId: myID}))(s.t)
	s.e.Invite(myID)
	s.fetch(http.MethodPost, s.e.URL()+"/reviews/sign-in", "application/x-www-form-urlencoded", "email="+myID+"@example.org")
	s.post.Await(2)
	s.e.AdvanceAndMail(25 * time.Hour) // not a whole day, at which a minute changes how a mail words its deadline
	_, cookie := s.e.SignIn(s.e.User("Organizer", "platform"))
	Fetch(s.t, http.MethodPost, s.e.URL()+"/progress/nudge", nil, "Cookie", cookie)
	s.e.AdvanceAndMail(time.Minute)
	mails := s.post.Mails()
	if len(mails) != len(access.Table(access.Mail))-1 {
		s.t.Errorf("there were %d mails, and only the warning of deadlines should be missing", len(mails))
	}
	for _, got := range mails {
		if fmt.Fprintln(&s.seen, got.Header.Get("Subject"), got.Text, got.HTML); strings.Contains(got.Raw, "Shown") {
			s.t.Errorf("a mail quotes the subject:\n%s", got.Text)
		}
	}
}

// incidental matches what differs between two engines by chance.
var incidental = regexp.MustCompile(`\b[A-Z2-7]{26}\b|127\.0\.0\.1:\d+|assize-tok_[\w-]+|/downloads/[\w.-]+|\b(ras|tok|rpt|usr_0)\w{20,}|"(public_key|key_id|note_key)": ?"[^"]*"|assize\.log/.*|(?m)^[\w+/]{43}=$`)

func TestAReviewerCanFindNothingHiddenThroughAnyDoor(t *testing.T) {
	t.Parallel()
	for variant, roles := range slices.Repeat([][]string{{"reviewer"}, {"reviewer", "auditor", "platform"}}, 2) {
		var transcripts [2]string
		for i := range transcripts {
			s := plant(t, i+1, variant >= 2, roles...)
			s.tryToRetry()
			s.callEveryRPC()
			s.callEveryTool()
			beforePages := s.seen.Len()
			s.followEveryLink()
			if pages := s.seen.String()[beforePages:]; !strings.Contains(pages, "Shown rationale") || !strings.Contains(pages, "Shown file") {
				t.Error("the review page was not reached")
			}
			s.readEveryMail()
			transcripts[i] = incidental.ReplaceAllString(s.seen.String(), "")
			// A stream's chunk is base64, in which every "secret..." starts with c2VjcmV0.
			if leak := regexp.MustCompile(`.{0,200}(secret[a-z]+\d|7707|c2VjcmV0).{0,40}`).FindString(transcripts[i]); leak != "" {
				t.Fatalf("as %v, found %s", roles, leak)
			}
			for shown, atLeast := range map[string]int{"Shown title": 6, "Shown rationale": 6, "Shown file": 4, "Shown field": 4} {
				if count := strings.Count(transcripts[i], shown); count < atLeast {
					t.Errorf("%q was seen only %d times, so a door was not reached", shown, count)
				}
			}
		}
		a, b := strings.Split(transcripts[0], "\n"), strings.Split(transcripts[1], "\n")
		for i := range a {
			if i >= len(b) || a[i] != b[i] {
				t.Fatalf("as %v, what is hidden changed what is seen:\n%.1500s\n%.1500s", roles, a[i], b[min(i, len(b)-1)])
			}
		}
	}
}
