package query_test

import (
	"strings"
	"testing"

	"connectrpc.com/connect/v2"

	v1 "github.com/assize/assize/gen/assize/v1"
	. "github.com/assize/assize/internal/server/servertest"
)

func TestEveryTemplateStartsOnAFreshEngine(t *testing.T) {
	t.Parallel()
	e, ctx := Start(t), t.Context()
	author, reviewer := e.User("ana", "author"), e.User("ben", "reviewer")
	templates := Must(author.ListTemplates(ctx, new(v1.ListTemplatesRequest)))(t).Templates
	if len(templates) != 7 {
		t.Fatal(templates)
	}
	for _, template := range templates {
		source := Must(author.ExpandTemplate(ctx, &v1.ExpandTemplateRequest{Name: template.Name}))(t).Source
		e.Begin(e.Publish(source), &v1.Subject{Id: template.Name})
		request := &v1.CountPoolsRequest{Source: source}
		forPeople := template.DefaultSeats[strings.Count(source, "kind: agent"):] // a hosted node comes first, and has no pool
		if pools := Must(author.CountPools(ctx, request))(t).Pools; len(pools) != len(forPeople) || pools[0].Seats != forPeople[0] {
			t.Errorf("%s: %v", template.Name, pools)
		}
		Refused(reviewer.CountPools(ctx, request))(t, connect.CodePermissionDenied, "wrong_role")
	}
	Refused(author.ExpandTemplate(ctx, &v1.ExpandTemplateRequest{Name: "single", HoldMinutes: new(uint32(0))}))(t, connect.CodeInvalidArgument, "invalid_request", "/hold_minutes")
}
