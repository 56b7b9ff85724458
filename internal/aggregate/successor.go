package aggregate

import (
	"google.golang.org/protobuf/proto"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
)

// RetryOf returns the command that starts a retry of an inconclusive process under this plan. The
// retry's id is derived from the earlier process's id alone, so a process has at most one retry.
func (plan *Plan) RetryOf(earlier *Process) (Start, error) {
	id, status := earlier.Progress.Id, earlier.Progress.Status
	switch {
	case status != ev.ProcessStatus_PROCESS_STATUS_INCONCLUSIVE:
		return Start{}, refusal.InvalidRequest.New("%s is %s, and only an inconclusive process can be retried", id, events.Word(status))
	case earlier.Started.RunId != "":
		return Start{}, refusal.InvalidRequest.New("%s is a stage of %s; start a new run instead", id, earlier.Started.RunId)
	case plan.Purpose != earlier.Plan.Purpose:
		// Otherwise the reports in an audit's bundle could reach reviewers who are meant to judge afresh.
		return Start{}, refusal.InvalidRequest.New("the purpose of %s is %s, so it cannot be retried under a protocol for %s", id, earlier.Plan.Purpose, plan.Purpose)
	}
	subject := proto.CloneOf(earlier.Started.Subject)
	subject.RetriedProcessId = id
	return Start{Subject: subject}, nil
}

// AuditOf returns the command that starts an audit of a finished process under this plan, or
// refuses a subject that does not suit the plan. The idempotency key names both the plan and the
// process, so a repeat finds the same audit. An empty campaignID keeps the subject's own campaign.
func (plan *Plan) AuditOf(audited *Process, campaignID string) (Start, error) {
	subject := proto.CloneOf(audited.Started.Subject)
	subject.AuditedProcessId, subject.RetriedProcessId = audited.Progress.Id, ""
	if campaignID != "" {
		subject.CampaignId = campaignID
	}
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
	start := Start{IdempotencyKey: "audit/" + plan.ID + "/" + audited.Progress.Id, Subject: subject}
	return start, problems.Refuse(refusal.InvalidSubject, "its subject does not suit the audit protocol")
}
