package server_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	v1 "github.com/assize/assize/gen/assize/v1"
	. "github.com/assize/assize/internal/server/servertest"
	"github.com/assize/assize/internal/store/storetest"
)

var erasureKills = flag.Int("erasure-kills", 4, "how many erasures to kill the engine in")

func TestAnErasureIsFinishedWhereverAKillLands(t *testing.T) {
	t.Parallel()
	e, ctx, random := Start(t), t.Context(), rand.New(rand.NewPCG(1, 2))
	dir, protocolID := e.Options.DataDir, e.Publish(PanelOf(1))
	// A person has something in every bucket, and each marker is in one of them.
	type person struct {
		*Client
		file    string
		markers []string
		held    *v1.GetAssignmentRequest
	}
	var people []person
	for i := range *erasureKills + 2 {
		mark := func(what string) string { return fmt.Sprintf("marked-%s-%d.", what, i) }
		id := Must(e.Admin.SyncUser(ctx, &v1.SyncUserRequest{ExternalId: mark("id"), DisplayName: mark("name"), Roles: []string{"reviewer"}}))(t).User.Id
		p := person{Client: e.Client(Must(e.Admin.CreateToken(ctx, &v1.CreateTokenRequest{UserId: id, Label: mark("label")}))(t).Token)}
		p.ID, p.file = id, e.Upload("paper.txt", "text/plain", []byte(mark("file"))).Sha256
		process := e.Begin(protocolID, &v1.Subject{Id: fmt.Sprint(i)})
		p.held = &v1.GetAssignmentRequest{ProcessId: process, AssignmentId: e.Claim(p.Client, process, "panel").Assignment.Id}
		Must(p.SaveDraft(ctx, &v1.SaveDraftRequest{ProcessId: process, AssignmentId: p.held.AssignmentId, Draft: &v1.Draft{RationaleMd: mark("draft") + strings.Repeat(".", 200<<10)}}))(t)
		p.markers = []string{mark("id"), mark("name"), mark("label"), mark("draft"), storetest.FileKey(t, dir, p.file)}
		people = append(people, p)
	}
	e.Stop()
	erase := func(ctx context.Context, url string, p person) error {
		admin := NewClient(func() string { return url }, e.Admin.Token)
		var both sync.WaitGroup
		var userErr, fileErr error
		both.Go(func() { _, userErr = admin.EraseUser(ctx, &v1.EraseUserRequest{UserId: p.ID}) })
		both.Go(func() { _, fileErr = admin.EraseFile(ctx, &v1.EraseFileRequest{Sha256: p.file}) })
		both.Wait()
		return errors.Join(userErr, fileErr)
	}

	// The first erasure is timed, so that the kills land all over the others.
	child, url := startChild(t, dir)
	began := time.Now()
	Must(0, erase(ctx, url, people[0]))(t)
	takes, interrupted := time.Since(began), 0
	for _, p := range people[1 : len(people)-1] {
		ended := make(chan error)
		go func() { ended <- erase(ctx, url, p) }()
		time.Sleep(time.Duration(random.Int64N(int64(takes))))
		Must(0, child.Process.Kill())(t)
		if _ = child.Wait(); <-ended != nil {
			interrupted++
		}
		child, url = startChild(t, dir)
		Must(0, erase(ctx, url, p))(t)
		for _, marker := range p.markers {
			if found := FilesHolding(t, dir, marker); len(found) > 0 {
				t.Errorf("%s is still in %v", marker, found)
			}
		}
	}
	t.Logf("%d of %d kills interrupted an erasure", interrupted, *erasureKills)
	Must(0, child.Process.Kill())(t)
	_ = child.Wait() // it was killed

	e.Restart()
	kept := people[len(people)-1]
	if draft := Must(kept.GetAssignment(ctx, kept.held))(t).Draft; !strings.HasPrefix(draft.GetRationaleMd(), kept.markers[3]) {
		t.Errorf("another person's draft is %.40q", draft.GetRationaleMd())
	}
	for _, marker := range kept.markers {
		if len(FilesHolding(t, dir, marker)) == 0 {
			t.Errorf("the search does not find %s, which was not erased", marker)
		}
	}
	e.AuditClean()
}
