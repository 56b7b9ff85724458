package store_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/assize/assize/internal/store"
	"github.com/assize/assize/internal/store/storetest"
)

// A ghost stands for a deposed leader that has not yet heard of its successor. It first listens to
// what the cluster answers. Once deposed, it often gives those answers again, and refuses each guarded
// write to a stream's subjects. It needs no disk and no majority, so it often answers first.
type ghost struct {
	conn *nats.Conn

	mu      sync.Mutex
	answers map[string][]*nats.Msg // by request
	random  *rand.Rand
	spoke   int
}

func requestOf(msg *nats.Msg) string { return msg.Subject + " " + string(msg.Data) }

// newGhost returns a ghost that has heard the answers to the reads that ask makes.
func newGhost(t *testing.T, url string, ask func()) *ghost {
	g := &ghost{conn: admin(t, url).Conn(), answers: map[string][]*nats.Msg{}, random: rand.New(rand.NewPCG(1, 2))}
	heard := make(chan *nats.Msg, 1024)
	requests, err := g.conn.ChanSubscribe("$JS.API.>", heard)
	check(t, err)
	replies, err := g.conn.ChanSubscribe("_INBOX.>", heard)
	check(t, errors.Join(err, g.conn.Flush()))
	ask()
	check(t, errors.Join(g.conn.Flush(), requests.Unsubscribe(), replies.Unsubscribe()))
	byInbox := map[string][]*nats.Msg{}
	for len(heard) > 0 {
		msg := <-heard
		byInbox[msg.Subject] = append(byInbox[msg.Subject], msg)
	}
	for subject, list := range byInbox {
		for _, msg := range list {
			if strings.HasPrefix(subject, "$JS.API.") && len(byInbox[msg.Reply]) > 0 {
				g.answers[requestOf(msg)] = byInbox[msg.Reply]
			}
		}
	}
	return g
}

func (g *ghost) depose(t *testing.T) {
	replay := func(request *nats.Msg) {
		g.mu.Lock()
		defer g.mu.Unlock()
		if g.random.IntN(3) > 0 { // or the truth might never come first
			return
		}
		answers := g.answers[requestOf(request)]
		if answers == nil && strings.Contains(request.Subject, "DIRECT") {
			answers = []*nats.Msg{{Header: nats.Header{"Status": {"404"}}}}
		}
		for _, answer := range answers {
			g.spoke++
			_ = request.RespondMsg(&nats.Msg{Header: answer.Header, Data: answer.Data}) // the test fails if the ghost is silent
		}
	}
	refuse := func(write *nats.Msg) {
		if write.Header.Get("Nats-Expected-Last-Subject-Sequence") != "" {
			_ = write.Respond([]byte(`{"error":{"code":400,"err_code":10071,"description":"wrong last sequence: 1"}}`))
		}
	}
	subscribe := func(_ *nats.Subscription, err error) { check(t, err) }
	for _, stream := range []string{"ASSIZE_LOG", "ASSIZE_BUCKET_people"} {
		subscribe(g.conn.Subscribe("$JS.API.STREAM.MSG.GET."+stream, replay))
		subscribe(g.conn.Subscribe("$JS.API.STREAM.INFO."+stream, replay))
		subscribe(g.conn.Subscribe("$JS.API.DIRECT.GET."+stream, replay))
	}
	subscribe(g.conn.Subscribe("assize.log.>", refuse))
	subscribe(g.conn.Subscribe("assize.bucket.>", refuse))
	check(t, g.conn.Flush())
}

func TestADeposedLeaderThatAnswersFirstIsNotBelieved(t *testing.T) {
	ctx, servers := t.Context(), storetest.Cluster(t)
	reading, writing := open(t, store.Options{URL: servers[0].ClientURL()}), open(t, store.Options{URL: servers[1].ClientURL()})
	read, written := bucket(t, reading), bucket(t, writing)
	entries := fill(t, writing.Log(), "a", 1, 0)
	check(t, written.Put(ctx, "token", []byte("link")))
	look := func() string {
		head, headErr := reading.Log().Head(ctx)
		later, laterErr := reading.Log().Load(ctx, "a", entries[0].Seq)
		created, createdErr := reading.Log().Load(ctx, "b", 0)
		token, _, tokenErr := read.Get(ctx, "token")
		_, _, draftErr := read.Get(ctx, "draft")
		keys := 0
		scanErr := read.Each(ctx, "", func(string, []byte) error { keys++; return nil })
		check(t, errors.Join(headErr, laterErr, createdErr, tokenErr, scanErr))
		return fmt.Sprintf("head %d, %d later, %d created, %s, %d keys, %v", head, len(later), len(created), token, keys, draftErr)
	}
	g := newGhost(t, servers[0].ClientURL(), func() { look() })

	_, err := writing.Log().Append(ctx, "a", entries[0].Seq, []byte("claimed"))
	fill(t, writing.Log(), "b", 1, 0)
	check(t, errors.Join(err, written.Put(ctx, "token", []byte("session")), written.Put(ctx, "draft", nil)))
	g.depose(t)
	for range 50 {
		if got, want := look(), "head 3, 1 later, 1 created, session, 2 keys, <nil>"; got != want {
			t.Fatalf("read %s\nwant %s", got, want)
		}
	}
	// A write that the real leader stores is not reported as a conflict.
	entries = fill(t, reading.Log(), "c", 10, 0)
	wantLoad(t, writing.Log(), "c", 0, entries)
	check(t, read.Create(ctx, "new", nil))
	wantErr(t, read.Create(ctx, "new", nil), store.ErrConflict)
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.spoke < 50 {
		t.Errorf("the ghost answered only %d reads", g.spoke)
	}
}
