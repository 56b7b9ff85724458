package material_test

import (
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"connectrpc.com/connect/v2"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/material"
	. "github.com/assize/assize/internal/server/servertest"
	"github.com/assize/assize/internal/store/storetest"
)

func TestADraftIsPrivateOutlivesALapseAndIsErasedOnceSubmitted(t *testing.T) {
	t.Parallel()
	e, ctx := Start(t), t.Context()
	ana, ben := e.User("Ana"), e.User("Ben")
	id := e.Begin(e.Publish(PanelOf(3)), &v1.Subject{Id: "s"})
	draftOf := func(reviewer *Client) string {
		request := &v1.GetAssignmentRequest{ProcessId: id, AssignmentId: e.Claim(reviewer, id, "panel").Assignment.Id}
		return Must(reviewer.GetAssignment(ctx, request))(t).Draft.GetRationaleMd()
	}
	save := &v1.SaveDraftRequest{ProcessId: id, AssignmentId: e.Claim(ana, id, "panel").Assignment.Id, Draft: &v1.Draft{ResponseJson: `{}`, RationaleMd: "HALF A THOUGHT"}}
	Refused(ben.SaveDraft(ctx, save))(t, connect.CodeFailedPrecondition, "no_claim")
	e.Clock.Advance(3 * time.Hour)
	if saved := Must(ana.SaveDraft(ctx, save))(t); len(saved.Problems) != 1 || saved.Problems[0].Path != "/response/verdict" {
		t.Errorf("the draft's problems are %v", saved.Problems)
	}
	if mine, theirs := draftOf(ana), draftOf(ben); mine != "HALF A THOUGHT" || theirs != "" {
		t.Errorf("Ana's draft is %q and Ben's %q", mine, theirs)
	}

	e.Review(ana, id, "panel", Pass)
	Refused(ana.SaveDraft(ctx, save))(t, connect.CodeFailedPrecondition, "already_completed")
	e.Stop()
	if len(FilesHolding(t, e.Options.DataDir, "HALF A THOUGHT")) == 0 {
		t.Fatal("the search does not find the draft while it is there")
	}
	e.Restart()
	Await(t, "the draft is erased", func() bool { return len(FilesHolding(t, e.Options.DataDir, "HALF A THOUGHT")) == 0 })
}

func TestErasingDraftsGoesOnPastOneThatCannotBeJudged(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	drafts := Must(material.OpenDrafts(ctx, storetest.Open(t)))(t)
	key := func(process string) material.DraftKey {
		return material.DraftKey{UserID: "usr_ana", ProcessID: process, NodeID: "panel"}
	}
	for _, process := range []string{"a", "damaged", "z"} {
		Must(0, drafts.Save(ctx, key(process), &v1.Draft{RationaleMd: process}, nil))(t)
	}
	err := drafts.Sweep(ctx, func(key material.DraftKey, _ *v1.Draft) (bool, error) {
		if key.ProcessID == "damaged" {
			return false, events.ErrUnreadable
		}
		return true, nil
	})
	for process, stays := range map[string]bool{"a": false, "damaged": true, "z": false} {
		if left := Must(drafts.Get(ctx, key(process)))(t); (left != nil) != stays || !errors.Is(err, events.ErrUnreadable) {
			t.Errorf("the sweep gave %v, and left %v of %s", err, left, process)
		}
	}
}

func TestOfGuardedSavesAtOnceOnlyOneReplacesADraft(t *testing.T) {
	t.Parallel()
	e, ctx := Start(t), t.Context()
	ana, id := e.User("Ana"), e.Begin(e.Publish(PanelOf(1)), &v1.Subject{Id: "s"})
	claim, seen := e.Claim(ana, id, "panel").Assignment.Id, new(v1.DraftRevision)
	for range 2 { // with no draft, and then with one
		saved := make(chan *v1.DraftRevision, 8)
		var saves sync.WaitGroup
		for range cap(saved) {
			saves.Go(func() {
				reply, err := ana.SaveDraft(ctx, &v1.SaveDraftRequest{ProcessId: id, AssignmentId: claim, Draft: &v1.Draft{RationaleMd: "Mine"}, Replaces: seen})
				if err == nil {
					saved <- reply.Revision
				} else if !strings.Contains(err.Error(), "draft_changed") {
					t.Error(err)
				}
			})
		}
		if saves.Wait(); len(saved) != 1 {
			t.Fatalf("%d saves replaced %v", len(saved), seen)
		}
		seen = <-saved
	}
}
