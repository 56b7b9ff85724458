package command

import (
	"context"
	"fmt"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/catalog"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/audit"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/projection"
	"github.com/assize/assize/internal/repository"
)

const (
	maxSampleSize = 1000
	maxSeedLength = 255
)

// StartAuditSample draws a seeded sample of processes, and starts an audit of each. If any of them
// cannot be audited, it starts none. If an outage stops it part of the way, repeating the request
// starts the rest.
func (s *Service) StartAuditSample(ctx context.Context, request *v1.StartAuditSampleRequest) (*v1.StartAuditSampleResponse, error) {
	caller, err := identity.Authorize(ctx, access.StartAuditSample)
	if err != nil {
		return nil, err
	}
	plan, err := s.auditPlan(ctx, request)
	if err != nil {
		return nil, err
	}
	leftOut := new(v1.LeftOut)
	population, err := s.auditable(ctx, caller, request.Filter, plan.ID, leftOut)
	if err != nil {
		return nil, err
	}
	// Every audit is checked before any is started. Each subject is read again, so that none is kept in memory.
	drawn := audit.Draw(request.Seed, population, int(request.Size))
	for _, id := range drawn {
		err := s.checkAudit(ctx, caller, plan, id, request.CampaignId)
		if refused := refusal.As(err); refused != nil && refused.Reason.Class != refusal.TryAgain {
			message := fmt.Sprintf("no audit was started, because %s cannot be audited: %s", id, refused.Message)
			err = &refusal.Error{Reason: refused.Reason, Message: message, Problems: refused.Problems}
		}
		if err != nil {
			return nil, err
		}
	}
	response := &v1.StartAuditSampleResponse{Population: uint64(len(population)), LeftOut: leftOut}
	for _, id := range drawn {
		_, start, err := s.auditOf(ctx, plan, id, request.CampaignId)
		if err != nil {
			return nil, err
		}
		started, err := s.start(ctx, caller, plan.ID, start, false)
		if err != nil {
			return nil, err
		}
		response.Started = append(response.Started, started)
	}
	return response, nil
}

// auditOf returns a process, and the start of its audit.
func (s *Service) auditOf(ctx context.Context, plan *aggregate.Plan, auditedID, campaignID string) (*v1.Process, aggregate.Start, error) {
	audited, err := s.Repository.Process(ctx, auditedID, nil)
	if err != nil {
		return nil, aggregate.Start{}, err
	}
	start, err := plan.AuditOf(audited.Process, campaignID)
	return audited.Progress, start, err
}

// checkAudit checks that a process's audit exists or could be started.
func (s *Service) checkAudit(ctx context.Context, caller access.Caller, plan *aggregate.Plan, auditedID, campaignID string) error {
	audited, start, err := s.auditOf(ctx, plan, auditedID, campaignID)
	if err != nil {
		return err
	}
	sight, err := s.View.For(caller).Sight(ctx, audited)
	if err != nil {
		return err
	}
	checked, err := s.start(ctx, caller, plan.ID, start, true)
	// If the process is closed to the caller, they may only repeat a start that was made already.
	if closed := sight.CheckCopy(auditedID); closed != nil && (err != nil || checked.Created) {
		return closed
	}
	if checked.GetCreated() && len(checked.Warnings) > 0 { // a check gives the files that cannot be used as warnings
		return refusal.InvalidSubject.New("one of its files was erased or is missing; draw with another seed, or a filter that leaves it out")
	}
	return err
}

// auditPlan checks a request for a sample, and returns the plan that it names.
func (s *Service) auditPlan(ctx context.Context, request *v1.StartAuditSampleRequest) (*aggregate.Plan, error) {
	var problems refusal.Problems
	problems.RequiredText("/seed", request.Seed, maxSeedLength)
	if request.Size < 1 || request.Size > maxSampleSize {
		problems.Add("out_of_range", "/size", "is %d, and must be from 1 to %d", request.Size, maxSampleSize)
	}
	if status := request.Filter.GetStatus(); status == aggregate.Running || status == aggregate.Cancelled {
		problems.Add("invalid", "/filter/status", "must be completed or inconclusive: no other process has an outcome to audit")
	}
	entry, err := repository.Listed(ctx, s.Repository, (*catalog.State).Protocols, request.ProtocolId)
	if err != nil {
		return nil, err
	}
	if entry.Purpose != "audit" {
		problems.Add("wrong_purpose", "/protocol_id", "names a protocol whose purpose is %s, and it must be audit", entry.Purpose)
	}
	if err := problems.Refuse(refusal.InvalidRequest, "no audit was started"); err != nil {
		return nil, err
	}
	return s.Repository.Plan(ctx, entry.Id)
}

// auditable returns the ids of the current processes that a filter selects and that have an outcome.
// Audits are included only if the filter names their protocol and that is not the auditing
// protocol, so a sample never draws the audits that it started.
func (s *Service) auditable(ctx context.Context, caller access.Caller, filter *v1.ProcessFilter, auditProtocolID string, leftOut *v1.LeftOut) ([]string, error) {
	audits := filter.GetProtocolId() != "" && filter.GetProtocolId() != auditProtocolID
	suits := func(row projection.Seen) bool { return audits || row.Progress.Subject.AuditedProcessId == "" }
	candidate := func(row projection.Seen) bool {
		return suits(row) && aggregate.HasOutcome(row.Progress) && !row.Sight.Replaced()
	}
	// A list silently skips a process if the filter tests a field that is hidden from the caller.
	// That would bias a sample and change it on a repeat, so the request is refused instead.
	lens := s.View.For(caller)
	for row, err := range lens.Processes(ctx, &v1.ProcessFilter{ProtocolId: filter.GetProtocolId(), SubjectId: filter.GetSubjectId()}, 0) {
		if err != nil {
			return nil, err
		}
		if candidate(row) && !row.Sight.Allows(filter) {
			return nil, refusal.Blinded.New("no audit was started: the filter asks about %s what is closed to you; filter by protocol alone, or ask as a user who neither reviews nor is a party to it", row.Progress.Id)
		}
	}
	var ids []string
	for row, err := range lens.Processes(ctx, filter, 0) {
		if err != nil {
			return nil, err
		}
		// A process that is closed to the caller is drawn all the same, so that a repeat draws the same.
		if candidate(row) {
			ids = append(ids, row.Progress.Id)
		} else if suits(row) {
			row.Counts(leftOut)
		}
	}
	return ids, nil
}
