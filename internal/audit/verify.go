package audit

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/aggregate/run"
	"github.com/assize/assize/internal/audit/publiclog"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/protocol"
)

// Verified is what a record was found to hold.
type Verified struct {
	Record *v1.Record
	Keys   directory.Keys
	// Processes holds the state of each process after its commits were decided again.
	Processes []*aggregate.Process
	// Run is set if this is the record of a run.
	Run     *run.Run
	Commits int
	// Materials counts the distinct files that the record names, and Files those that it holds.
	Materials, Files int
	// Included is where the public log has the latest of its commits. It is nil for a record of version 1.
	Included *publiclog.Included
}

// Verify checks a record against what the auditor trusts, and decides every
// commit again. A commit that fails is named by a *Difference.
func Verify(parsed *Parsed, trust publiclog.Trust) (*Verified, error) {
	records := append([]*v1.Record{parsed.Record}, parsed.Record.Processes...)
	for _, record := range records {
		if err := checkSignature(record, trust); err != nil {
			return nil, err
		}
	}
	v, err := Check(parsed.Record)
	if err != nil {
		return nil, err
	}
	for _, record := range records {
		if err := v.checkProof(record, trust); err != nil {
			return nil, err
		}
	}
	named := map[string]bool{}
	if v.Run != nil {
		for _, artifact := range v.Run.Artifacts() {
			named[artifact.Sha256] = true
		}
	}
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
	v.Materials, v.Files = len(named), len(parsed.Files)
	return v, nil
}

// Check is Verify without the signatures, the proof and the files.
func Check(record *v1.Record) (v *Verified, err error) {
	v = &Verified{Record: record, Keys: record.Keys}
	if record.RunId != "" {
		return v, v.run(record)
	}
	_, _, err = v.process(record)
	return v, err
}

// History says what the record shows of its subject's other processes, and of their answers. It can
// name a later process only if a retry cancelled this one.
func (v *Verified) History() (sentences []string) {
	for _, process := range v.Processes {
		n := Narrator{Process: process, Name: namedByID.Name}
		sentences = append(sentences, n.Before()...)
		for i, answer := range process.Progress.EarlierAnswers {
			earlier := process.Started.EarlierAnswers[i]
			sentences = append(sentences, fmt.Sprintf("The answer of %s to %s in %s: %s", n.author(earlier.UserId, earlier.Hosted), earlier.NodeId, earlier.ProcessId, aggregate.Fate(answer)))
		}
		if retry := process.Progress.ReplacingRetry; retry != nil {
			sentences = append(sentences, n.After(&v1.Process{ReplacedByProcessId: aggregate.SuccessorID(process.Progress.Id), ReplacingRetry: retry})...)
		}
	}
	return sentences
}

func checkSignature(record *v1.Record, trust publiclog.Trust) error {
	signers, err := trust.Signers(record.Keys)
	if err != nil {
		return err
	}
	head := record.Head
	if signers.Index(head.GetPublicKey()) < 0 {
		return fmt.Errorf("the record is signed by %.72q, which is neither your key nor one that yours endorsed", head.GetPublicKey())
	}
	if !headStatement(record).SignedBy(head.PublicKey, head.Signature) {
		return errors.New("the signature does not match the record's head: it was changed after it was signed")
	}
	return nil
}

// ErrUnproved refuses to check a record of version 1 against the public log.
var ErrUnproved = errors.New("the record is of version 1, and has no proof that it is in the public log; export it again")

// checkProof checks that a record's last commit is in the public log. The records of a run's
// processes must be proved by the run's own checkpoint.
func (v *Verified) checkProof(record *v1.Record, trust publiclog.Trust) error {
	last := record.Commits[len(record.Commits)-1]
	switch {
	case record.Format != v.Record.Format:
		return errors.New("the record holds a record of another format")
	case record.Format == RecordFormat:
	case record.Proof != "" || slices.ContainsFunc(record.Commits, func(c *v1.RecordCommit) bool { return c.Readable.FormatVersion > 1 }):
		return errors.New("the record says that it is of version 1, and holds what version 1 did not write")
	case trust.Policy != nil:
		return ErrUnproved
	default:
		return nil
	}
	included, err := trust.CheckProof(record.Proof, sha256.Sum256(last.Stored), record.Keys)
	switch {
	case err != nil:
		return err
	case v.Included != nil && included.Note != v.Included.Note:
		return errors.New("the record's proofs are of different checkpoints")
	case v.Included == nil || included.Index > v.Included.Index:
		v.Included = included
	}
	return nil
}

func planOf(record *v1.Record) (*aggregate.Plan, error) {
	if record.RunId != "" || record.RunStatus != 0 || record.Contract != nil || len(record.Processes) > 0 {
		return nil, errors.New("the record of a process holds what belongs to another kind of record")
	}
	text, err := protojson.Marshal(record.Protocol.GetDocument())
	if err != nil {
		return nil, err
	}
	document, err := protocol.Load(text)
	if err != nil {
		return nil, fmt.Errorf("the record's protocol cannot be run: %w", err)
	}
	if document.Hash != record.Protocol.ContentHash {
		return nil, fmt.Errorf("the protocol was changed: its hash is %s, and the record says %.80q", document.Hash, record.Protocol.ContentHash)
	}
	return aggregate.NewPlan(record.Protocol.Id, document), nil
}

func (v *Verified) process(record *v1.Record) (*aggregate.Process, events.Head, error) {
	plan, err := planOf(record)
	if err != nil {
		return nil, events.Head{}, err
	}
	process := aggregate.New(plan)
	head, err := v.chain(record, func(commit *ev.Commit) error { return Redecide(process, commit) })
	if got := process.Progress; err == nil && (got.Status != record.Status || got.Outcome != record.Outcome) {
		err = fmt.Errorf("the record says %s and %s, and its commits give %s and %s", record.Status, record.Outcome, got.Status, got.Outcome)
	}
	v.Processes = append(v.Processes, process)
	return process, head, err
}

// chain hands each commit to decide, having checked its link and its readable
// form, and then checks that the chain ends at the signed head.
func (v *Verified) chain(record *v1.Record, decide func(*ev.Commit) error) (events.Head, error) {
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
			return head, &Difference{name, head.Version + 1, err}
		}
		if err := decide(commit); err != nil {
			return head, err
		}
		head = next
	}
	switch {
	case head.Version == 0 || head.Version < record.Head.Version:
		return head, &Difference{name, head.Version + 1, fmt.Errorf("it is missing: the signed head is commit %d", record.Head.Version)}
	case head.Hex() != record.Head.Hash:
		return head, &Difference{name, head.Version, errors.New("its hash is not the one that was signed")}
	}
	v.Commits += len(record.Commits)
	return head, nil
}
