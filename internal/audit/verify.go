package audit

import (
	"encoding/hex"
	"errors"
	"fmt"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/protocol"
)

// Verified is what a record was found to hold.
type Verified struct {
	Record *v1.Record
	Keys   directory.Keys
	// Processes are as their commits, each decided again, leave them.
	Processes []*aggregate.Process
	Commits   int
	// Materials counts the distinct files that the record names, and Files those that it holds.
	Materials, Files int
}

// Verify checks a record against a public key that the auditor trusts, and
// decides every commit again. A commit that fails is named by a *Difference.
func Verify(parsed *Parsed, trustedKey string) (*Verified, error) {
	v := &Verified{Record: parsed.Record, Keys: parsed.Record.Keys, Files: len(parsed.Files)}
	if err := checkSignature(parsed.Record, trustedKey); err != nil {
		return nil, err
	}
	if err := v.process(parsed.Record); err != nil {
		return nil, err
	}
	named := map[string]bool{}
	for _, process := range v.Processes {
		for _, material := range process.AllMaterials() {
			named[material.Sha256] = true
		}
	}
	for hash := range parsed.Files {
		if !named[hash] {
			return nil, fmt.Errorf("the record holds a file, %s, that no commit names", hash)
		}
	}
	v.Materials = len(named)
	return v, nil
}

func checkSignature(record *v1.Record, trustedKey string) error {
	if _, err := directory.ParsePublicKey(trustedKey); err != nil {
		return err
	}
	keys, head := directory.Keys(record.Keys), record.Head
	if err := keys.Check(); err != nil {
		return fmt.Errorf("the record's chain of keys is broken: %w", err)
	}
	signer, trusted := keys.Index(head.GetPublicKey()), keys.Index(trustedKey)
	if signer < 0 || trusted > signer || trusted < keys.Root(signer) {
		return fmt.Errorf("the record is signed by %.72q, which is neither your key nor one that yours endorsed", head.GetPublicKey())
	}
	if !headStatement(record).SignedBy(head.PublicKey, head.Signature) {
		return errors.New("the signature does not match the record's head: it was changed after it was signed")
	}
	return nil
}

func (v *Verified) process(record *v1.Record) error {
	text, err := protojson.Marshal(record.Protocol.GetDocument())
	if err != nil {
		return err
	}
	document, err := protocol.Load(text)
	if err != nil {
		return fmt.Errorf("the record's protocol cannot be run: %w", err)
	}
	if document.Hash != record.Protocol.ContentHash {
		return fmt.Errorf("the protocol was changed: its hash is %s, and the record says %.80q", document.Hash, record.Protocol.ContentHash)
	}
	process := aggregate.New(aggregate.NewPlan(record.Protocol.Id, document))
	if err := v.chain(record, func(commit *ev.Commit) error { return Redecide(process, commit) }); err != nil {
		return err
	}
	if got := process.Progress; got.Status != record.Status || got.Outcome != record.Outcome {
		return fmt.Errorf("the record says %s and %s, and its commits give %s and %s", record.Status, record.Outcome, got.Status, got.Outcome)
	}
	v.Processes = append(v.Processes, process)
	return nil
}

// chain hands each commit to decide, having checked its link and its readable
// form, and then checks that the chain ends at the signed head.
func (v *Verified) chain(record *v1.Record, decide func(*ev.Commit) error) error {
	name := aggregateOf(record)
	var head events.Head
	for _, listed := range record.Commits {
		commit, next, err := head.Next(name, listed.Stored)
		switch {
		case err != nil:
		case next.Version > record.Head.Version:
			err = errors.New("it comes after the signed head")
		case !proto.Equal(commit, listed.Readable):
			err = errors.New("its readable form differs from its stored bytes")
		}
		if err != nil {
			return &Difference{name, head.Version + 1, err}
		}
		if err := decide(commit); err != nil {
			return err
		}
		head = next
	}
	switch {
	case head.Version == 0 || head.Version < record.Head.Version:
		return &Difference{name, head.Version + 1, fmt.Errorf("it is missing: the signed head is commit %d", record.Head.Version)}
	case hex.EncodeToString(head.Hash[:]) != record.Head.Hash:
		return &Difference{name, head.Version, errors.New("its hash is not the one that was signed")}
	}
	v.Commits += len(record.Commits)
	return nil
}
