package audit

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"time"

	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/aggregate/history"
	"github.com/assize/assize/internal/events"
)

const (
	statementType = "https://in-toto.io/Statement/v1"
	payloadType   = "application/vnd.in-toto+json"
	decisionType  = "urn:assize:decision:v1"
)

type envelope struct {
	PayloadType string      `json:"payloadType"`
	Payload     []byte      `json:"payload"`
	Signatures  []signature `json:"signatures"`
}

// signature has no key id, because libraries differ in how they derive one and pass over any other.
type signature struct {
	KeyID string `json:"keyid"`
	Sig   []byte `json:"sig"`
}

type statement struct {
	Type          string     `json:"_type"`
	Subject       []resource `json:"subject"`
	PredicateType string     `json:"predicateType"`
	Predicate     decision   `json:"predicate"`
}

type resource struct {
	Name   string `json:"name"`
	Digest struct {
		SHA256 string `json:"sha256"`
	} `json:"digest"`
}

func resourceOf(name, hash string) (r resource) {
	r.Name, r.Digest.SHA256 = name, hash
	return r
}

// decision must neither name nor count reviewers, so it has the last commit's hash but not its version.
type decision struct {
	ending
	EndedAt      time.Time  `json:"ended_at"`
	SubjectID    string     `json:"subject_id"`
	BodySHA256   string     `json:"body_sha256"`
	Fields       []resource `json:"fields,omitempty"`
	ProtocolID   string     `json:"protocol_id"`
	ProtocolHash string     `json:"protocol_hash"`
	Purpose      string     `json:"purpose"`
	Earlier      []ending   `json:"earlier"`
	EarlierCount int        `json:"earlier_count"`
	HeadHash     string     `json:"head_hash"`
	Proof        string     `json:"proof"`
}

type ending struct {
	ProcessID string `json:"process_id"`
	Status    string `json:"status"`
	Outcome   string `json:"outcome"`
}

func endingOf(entry history.Entry) ending {
	return ending{entry.ID, events.Word(entry.Status), events.Word(entry.Outcome)}
}

// Attestation is what is needed to attest a process that has an outcome.
type Attestation struct {
	Process *aggregate.Process
	Head    events.Head
	// Earlier is the latest of its subject's earlier processes, as they stand now.
	Earlier history.History
	// Proof puts the head in the public log.
	Proof string
}

// Sign returns an in-toto statement of the decision in a DSSE envelope. The statement's subjects are
// the artifacts that were reviewed or, if there are none, the fields or else the body.
func (a Attestation) Sign(key *directory.Key) ([]byte, error) {
	progress, started := a.Process.Progress, a.Process.Started
	said := statement{Type: statementType, PredicateType: decisionType, Predicate: decision{
		ending: endingOf(aggregate.EntryOf(progress, nil)), EndedAt: progress.EndedAt.AsTime(),
		SubjectID: started.Subject.Id, BodySHA256: fmt.Sprintf("%x", sha256.Sum256([]byte(started.Subject.BodyMd))),
		ProtocolID: started.ProtocolId, ProtocolHash: started.ProtocolHash, Purpose: a.Process.Plan.Purpose,
		Earlier: []ending{}, EarlierCount: max(len(a.Earlier), int(started.EarlierProcessCount)), HeadHash: a.Head.Hex(), Proof: a.Proof,
	}}
	for _, earlier := range a.Earlier {
		said.Predicate.Earlier = append(said.Predicate.Earlier, endingOf(earlier))
	}
	for _, artifact := range started.Subject.Artifacts {
		if !artifact.StageEvidence {
			said.Subject = append(said.Subject, resourceOf(artifact.Key, artifact.Sha256))
		}
	}
	for _, field := range started.Subject.Fields {
		said.Predicate.Fields = append(said.Predicate.Fields, resourceOf(field.Name, fmt.Sprintf("%x", sha256.Sum256([]byte(field.Text)))))
	}
	if len(said.Subject) == 0 {
		said.Subject = said.Predicate.Fields
	}
	if len(said.Subject) == 0 {
		said.Subject = []resource{resourceOf(started.Subject.Id, said.Predicate.BodySHA256)}
	}
	payload, err := json.Marshal(said)
	if err != nil {
		return nil, err
	}
	signed := key.SignBytes(fmt.Appendf(nil, "DSSEv1 %d %s %d %s", len(payloadType), payloadType, len(payload), payload))
	return json.Marshal(envelope{payloadType, payload, []signature{{Sig: signed}}})
}
