//go:build linux

package faulttest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"connectrpc.com/connect/v2"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/backup"
	. "github.com/assize/assize/internal/server/servertest"
)

const (
	choreTimeout = 20 * time.Second
	// erasedMarker is in the name of every user whom the chores erase.
	erasedMarker = "marked-for-erasure"
	// erasePause spaces out the erasures, each of which writes tens of megabytes on every server.
	erasePause = 10 * time.Second
	// snapshotWithin is how long an erasure says that a Raft log can keep a copy.
	snapshotWithin = 3 * time.Minute
)

// chores counts the work beside reviewing that was done and checked.
type chores struct {
	drafts, revocations, uploads, erasedUsers, erasedFiles atomic.Int64
}

// A clerk does an admin's chores, each call through either engine. It finishes the chore that it
// has begun, even once the other clients have stopped.
type clerk struct {
	*workload
	random *rand.Rand
	admin  *Client
}

func (w *workload) runChores(ctx context.Context, running *sync.WaitGroup) {
	for i, chore := range []struct {
		do    func(*clerk, int)
		pause time.Duration
	}{{(*clerk).revokeToken, 0}, {(*clerk).upload, time.Second}, {(*clerk).eraseUser, erasePause}, {(*clerk).eraseFile, erasePause}} {
		c := &clerk{workload: w, random: rand.New(rand.NewPCG(*seed, uint64(clients+1+i)))}
		c.admin = NewClient(c.url, w.adminToken)
		running.Go(func() {
			for round := 0; ctx.Err() == nil; round++ {
				chore.do(c, round)
				rest(ctx, chore.pause)
			}
		})
	}
}

func (c *clerk) url() string { return c.engines[c.random.IntN(len(c.engines))].url() }

// insist repeats a call until an engine answers it, and fails the test unless the answer has the
// wanted code. A success has the code 0.
func insist[Request, Response any](c *clerk, want connect.Code, call func(context.Context, Request) (Response, error), request Request) (response Response) {
	for c.sound.Err() == nil {
		ctx, cancel := context.WithTimeout(c.sound, choreTimeout)
		response, err := call(ctx, request)
		cancel()
		var got connect.Code
		if failure, _ := errors.AsType[*connect.Error](err); failure != nil && failure.IsRemote() {
			got = failure.Code()
		} else if err != nil {
			got = connect.CodeUnavailable
		}
		if !slices.Contains([]connect.Code{connect.CodeUnavailable, connect.CodeDeadlineExceeded, connect.CodeCanceled}, got) {
			if got != want {
				c.t.Errorf("a %T got %v, want the code %v", request, err, want)
			}
			return response
		}
		rest(c.sound, 100*time.Millisecond)
	}
	return response
}

func (c *clerk) newUser(id, name string) (user *Client, tokenID string) {
	insist(c, 0, c.admin.CreateUser, &v1.CreateUserRequest{Id: id, DisplayName: name})
	issued := insist(c, 0, c.admin.CreateToken, &v1.CreateTokenRequest{UserId: id, Label: name})
	user = NewClient(c.url, issued.GetToken())
	if got := insist(c, 0, user.GetCaller, new(v1.GetCallerRequest)); got != nil && got.User.DisplayName != name {
		c.t.Errorf("%s is called %q, want %q", id, got.User.DisplayName, name)
	}
	return user, issued.GetTokenInfo().GetId()
}

// awaitRefused checks that a token has stopped working once the promised second has passed.
func (c *clerk) awaitRefused(user *Client) {
	c.pass(time.Second)
	for range 4 {
		insist(c, connect.CodeUnauthenticated, user.GetCaller, new(v1.GetCallerRequest))
	}
}

func (c *clerk) revokeToken(round int) {
	user, tokenID := c.newUser(fmt.Sprintf("usr_revoked%06d", round), "Revoked")
	insist(c, 0, c.admin.RevokeToken, &v1.RevokeTokenRequest{TokenId: tokenID})
	c.awaitRefused(user)
	c.chores.revocations.Add(1)
}

func (c *clerk) eraseUser(round int) {
	id := fmt.Sprintf("usr_erased%06d", round)
	user, _ := c.newUser(id, erasedMarker)
	if erased := insist(c, 0, c.admin.EraseUser, &v1.EraseUserRequest{UserId: id}); erased != nil && !strings.Contains(erased.Caveat, "Raft log") {
		c.t.Errorf("an erasure says %v", erased)
	}
	c.awaitRefused(user)
	c.chores.erasedUsers.Add(1)
}

// upload stores a file. The backup at the end reads each, and checks its hash.
func (c *clerk) upload(round int) {
	insist(c, 0, c.admin.Upload, bytes.Repeat(fmt.Appendf(nil, "kept %d.", round), 40_000))
	c.chores.uploads.Add(1)
}

func (c *clerk) eraseFile(round int) {
	content := bytes.Repeat(fmt.Appendf(nil, "erased %d.", round), 40_000)
	insist(c, 0, c.admin.EraseFile, &v1.EraseFileRequest{Sha256: insist(c, 0, c.admin.Upload, content).GetSha256()})
	insist(c, connect.CodeFailedPrecondition, c.admin.Upload, content)
	c.chores.erasedFiles.Add(1)
}

// checkChores checks that every uploaded file is whole, and that no server holds an erased name.
func (w *workload) checkChores() {
	t, done := w.t, &w.chores
	t.Logf("%d drafts, %d revocations, %d uploads, %d erased users and %d erased files",
		done.drafts.Load(), done.revocations.Load(), done.uploads.Load(), done.erasedUsers.Load(), done.erasedFiles.Load())
	if min(done.drafts.Load(), done.revocations.Load(), done.uploads.Load(), done.erasedUsers.Load(), done.erasedFiles.Load()) == 0 {
		t.Error("a chore was never done, so the run shows too little")
	}
	summary := Must(backup.Check(t.Context(), bytes.NewReader(Must(w.admin(w.engines[0]).TakeBackup(t.Context()))(t))))(t)
	if want := done.uploads.Load(); int64(summary.Files) != want {
		t.Errorf("a backup holds %d files, want %d", summary.Files, want)
	}
	for _, server := range w.servers {
		if found := FilesHolding(t, filepath.Join(server.role.DataDir, "jetstream", "ENGINE"), erasedMarker); len(found) > 0 {
			t.Errorf("%s has an erased name in %v", server.name, found)
		}
	}
	if *faultCount == 0 {
		return // a short run does not wait for the servers' snapshots
	}
	began := time.Now()
	for _, server := range w.servers {
		for len(FilesHolding(t, server.role.DataDir, erasedMarker)) > 0 {
			if w.pass(time.Second); time.Since(began) > snapshotWithin {
				t.Fatalf("the Raft logs of %s still hold an erased name", server.name)
			}
		}
	}
	t.Logf("the Raft logs held no erased name after %.0fs more", time.Since(began).Seconds())
}
