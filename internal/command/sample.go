package command

import (
	"context"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/catalog"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/audit"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/repository"
)

const (
	maxSampleSize = 1000
	maxSeedLength = 255
)

// StartAuditSample starts an audit of each process of a seeded sample. If it
// fails part of the way, repeating it starts the rest.
func (s *Service) StartAuditSample(ctx context.Context, request *v1.StartAuditSampleRequest) (*v1.StartAuditSampleResponse, error) {
	caller, err := identity.Authorize(ctx, access.StartAuditSample)
	if err != nil {
		return nil, err
	}
	plan, err := s.auditPlan(ctx, request)
	if err != nil {
		return nil, err
	}
	population, err := s.auditable(ctx, caller, request.Filter, plan.ID)
	if err != nil {
		return nil, err
	}
	auditOf := func(id string) (aggregate.Start, error) {
		audited, err := s.Repository.Process(ctx, id, nil)
		if err != nil {
			return aggregate.Start{}, err
		}
		return plan.AuditOf(audited.Process, request.CampaignId)
	}
	// Every subject is checked before any is started, and read again so that none is kept in memory.
	drawn := audit.Draw(request.Seed, population, int(request.Size))
	for _, id := range drawn {
		if _, err := auditOf(id); err != nil {
			return nil, err
		}
	}
	response := &v1.StartAuditSampleResponse{Population: uint64(len(population))}
	for _, id := range drawn {
		start, err := auditOf(id)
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

// auditable returns the ids of the processes with an outcome that a filter
// selects. So that a sample never draws its own results, audits are among them
// only if the filter names their protocol and that is not the auditing one.
func (s *Service) auditable(ctx context.Context, caller access.Caller, filter *v1.ProcessFilter, auditProtocolID string) ([]string, error) {
	audits := filter.GetProtocolId() != "" && filter.GetProtocolId() != auditProtocolID
	var ids []string
	for row, err := range s.View.For(caller).Processes(ctx, filter, 0) {
		if err != nil {
			return nil, err
		}
		if aggregate.HasOutcome(row.Progress) && (audits || row.Progress.Subject.AuditedProcessId == "") {
			ids = append(ids, row.Progress.Id)
		}
	}
	return ids, nil
}
