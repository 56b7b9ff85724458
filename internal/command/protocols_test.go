package command_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect/v2"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/events"
	. "github.com/assize/assize/internal/server/servertest"
)

func TestSlugsMoveOnlyWhenAskedAndYankedProtocolsStillRun(t *testing.T) {
	t.Parallel()
	e, ctx := Start(t), t.Context()
	author, other := e.User("Author", "author"), e.User("Other", "author")
	publish := func(by *Client, source string, move bool) (*v1.PublishProtocolResponse, error) {
		return by.PublishProtocol(ctx, &v1.PublishProtocolRequest{Slug: "panel", Source: source, MoveSlug: move})
	}
	get := func(id string) *v1.GetProtocolResponse {
		return Must(author.GetProtocol(ctx, &v1.GetProtocolRequest{ProtocolId: id}))(t)
	}
	first := Must(publish(author, PanelOf(1), false))(t).Protocol
	if again := Must(publish(author, get(first.Id).DocumentJson, false))(t).Protocol; again.Id != first.Id || get(first.Id).Source != PanelOf(1) {
		t.Errorf("the same document as JSON gave %v", again)
	}
	Refused(publish(author, PanelOf(3), false))(t, connect.CodeAlreadyExists, "slug_taken")
	Must(publish(other, PanelOf(3), false))(t)
	second := Must(publish(author, PanelOf(3), true))(t).Protocol
	if second.Slug != "panel" || get(first.Id).Protocol.Slug != "panel-v1" {
		t.Errorf("after the move: %v and %v", second, get(first.Id).Protocol)
	}
	if back := Must(publish(author, PanelOf(1), true))(t).Protocol; back.Id != first.Id || back.Slug != "panel" || get(second.Id).Protocol.Slug != "panel-v2" {
		t.Errorf("moving back gave %v", back)
	}

	yank := &v1.YankProtocolRequest{ProtocolId: first.Id}
	Refused(other.YankProtocol(ctx, yank))(t, connect.CodePermissionDenied, "wrong_role")
	yankedAt := Must(author.YankProtocol(ctx, yank))(t).Protocol.YankedAt.AsTime()
	e.Clock.Advance(time.Hour)
	if again := Must(author.YankProtocol(ctx, yank))(t).Protocol.YankedAt.AsTime(); !again.Equal(yankedAt) {
		t.Errorf("a second yank moved the time to %v", again)
	}
	if listed := Must(author.ListProtocols(ctx, &v1.ListProtocolsRequest{PublisherUserId: author.ID}))(t).Protocols; len(listed) != 1 || listed[0].Id != second.Id {
		t.Errorf("listed %v", listed)
	}
	started := Must(e.Admin.StartProcess(ctx, &v1.StartProcessRequest{ProtocolId: first.Id, Subject: &v1.Subject{Id: "s", Title: "S", NoSubmitter: true}}))(t)
	if started.Warnings[0].Code != "yanked" {
		t.Errorf("warnings: %v", started.Warnings)
	}

	dangling := strings.Replace(PanelOf(1), "any_participant}}", "named_users, user_ids: [usr_0000000000]}}\n    skills: [{skill_version_id: skv_0000000000, requirement: required}]", 1)
	published := Must(publish(author, dangling, true))(t)
	if len(published.Warnings) != 2 || published.Warnings[0].Code != "unknown_user" || published.Warnings[1].Code != "unknown_skill" {
		t.Errorf("warnings: %v", published.Warnings)
	}
	Refused(e.Admin.StartProcess(ctx, &v1.StartProcessRequest{ProtocolId: published.Protocol.Id, Subject: &v1.Subject{Id: "s", Title: "S", NoSubmitter: true}}))(t, connect.CodeFailedPrecondition, "missing_skill")
}

func TestAProtocolKeepsAnIDThatIsFree(t *testing.T) {
	t.Parallel()
	e, ctx := Start(t), t.Context()
	ana, ben := e.User("Ana", "author"), e.User("Ben", "author")
	record := func(id, slug string, seats int) *v1.PublishProtocolRequest {
		return &v1.PublishProtocolRequest{MoveSlug: true, Source: fmt.Sprintf("id: %s\nslug: %s\ndocument:%s", id, slug, strings.ReplaceAll(PanelOf(seats), "\n", "\n  "))}
	}
	publish := func(by *Client, request *v1.PublishProtocolRequest, warning string) *v1.Protocol {
		t.Helper()
		reply := Must(by.PublishProtocol(ctx, request))(t)
		if got := fmt.Sprint(reply.Warnings); !strings.Contains(got, warning) || (warning == "") != (len(reply.Warnings) == 0) {
			t.Errorf("the warnings are %s, and should say %q", got, warning)
		}
		return reply.Protocol
	}
	const id = "rpt_0000chosen"
	kept := publish(ana, record(id, "one", 1), "")
	moved := publish(ana, record(id, "one", 2), "another protocol has "+id)
	back := publish(ana, &v1.PublishProtocolRequest{Slug: "one", Source: PanelOf(1), MoveSlug: true}, "")
	if kept.Id != id || moved.Id == id || back.Id != id || publish(ana, record(id, "one", 1), "").Id != id {
		t.Errorf("the ids are %s, %s and %s", kept.Id, moved.Id, back.Id)
	}
	publish(ben, record(id, "one", 1), "another protocol has")
	publish(ana, record("rpt_00000other", "one", 1), "under this slug before")
	publish(ana, record("mine", "two", 1), "an id is rpt_")
	Refused(ben.PublishProtocol(ctx, &v1.PublishProtocolRequest{Id: id, Slug: "two", Source: PanelOf(1)}))(t, connect.CodeAlreadyExists, "already_exists", "another protocol has")
	Refused(ben.PublishProtocol(ctx, &v1.PublishProtocolRequest{Id: "mine", Slug: "two", Source: PanelOf(1)}))(t, connect.CodeInvalidArgument, "invalid_request")

	// Taking the id that another's protocol would get does not put one's own document in its place.
	squatted := publish(ben, record(events.ProtocolID.Derive(ana.ID, "three", kept.ContentHash), "three", 3), "")
	if own := publish(ana, &v1.PublishProtocolRequest{Slug: "three", Source: PanelOf(1)}, ""); own.Id == squatted.Id || own.ContentHash != kept.ContentHash {
		t.Errorf("she got %v", own)
	}
	Refused(ana.PublishContract(ctx, &v1.PublishContractRequest{Source: "{title: T, stages: [{key: a, kind: review, review_protocol_id: rpt_00000other}]}"}))(t,
		connect.CodeInvalidArgument, "invalid_contract", "no published protocol has the id rpt_00000other")
	e.AuditClean()
}
