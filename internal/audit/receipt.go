package audit

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"google.golang.org/protobuf/proto"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/audit/publiclog"
	"github.com/assize/assize/internal/events"
)

const (
	receiptFormat = "assize.receipt/v2"
	// firstReceiptFormat binds only the answer. Every version derives its salt from this name.
	firstReceiptFormat = "assize.receipt/v1"
)

// Receipt returns the unsigned receipt of a completed assignment. head is the commit that completed
// it, and logIndex that commit's entry in the public log.
//
// The receipt leaves out the commit's version, which would count other reviewers' actions. Its salt is
// a hash of the commit's salt, because with that salt the rest of the commit could be guessed.
func Receipt(process *aggregate.Process, assignmentID string, head events.Head, logIndex uint64) *v1.Receipt {
	assignment, salt := process.Assignment(assignmentID), sha256.Sum256(append([]byte(firstReceiptFormat), process.AnswerSalt(assignmentID)...))
	return &v1.Receipt{
		Format: receiptFormat, ProcessId: process.Progress.Id, AssignmentId: assignmentID, UserId: assignment.UserId, AnsweredAt: proto.CloneOf(assignment.EndedAt),
		Salt: hex.EncodeToString(salt[:16]), AnswerHash: hashAnswer(salt[:16], process.Answer(assignmentID)), CommitHash: head.Hex(), LogIndex: logIndex,
		SubjectHash: hashSubject(salt[:16], process.Started.Subject),
	}
}

// hashSubject lets a receipt be checked against a retry, whose record lacks the commit that the receipt
// names. It leaves out whatever can be hidden from a reviewer, who could test guesses against it.
func hashSubject(salt []byte, subject *ev.Subject) string {
	fields := []string{subject.Title, subject.BodyMd, strconv.Itoa(len(subject.Fields))}
	for _, field := range subject.Fields {
		fields = append(fields, field.Name, field.Text)
	}
	for _, artifact := range subject.Artifacts {
		if !artifact.StageEvidence {
			fields = append(fields, artifact.Key, artifact.Sha256)
		}
	}
	return hashFields(salt, fields)
}

func hashAnswer(salt []byte, answer *ev.Answer) string {
	var confidence []byte
	if answer.Confidence != nil {
		confidence = binary.BigEndian.AppendUint64(nil, math.Float64bits(*answer.Confidence))
	}
	assistance := answer.Assistance
	fields := []string{answer.ResponseJson, answer.RationaleMd, string(confidence), assistance.GetProvider(), assistance.GetModel(), assistance.GetConfigJson()}
	for _, citation := range answer.Citations {
		fields = append(fields, citation.Uri, citation.Locator, citation.Quote)
	}
	return hashFields(salt, fields)
}

// hashFields hashes the salt and then each field, prefixed with its length in four bytes.
func hashFields(salt []byte, fields []string) string {
	input := append(make([]byte, 0, 1024), salt...)
	for _, field := range fields {
		input = append(binary.BigEndian.AppendUint32(input, uint32(len(field))), field...)
	}
	sum := sha256.Sum256(input)
	return hex.EncodeToString(sum[:])
}

// BindsCommit reports whether a receipt binds its reviewer, time and commit. One of version 1 binds only its answer.
func BindsCommit(receipt *v1.Receipt) bool { return receipt.Format != "" }

func receiptStatement(receipt *v1.Receipt) directory.Statement {
	if !BindsCommit(receipt) {
		return directory.Statement{firstReceiptFormat, receipt.ProcessId, receipt.AssignmentId, receipt.AnswerHash}
	}
	return directory.Statement{
		receipt.Format, receipt.ProcessId, receipt.AssignmentId, receipt.AnswerHash,
		receipt.Salt, receipt.UserId, receipt.AnsweredAt.AsTime().Format(time.RFC3339Nano), receipt.CommitHash, strconv.FormatUint(receipt.LogIndex, 10), receipt.SubjectHash,
	}
}

// SignReceipt signs a receipt in place.
func SignReceipt(receipt *v1.Receipt, key *directory.Key) {
	receipt.PublicKey, receipt.Signature = key.Public, key.Sign(receiptStatement(receipt))
}

func checkReceiptSignature(receipt *v1.Receipt, keys directory.Keys) error {
	unsigned := !BindsCommit(receipt) && (receipt.UserId != "" || receipt.AnsweredAt != nil || receipt.CommitHash != "" || receipt.LogIndex != 0 || receipt.SubjectHash != "")
	switch {
	case BindsCommit(receipt) && receipt.Format != receiptFormat:
		return fmt.Errorf("the receipt's format is %.40q, and this program reads up to %s", receipt.Format, receiptFormat)
	case keys.Index(receipt.PublicKey) < 0:
		return errors.New("the receipt's key is not among the engine's keys")
	case unsigned || !receiptStatement(receipt).SignedBy(receipt.PublicKey, receipt.Signature):
		return errors.New("the receipt's signature does not match it: it was changed after it was signed")
	}
	return nil
}

// CheckReceipt checks that the engine gave the receipt, and that the verified record agrees with all
// that it binds. The record may be that of a retry which carried the answer.
func (v *Verified) CheckReceipt(receipt *v1.Receipt) error {
	if err := checkReceiptSignature(receipt, v.Keys); err != nil {
		return err
	}
	id := receipt.AssignmentId
	for _, process := range v.Processes {
		own, held := process.Progress.Id == receipt.ProcessId, process.Answer(id) != nil
		switch {
		case own && held:
			commit := v.commitsOf(receipt.ProcessId)[process.AnswerCommit(id)-1]
			return compareReceipt(receipt, process, fmt.Sprintf("%x", sha256.Sum256(commit.Stored)))
		case held && process.Origin(id).GetProcessId() == receipt.ProcessId:
			return compareReceipt(receipt, process, process.Origin(id).CommitHash)
		case own && process.Progress.Status == aggregate.Running:
			return errors.New("the record does not hold the receipt's answer; it is of a running process, so export it again")
		case own:
			return errRewritten("does not hold its answer")
		}
		for _, earlier := range process.Progress.EarlierAnswers {
			if earlier.AssignmentId == id && !earlier.Carried {
				return fmt.Errorf("the receipt's answer is in an earlier process, %.40q, and in this retry it was %s", receipt.ProcessId, aggregate.Fate(earlier))
			}
		}
	}
	return fmt.Errorf("the receipt is for another process, %.40q", receipt.ProcessId)
}

// HoldsCommitOf reports whether the record is that of a receipt's own process. A retry's record has
// only its own word for the commit that first recorded a carried answer.
func (v *Verified) HoldsCommitOf(receipt *v1.Receipt) bool {
	return slices.ContainsFunc(v.Processes, func(process *aggregate.Process) bool { return process.Progress.Id == receipt.ProcessId })
}

func (v *Verified) commitsOf(processID string) []*v1.RecordCommit {
	for _, nested := range v.Record.Processes {
		if nested.ProcessId == processID {
			return nested.Commits
		}
	}
	return v.Record.Commits
}

func compareReceipt(receipt *v1.Receipt, process *aggregate.Process, commitHash string) error {
	assignment := process.Assignment(receipt.AssignmentId)
	salt, err := hex.DecodeString(receipt.Salt)
	switch {
	case err != nil || len(salt) != events.SaltBytes:
		return errors.New("the receipt's salt was changed")
	case hashAnswer(salt, process.Answer(assignment.Id)) != receipt.AnswerHash:
		return errRewritten("holds a different answer")
	case !BindsCommit(receipt):
		return nil
	case assignment.UserId != receipt.UserId:
		return errRewritten("gives its answer to another reviewer")
	case !proto.Equal(assignment.EndedAt, receipt.AnsweredAt):
		return errRewritten("gives its answer another time")
	case hashSubject(salt, process.Started.Subject) != receipt.SubjectHash:
		return errRewritten("has another subject, or other files")
	case commitHash != receipt.CommitHash:
		return errRewritten("differs in that answer's commit, or in something before it")
	}
	return nil
}

func errRewritten(how string) error {
	return fmt.Errorf("the engine signed this receipt, and the record %s: the record was rewritten", how)
}

// ErrNotInLog means that the public log ends before the entry that a receipt names.
var ErrNotInLog = errors.New("the engine signed this receipt, and the public log ends before its commit: the answer was lost")

// CheckReceiptInLog checks that the engine gave the receipt, and that its commit is in the public log.
func CheckReceiptInLog(receipt *v1.Receipt, keys directory.Keys, checkpoint *publiclog.Checkpoint, tiles publiclog.Tiles) error {
	if err := checkReceiptSignature(receipt, keys); err != nil {
		return err
	}
	entry, err := hex.DecodeString(receipt.CommitHash)
	switch {
	case err != nil || len(entry) != sha256.Size:
		return errors.New("the receipt is of version 1, and names no commit; get it again from the engine")
	case receipt.LogIndex >= uint64(checkpoint.N):
		return ErrNotInLog
	}
	held, err := checkpoint.Holds(int64(receipt.LogIndex), publiclog.Entry(entry), tiles)
	if err == nil && !held {
		err = fmt.Errorf("the engine signed this receipt, and the public log has another commit at entry %d: the log was rewritten", receipt.LogIndex)
	}
	return err
}
