package audit_test

import (
	"bytes"
	"context"
	"crypto"
	"crypto/ed25519"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"connectrpc.com/connect/v2"
	"github.com/secure-systems-lab/go-securesystemslib/dsse"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/audit/publiclog"
	. "github.com/assize/assize/internal/server/servertest"
)

// publicKey is a dsse.Verifier.
type publicKey ed25519.PublicKey

func (k publicKey) KeyID() (string, error)   { return dsse.SHA256KeyID(k.Public()) }
func (k publicKey) Public() crypto.PublicKey { return ed25519.PublicKey(k) }

func (k publicKey) Verify(_ context.Context, data, signature []byte) error {
	if !ed25519.Verify(ed25519.PublicKey(k), data, signature) {
		return errors.New("the signature does not match")
	}
	return nil
}

func TestAStockLibraryVerifiesAnAttestationThatNamesNoReviewer(t *testing.T) {
	t.Parallel()
	e, ctx := Start(t), t.Context()
	ana, platform, file := e.User("Ana"), e.User("Platform", "platform"), e.Upload("paper.pdf", "application/pdf", []byte("A paper."))
	attest := func(id string) (*v1.AttestProcessResponse, error) {
		return platform.AttestProcess(ctx, &v1.AttestProcessRequest{ProcessId: id})
	}
	first := e.Begin(e.Publish(PanelOf(1)), &v1.Subject{Id: "s", Artifacts: []*ev.Artifact{file}})
	Refused(attest(first))(t, connect.CodeFailedPrecondition, "not_decided", "running")
	e.Review(ana, first, "panel", Fail)
	id := Must(e.Admin.RetryProcess(ctx, &v1.RetryProcessRequest{ProcessId: first, Reason: "Ana misread it.", DropUserIds: []string{ana.ID}}))(t).Started.Process.Id
	e.Review(ana, id, "panel", Pass)
	Refused(attest(first))(t, connect.CodeFailedPrecondition, "not_decided", "replaced by "+id)

	var envelope dsse.Envelope
	Must(0, json.Unmarshal([]byte(Must(attest(id))(t).Envelope), &envelope))(t)
	verifier := Must(dsse.NewEnvelopeVerifier(publicKey(Must(directory.ParsePublicKey(e.Keys().PublicKey))(t))))(t)
	Must(verifier.Verify(ctx, &envelope))(t)
	payload, record := Must(envelope.DecodeB64Payload())(t), e.ExportVerified(id).Record
	WantMentions(t, []string{string(payload)},
		`"subject":[{"name":"paper.pdf","digest":{"sha256":"`+file.Sha256+`"}}]`, `"process_id":"`+id+`","status":"completed","outcome":"accept"`,
		`"earlier":[{"process_id":"`+first+`","status":"completed","outcome":"reject"}]`, `"protocol_hash":"`+record.Protocol.ContentHash, `"head_hash":"`+record.Head.Hash)
	if strings.Contains(string(payload), "usr_") || strings.Contains(string(payload), "misread") {
		t.Errorf("it names someone: %s", payload)
	}
	var said struct{ Predicate struct{ Proof string } }
	Must(0, json.Unmarshal(payload, &said))(t)
	Must(publiclog.Trust{Key: e.Keys().PublicKey}.CheckProof(said.Predicate.Proof, publiclog.Entry(Must(hex.DecodeString(record.Head.Hash))(t)), e.Keys().Keys))(t)

	envelope.Payload = base64.StdEncoding.EncodeToString(bytes.Replace(payload, []byte("reject"), []byte("accept"), 1))
	if _, err := verifier.Verify(ctx, &envelope); err == nil {
		t.Error("a changed statement verifies")
	}
}
