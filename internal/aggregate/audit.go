package aggregate

import (
	"cmp"

	"google.golang.org/protobuf/proto"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/aggregate/refusal"
)

// AuditOf returns the command that starts an audit of a finished process under this plan, or
// refuses a subject that does not suit the plan. The idempotency key names both the plan and the
// process, so a repeat finds the same audit. drawn is the sample that asks for it.
func (plan *Plan) AuditOf(audited *Process, drawn *ev.SampleDrawn) (Start, error) {
	subject := proto.CloneOf(audited.Started.Subject)
	subject.AuditedProcessId, subject.RetriedProcessId = audited.Progress.Id, ""
	subject.CampaignId, subject.WithoutAuditedReports = cmp.Or(drawn.CampaignId, subject.CampaignId), drawn.WithoutReports
	for _, node := range audited.Plan.Nodes {
		if node.Review == nil || node.Review.Hosted {
			continue
		}
		conflicted := append(Conflicted(node.Review, audited.Progress.Subject), subject.ConflictedUserIds...)
		for _, seat := range audited.seats(node) {
			if seat.GetStatus() == Answered {
				conflicted = append(conflicted, seat.UserId)
			}
		}
		subject.ConflictedUserIds = distinct(conflicted)
	}
	subject, problems := CheckStart("", subject)
	plan.checkFit(subject, &problems)
	start := Start{IdempotencyKey: auditKey(plan.ID, audited.Progress.Id), Subject: subject}
	return start, problems.Refuse(refusal.InvalidSubject, "its subject does not suit the audit protocol")
}

func auditKey(protocolID, auditedID string) string { return "audit/" + protocolID + "/" + auditedID }

// AuditID returns the id of a process's audit under a protocol.
func AuditID(protocolID, auditedID string) string {
	return Start{IdempotencyKey: auditKey(protocolID, auditedID)}.ProcessID(protocolID)
}
