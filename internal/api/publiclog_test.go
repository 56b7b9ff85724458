package api_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"net/http"
	"testing"

	"filippo.io/torchwood"
	"golang.org/x/mod/sumdb/note"

	v1 "github.com/assize/assize/gen/assize/v1"
	. "github.com/assize/assize/internal/server/servertest"
)

func TestAStockClientReadsEveryEntryOfThePublicLog(t *testing.T) {
	t.Parallel()
	e, ctx := Start(t), t.Context()
	protocolID := e.Publish(PanelOf(1))
	for i := range 530 {
		e.Begin(protocolID, &v1.Subject{Id: fmt.Sprint(i)})
		if i == 300 {
			e.Stop()
			e.Restart()
		}
	}
	stored, verifier := e.StoredCommits(), Must(note.NewVerifier(e.Keys().NoteKey))(t)
	fetcher := Must(torchwood.NewTileFetcher(e.URL() + "/log"))(t)
	policy := torchwood.ThresholdPolicy(2, torchwood.OriginPolicy(e.Keys().Origin), torchwood.SingleVerifierPolicy(verifier))
	checkpoint, _, err := torchwood.VerifyCheckpoint(Must(fetcher.ReadEndpoint(ctx, "checkpoint"))(t), policy)
	client, read := Must(torchwood.NewClient(fetcher))(t), 0
	for i, entry := range client.AllEntries(ctx, Must(checkpoint, err)(t).Tree, 0) {
		if want := sha256.Sum256(stored[i]); !bytes.Equal(entry, want[:]) {
			t.Fatalf("entry %d is %x", i, entry)
		}
		read++
	}
	if client.Err() != nil || read != len(stored) || read < 530 {
		t.Errorf("read %d of %d entries: %v", read, len(stored), client.Err())
	}

	for path, status := range map[string]int{
		"0/000.p/7": 200, "1/000.p/2": 200, "entries/001": 200,
		"0/002": 404, "63/000": 404, "0/0": 404, "data/000": 404, "0/000.p/0": 404, "-1/000": 404,
	} {
		WantResponse(t, http.MethodGet, e.URL()+"/log/tile/"+path, "", status, "")
	}
}
