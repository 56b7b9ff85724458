package material_test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"connectrpc.com/connect/v2"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/server"
	. "github.com/assize/assize/internal/server/servertest"
)

func TestUploadsAndTheStartsThatNameThem(t *testing.T) {
	t.Parallel()
	e, ctx := Start(t, func(o *server.Options) { o.MaxArtifactBytes = 5 }), t.Context()
	url, bearer, hash := e.URL()+"/artifacts", "Bearer "+e.Admin.Token, fmt.Sprintf("%x", sha256.Sum256([]byte("12345")))
	WantResponse(t, "POST", url, "12345", 200, `{"sha256":"`+hash+`","size":5}`, "Authorization", bearer)
	WantResponse(t, "POST", url, "123456", 429, "too_large", "Authorization", bearer)
	WantResponse(t, "POST", url, "1", 400, "--data-binary", "Authorization", bearer, "Content-Type", "multipart/form-data; boundary=x")
	WantResponse(t, "POST", url, "1", 403, "wrong_role", "Authorization", "Bearer "+e.User("ana").Token)
	Refused(e.Admin.Upload(ctx, []byte("123456")))(t, connect.CodeResourceExhausted, "too_large")

	protocolID := e.Publish(PanelOf(1))
	for mention, artifact := range map[string]*ev.Artifact{
		`hash of "paper"`: {Sha256: strings.Repeat("0", 64)},
		`"paper" has 5`:   {Sha256: hash, Size: 4},
		"0/url":           {Sha256: hash, Url: "JavaScript:alert(1)"},
		"data:":           {Sha256: hash, Url: "data:text/html,x"},
	} {
		artifact.Key, artifact.MediaType = "paper", "text/plain"
		subject := &v1.Subject{Id: "s", Title: "T", NoSubmitter: true, Artifacts: []*ev.Artifact{artifact}}
		Refused(e.Admin.StartProcess(ctx, &v1.StartProcessRequest{ProtocolId: protocolID, Subject: subject}))(t, connect.CodeInvalidArgument, "invalid_subject", mention)
	}

	spool := filepath.Join(e.Options.DataDir, "uploads")
	wantEmpty := func() {
		t.Helper()
		if left := Must(os.ReadDir(spool))(t); len(left) > 0 {
			t.Errorf("left %v", left)
		}
	}
	wantEmpty()
	e.Stop()
	Must(0, os.WriteFile(filepath.Join(spool, "1.assize-upload"), nil, 0o600))(t)
	e.Restart()
	wantEmpty()
}
