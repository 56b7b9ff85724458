package access_test

import (
	"compress/gzip"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/reflect/protoreflect"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/feed"
	. "github.com/assize/assize/internal/server/servertest"
)

// What can be hidden about a subject. Each is a marker in the subject's processes.
const (
	ofSubject  = "subject"   // its notes and its campaign
	ofMetadata = "metadata"  // a name and a text in it
	ofReviewer = "reviewer"  // who answered
	ofAnswer   = "rationale" // which the submitter's version holds
	ofChairs   = "chairs"    // a response field that no reducer reads
)

// A matrix is an engine with one subject in each state, and one user in each relation to all of them.
type matrix struct {
	*Engine
	t                 *testing.T
	users             map[string]*Client
	subjects          []*plantedSubject
	tools             []tool
	oneSeat, twoSeats string // protocols
}

type plantedSubject struct {
	// state is "running", "finished", or the kind of related process that runs after a finished one.
	state      string
	reviewer   *Client
	campaignID string
	// ids are its processes, the one with an answer first.
	ids   []string
	runID string
}

func (s *plantedSubject) markers() map[string][]string {
	return map[string][]string{
		ofSubject:  {"marked-notes-" + s.state, s.campaignID},
		ofMetadata: {"marked-label-" + s.state, "marked-heading-" + s.state},
		ofReviewer: {"marked-name-" + s.state, s.reviewer.ID},
		ofAnswer:   {"marked-rationale-" + s.state},
		ofChairs:   {"marked-chairs-" + s.state},
	}
}

// allows is the table of who sees what, written out again on its own.
func (s *plantedSubject) allows(kind, relation string, roles []string) bool {
	has := func(role string) bool { return slices.Contains(roles, role) }
	party := (relation == "submitter" || relation == "conflicted") && !has("admin")
	answers := s.state != "running" || (!party && (has("auditor") || has("admin")))
	switch {
	case !has("platform") && !has("auditor") && !has("admin"):
		return false
	case s.state != "finished" && (has("reviewer") || relation == "reviewed"):
		return false
	}
	return map[string]bool{ofSubject: true, ofMetadata: true, ofReviewer: !party, ofAnswer: answers, ofChairs: answers && !party}[kind]
}

func newMatrix(t *testing.T) *matrix {
	e, ctx := Start(t), t.Context()
	m := &matrix{Engine: e, t: t, users: map[string]*Client{}, tools: everyTool(t, e)}
	for _, relation := range []string{"stranger", "submitter", "conflicted", "reviewed"} {
		m.users[relation] = e.User(relation)
	}
	publish := func(slug string, seats int, changes ...string) string {
		source := strings.NewReplacer(append(changes, "any_participant", "campaign_reviewers", "hidden: []", "hidden: [submitter_identity, attempt_notes, prior_scores]")...).Replace(PanelOf(seats))
		return Must(e.Admin.PublishProtocol(ctx, &v1.PublishProtocolRequest{Slug: slug, Source: source, MoveSlug: true}))(t).Protocol.Id
	}
	one, two := publish("one", 1), publish("two", 2)
	m.oneSeat, m.twoSeats = one, two
	contract := fmt.Sprintf("{title: C, stages: [{key: a, kind: review, review_protocol_id: %s}, {key: b, kind: review, review_protocol_id: %s}]}", one, two)
	v := Verification{Engine: e, ContractID: Must(e.Admin.PublishContract(ctx, &v1.PublishContractRequest{Source: contract}))(t).Contract.Id}
	for _, state := range []string{"retried", "running", "finished", "repeated", "audited", "staged"} {
		s := &plantedSubject{state: state, reviewer: e.User("marked-name-" + state)}
		s.campaignID, m.subjects = e.Campaign(s.reviewer, m.users["reviewed"]), append(m.subjects, s)
		subject := &v1.Subject{
			Id: state, Title: state, SubmitterUserId: m.users["submitter"].ID, ConflictedUserIds: []string{m.users["conflicted"].ID},
			CampaignId: s.campaignID, AttemptNotes: "marked-notes-" + state,
			Metadata: map[string]string{"label": "marked-label-" + state, "marked-heading-" + state: "x"},
		}
		// The user who has reviewed gives the seat back, so that they know no answer.
		add := func(id string) {
			s.ids = append(s.ids, id)
			e.Decline(m.users["reviewed"], id, "panel")
		}
		switch state {
		case "staged":
			s.runID = Must(e.Admin.StartRun(ctx, &v1.StartRunRequest{ContractId: v.ContractID, Subject: subject}))(t).Run.Id
			add(v.AwaitStageProcess(s.runID, 0))
		case "retried", "running":
			add(e.Begin(two, subject))
		default:
			add(e.Begin(one, subject))
		}
		Must(s.reviewer.SubmitReview(ctx, &v1.SubmitReviewRequest{
			ProcessId: s.ids[0], AssignmentId: e.Claim(s.reviewer, s.ids[0], "panel").Assignment.Id,
			ResponseJson: `{"verdict":"pass","to_chairs":"marked-chairs-` + state + `"}`, RationaleMd: "marked-rationale-" + state,
		}))(t)
		switch state {
		case "retried":
			e.Clock.Advance(72 * time.Hour)
			Await(t, "the deadline", func() bool { return e.Process(s.ids[0]).Status == aggregate.Inconclusive })
			add(Must(e.Admin.RetryProcess(ctx, &v1.RetryProcessRequest{ProcessId: s.ids[0]}))(t).Started.Process.Id)
		case "repeated":
			add(e.Begin(publish("one", 3), subject))
		case "audited":
			// An audit's bundle holds the reports, so its reviewer gives it back too.
			sample := &v1.StartAuditSampleRequest{ProtocolId: publish("audit", 1, "acceptance", "audit"), Size: 1, Seed: "s", Filter: &v1.ProcessFilter{SubjectId: state}}
			add(Must(e.Admin.StartAuditSample(ctx, sample))(t).Started[0].Process.Id)
		case "staged":
			add(v.AwaitStageProcess(s.runID, 1))
		}
		Must(e.Admin.UpdateCampaignReviewers(ctx, &v1.UpdateCampaignReviewersRequest{CampaignId: s.campaignID, RemoveUserIds: []string{m.users["reviewed"].ID}}))(t)
	}
	Must(e.Admin.CancelProcess(ctx, &v1.CancelProcessRequest{ProcessId: e.Begin(two, &v1.Subject{Id: "last", CampaignId: e.Campaign()}), Reason: "It ends the feed."}))(t)
	return m
}

// requests returns the JSON bodies to try on something that takes these fields.
func (m *matrix) requests(takes func(field string) bool) (bodies []string) {
	var members []string
	for _, s := range m.subjects {
		for _, id := range s.ids {
			if takes("process_id") {
				members = append(members, fmt.Sprintf(`"process_id":%q`, id))
			}
		}
		for _, field := range []string{"run_id", "process_id"} {
			if s.runID != "" && takes(field) {
				members = append(members, fmt.Sprintf(`%q:%q`, field, s.runID))
			}
		}
	}
	switch {
	case takes("table"):
		members = []string{`"table":"results"`, `"table":"processes"`, `"table":"assignments"`}
	case takes("gold"):
		for _, id := range []string{m.oneSeat, m.twoSeats} {
			for _, gold := range []string{"label", "misspelled"} {
				members = append(members, fmt.Sprintf(`"filter":{"protocol_id":%q},"include_running":true,"gold":%q`, id, gold))
			}
		}
	case takes("filter"):
		members = append(members, `"filter":{}`)
	case len(members) == 0:
		members = []string{""}
	}
	extras := []string{""}
	if takes("for_submitter") {
		extras = []string{"", `,"for_submitter":true`, `,"for_submitter":true,"fields":["to_chairs"]`}
	}
	if takes("under_source") { // a protocol whose refusal of an answer quotes the field
		source := strings.Replace(PanelOf(1), "amount: {type: number}", "to_chairs: {enum: [none]}", 1)
		extras = []string{fmt.Sprintf(`,"include_unchanged":true,"under_source":%q`, source)}
	}
	if takes("dry_run") { // with one seat, a carried answer would decide
		extras = []string{`,"dry_run":true`, `,"dry_run":true,"reason":"R","fresh":true`, fmt.Sprintf(`,"dry_run":true,"reason":"R","protocol_id":%q`, m.oneSeat)}
	}
	for _, member := range members {
		for _, extra := range extras {
			bodies = append(bodies, "{"+member+extra+"}")
		}
	}
	return bodies
}

var base64Text = regexp.MustCompile(`[A-Za-z0-9+/]{40,}=*`)

// sweep returns all that a user gets from every RPC, tool and page, each stream read to its end.
func (m *matrix) sweep(user *Client, cookie string, admin bool) string {
	t := m.t
	var seen strings.Builder
	for path, method := range everyRPC() {
		row := access.Row(access.RPC, string(method.Name()))
		// checkProgress has the counts by person, which list every reviewer.
		if row == access.Watch || row.Shows == access.ByPerson || (admin && row.Shows == access.NoProcess) { // an admin lists every user and campaign
			continue
		}
		for _, body := range m.requests(func(field string) bool { return method.Input().Fields().ByName(protoreflect.Name(field)) != nil }) {
			reply := callRPC(t, m.Engine, user.Token, path, method, body)
			if _, archive, ok := strings.Cut(reply, "assize backup 2\n"); ok {
				unzipped := Must(gzip.NewReader(strings.NewReader(archive)))(t)
				unzipped.Multistream(false)
				reply = string(Must(io.ReadAll(unzipped))(t))
			}
			seen.WriteString(reply)
			if row == access.ExportLog || row == access.AttestProcess {
				for _, encoded := range base64Text.FindAllString(reply, -1) {
					decoded, _ := base64.StdEncoding.DecodeString(encoded) // some of it only looks like base64
					seen.Write(decoded)
				}
			}
		}
	}
	for _, tool := range m.tools {
		for _, body := range m.requests(func(field string) bool { return tool.InputSchema.Properties[field] != nil })[:1] {
			seen.WriteString(callMCP(t, m.Engine, user.Token, "tools/call", fmt.Sprintf(`{"name":%q,"arguments":%s}`, tool.Name, body)))
		}
	}
	for _, row := range access.Table(access.Route) {
		method, path, _ := strings.Cut(row.Name, " ")
		paths := []string{path}
		if strings.Contains(path, "/processes/{process}") {
			paths = nil
			for _, s := range m.subjects {
				paths = append(paths, strings.NewReplacer("{process}", s.ids[0], "{part}", "report-1", "/retry", "/retry?preview&reason=R&fresh=yes").Replace(path))
			}
			if strings.HasPrefix(path, "/progress/") && (method == "POST" || admin || strings.Contains(path, "{part}")) { // to save time: other paths have the same handlers
				paths = paths[1:2]
			}
		}
		for _, path := range paths {
			// An empty form changes nothing. The progress page names every reviewer, as GetProgress does.
			if row.Shows != access.NoProcess && path != "" {
				_, _, page := Fetch(t, method, m.URL()+path, nil, "Cookie", cookie, "Authorization", "Bearer "+user.Token)
				if row == access.ProgressPages {
					page, _, _ = strings.Cut(page, `id="people"`)
				}
				seen.WriteString(page)
			}
		}
	}
	for _, types := range [][]string{nil, {feed.ProcessEnded, feed.RunEnded}} {
		seen.WriteString(m.watchToTheEnd(user, types))
	}
	return seen.String()
}

func (m *matrix) watchToTheEnd(user *Client, types []string) (text string) {
	ctx, cancel := context.WithTimeout(m.t.Context(), time.Minute)
	defer cancel()
	stream := Must(user.Watch(ctx, &v1.WatchRequest{FromStart: true, Filter: &v1.FeedFilter{Types: types}}))(m.t)
	for !strings.Contains(text, "It ends the feed.") {
		message, err := stream.Receive()
		if connect.CodeOf(err) == connect.CodePermissionDenied {
			break
		}
		text += Must(message, err)(m.t).String()
	}
	return text
}

// checkFilters checks that a filter finds a process only if the reader can see that it matches.
func (m *matrix) checkFilters(user *Client, relation string, roles []string) {
	for _, s := range m.subjects {
		filters := map[*v1.ProcessFilter]string{
			{CampaignId: s.campaignID}: ofSubject, {SubmitterUserId: m.users["submitter"].ID}: ofSubject, {ReviewerUserId: s.reviewer.ID}: ofReviewer,
		}
		if ended := m.Process(s.ids[0]); s.state != "running" {
			filters[&v1.ProcessFilter{Outcome: ended.Outcome}], filters[&v1.ProcessFilter{Status: ended.Status}] = ofAnswer, ofAnswer
		}
		for filter, kind := range filters {
			listed, _ := user.ListProcesses(m.t.Context(), &v1.ListProcessesRequest{Filter: filter}) // a refusal finds nothing
			found := slices.ContainsFunc(listed.GetProcesses(), func(p *v1.Process) bool { return p.Id == s.ids[0] })
			if found != s.allows(kind, relation, roles) {
				m.t.Errorf("the %s user as %v: {%v} finds the %s subject: %v", relation, roles, filter, s.state, found)
			}
		}
	}
}

// checkProgress checks that a party can count nobody's work, and that a reviewer is not told what waits for whom.
func (m *matrix) checkProgress(user *Client, relation string, roles []string) {
	has := func(role string) bool { return slices.Contains(roles, role) }
	for _, s := range m.subjects {
		got, err := user.GetProgress(m.t.Context(), &v1.GetProgressRequest{CampaignId: s.campaignID})
		if !has("platform") && !has("auditor") && !has("admin") {
			Refused(got, err)(m.t, connect.CodePermissionDenied, "wrong_role")
			continue
		}
		party := (relation == "submitter" || relation == "conflicted") && !has("admin")
		at := slices.IndexFunc(Must(got, err)(m.t).People, func(p *v1.PersonProgress) bool { return p.UserId == s.reviewer.ID })
		person := got.People[at]
		if (person.GetCompleted() == 0) != party || (person.LastActive == nil) != party || (len(got.People) == 1) != party || ((party || relation == "reviewed") && person.GetLeftToTake() > 0) ||
			(person.LeftToTake == nil) != has("reviewer") || (got.NearDeadline == nil) != has("reviewer") {
			m.t.Errorf("the %s user as %v is told of the %s subject: %v", relation, roles, s.state, got)
		}
	}
}

// Each user keeps one token and one session, while their roles go through every
// combination of the four that bear on what is seen.
func TestEveryRoleAndRelationSeesWhatTheRulesGiveAndNoMore(t *testing.T) {
	t.Parallel()
	m := newMatrix(t)
	for relation, user := range m.users {
		_, cookie := m.SignIn(user)
		for combination := range 16 {
			roles := []string{"submitter", "author", "delegate"}
			for bit, role := range []string{"reviewer", "platform", "auditor", "admin"} {
				if combination>>bit&1 == 1 {
					roles = append(roles, role)
				}
			}
			m.SetRoles(user, roles...)
			m.checkFilters(user, relation, roles)
			m.checkProgress(user, relation, roles)
			seen := m.sweep(user, cookie, slices.Contains(roles, "admin"))
			for _, s := range m.subjects {
				for kind, markers := range s.markers() {
					at := slices.IndexFunc(markers, func(marker string) bool { return strings.Contains(seen, marker) })
					if allowed := s.allows(kind, relation, roles); allowed && at < 0 {
						t.Errorf("the %s user as %v was never shown the %s of the %s subject", relation, roles, kind, s.state)
					} else if !allowed && at >= 0 {
						where := strings.Index(seen, markers[at])
						t.Errorf("the %s user as %v found the %s of the %s subject in %.400q", relation, roles, kind, s.state, seen[max(0, where-300):])
					}
				}
			}
		}
	}
	m.AuditClean()
}
