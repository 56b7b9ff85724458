package audit

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"math"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/directory"
)

const receiptFormat = "assize.receipt/v1"

// Receipt returns the unsigned receipt of a completed assignment, or nil. The receipt's salt is a
// hash of the commit's salt, so it does not reveal that salt.
func Receipt(process *aggregate.Process, assignmentID string) *v1.Receipt {
	answer := process.Answer(assignmentID)
	if answer == nil {
		return nil
	}
	salt := sha256.Sum256(append([]byte(receiptFormat), process.AnswerSalt(assignmentID)...))
	return &v1.Receipt{
		ProcessId: process.Progress.Id, AssignmentId: assignmentID,
		Salt: hex.EncodeToString(salt[:16]), AnswerHash: hashAnswer(salt[:16], answer),
	}
}

// hashAnswer hashes the salt and then each field, prefixed with its length in four bytes.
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
	input := append(make([]byte, 0, 1024), salt...)
	for _, field := range fields {
		input = append(binary.BigEndian.AppendUint32(input, uint32(len(field))), field...)
	}
	sum := sha256.Sum256(input)
	return hex.EncodeToString(sum[:])
}

func receiptStatement(receipt *v1.Receipt) directory.Statement {
	return directory.Statement{receiptFormat, receipt.ProcessId, receipt.AssignmentId, receipt.AnswerHash}
}

// SignReceipt signs a receipt in place.
func SignReceipt(receipt *v1.Receipt, key *directory.Key) {
	receipt.PublicKey, receipt.Signature = key.Public, key.Sign(receiptStatement(receipt))
}

// CheckReceipt checks that the engine gave the receipt, and that its answer is
// in the verified record, unchanged.
func (v *Verified) CheckReceipt(receipt *v1.Receipt) error {
	if v.Keys.Index(receipt.PublicKey) < 0 {
		return errors.New("the receipt's key is not among the record's keys")
	}
	if !receiptStatement(receipt).SignedBy(receipt.PublicKey, receipt.Signature) {
		return errors.New("the receipt's signature does not match it: it was changed after it was signed")
	}
	for _, process := range v.Processes {
		if process.Progress.Id != receipt.ProcessId {
			continue
		}
		switch recorded := Receipt(process, receipt.AssignmentId); {
		case recorded == nil && process.Progress.Status == aggregate.Running:
			return errors.New("the record does not hold the receipt's answer; it is of a running process, so export it again")
		case recorded == nil:
			return errors.New("the engine signed this receipt, and the record does not hold its answer: the record was rewritten")
		case recorded.AnswerHash != receipt.AnswerHash:
			return errors.New("the engine signed this receipt, and the record holds a different answer: the record was rewritten")
		case recorded.Salt != receipt.Salt:
			return errors.New("the receipt's salt was changed")
		}
		return nil
	}
	return fmt.Errorf("the receipt is for another process, %.40q", receipt.ProcessId)
}
