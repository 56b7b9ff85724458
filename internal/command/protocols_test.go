package command_test

import (
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect/v2"

	v1 "github.com/assize/assize/gen/assize/v1"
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
