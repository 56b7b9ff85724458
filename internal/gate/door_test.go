package gate_test

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"connectrpc.com/connect/v2"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/server"
	. "github.com/assize/assize/internal/server/servertest"
	"github.com/assize/assize/internal/store/storetest"
)

// A muffler stands between an engine and its NATS server. While it is on, it
// lets an append through and holds back everything that the server answers.
type muffler struct {
	on atomic.Bool
	// held is locked for writing from that append until the test lets go.
	held sync.RWMutex
}

type writerFunc func(data []byte) (int, error)

func (write writerFunc) Write(data []byte) (int, error) { return write(data) }

func (m *muffler) listen(t *testing.T, natsURL string) string {
	listener := Must(net.Listen("tcp", "127.0.0.1:0"))(t)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			engine, err := listener.Accept()
			if err != nil {
				return
			}
			nats, err := net.Dial("tcp", strings.TrimPrefix(natsURL, "nats://"))
			if err != nil {
				return
			}
			go func() {
				defer nats.Close()
				_, _ = io.Copy(writerFunc(func(data []byte) (int, error) {
					if bytes.Contains(data, []byte("PUB assize.log.")) && m.on.CompareAndSwap(true, false) {
						m.held.Lock()
					}
					return nats.Write(data)
				}), engine)
			}()
			go func() {
				defer engine.Close()
				_, _ = io.Copy(writerFunc(func(data []byte) (int, error) {
					m.held.RLock()
					defer m.held.RUnlock()
					return engine.Write(data)
				}), nats)
			}()
		}
	}()
	return "nats://" + listener.Addr().String()
}

func TestTheAdviceAfterATimeoutIsTrueOfTheCall(t *testing.T) {
	t.Parallel()
	const safe = "send the same request again, which records nothing twice"
	for _, c := range []struct{ procedure, body, advice string }{
		{"DirectoryService/CreateUser", `{"id": "usr_0000000ben", "display_name": "Ben"}`, safe},
		{"DirectoryService/CreateUser", `{"display_name": "Ben"}`, "again with the id usr_"},
		{"DirectoryService/CreateCampaign", `{"name": "Spring"}`, "again with the id cmp_"},
		{"DirectoryService/CreateToken", `{"review_only": true}`, "nobody has its secret"},
		{"ReviewService/ClaimNextReview", `{}`, "list your assignments"},
	} {
		t.Run(c.advice, func(t *testing.T) {
			t.Parallel()
			var link muffler
			e := Start(t, func(o *server.Options) { o.NATSURL = link.listen(t, storetest.Server(t)) })
			caller := e.User("Ana", "admin", "reviewer")
			e.Begin(e.Publish(PanelOf(1)), &v1.Subject{Id: "s"})
			link.on.Store(true)
			status, reply := PostJSON(t, e.URL(), caller.Token, c.procedure, c.body)
			if !link.on.Load() {
				link.held.Unlock()
			}
			if status != http.StatusServiceUnavailable || !strings.Contains(reply, c.advice) || (c.advice != safe && strings.Contains(reply, safe)) {
				t.Fatalf("got %d %s", status, reply)
			}
			if id := regexp.MustCompile(`usr_\w+`).FindString(reply); id != "" {
				Must(caller.CreateUser(t.Context(), &v1.CreateUserRequest{Id: id, DisplayName: "Ben"}))(t)
				if users := Must(caller.ListUsers(t.Context(), new(v1.ListUsersRequest)))(t).Users; len(users) != 3 || users[2].DisplayName != "Ben" {
					t.Errorf("following the advice leaves %v", users)
				}
			}
		})
	}
}

func TestALongRequestEndsWhenItsCallerCouldSeeLess(t *testing.T) {
	t.Parallel()
	e := Start(t)
	user, ctx := e.User("Ana"), t.Context()
	noise := make([]byte, 24<<20) // it cannot be compressed, and is more than the sockets hold
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	file := e.Upload("data.bin", "application/octet-stream", noise)
	id := e.Begin(e.Publish(PanelOf(1)), &v1.Subject{Id: "s", Artifacts: []*ev.Artifact{file}})
	uri := Must(e.Admin.ListMaterials(ctx, &v1.ListMaterialsRequest{ProcessId: id}))(t).Materials[0].Uri
	for reason, roles := range map[string][]string{"blinded": {"auditor", "reviewer"}, "wrong_role": {"author"}} {
		e.SetRoles(user, "auditor")
		stream := Must(user.ReadMaterial(ctx, &v1.ReadMaterialRequest{Uri: uri}))(t)
		Must(stream.Receive())(t)
		e.SetRoles(user, roles...)
		var err error
		for slowly := time.Tick(20 * time.Millisecond); err == nil; <-slowly {
			_, err = stream.Receive()
		}
		Refused(0, err)(t, connect.CodePermissionDenied, reason)
	}
}
