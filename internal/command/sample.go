package command

import (
	"cmp"
	"context"
	"fmt"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/aggregate/sample"
	"github.com/assize/assize/internal/identity"
)

// StartAuditSample draws a seeded sample of processes, records the draw, and starts an audit of each.
// If any of them cannot be audited, it records nothing. Once the draw is recorded, the timer loop
// starts whichever audits this call does not.
func (s *Service) StartAuditSample(ctx context.Context, request *v1.StartAuditSampleRequest) (*v1.StartAuditSampleResponse, error) {
	caller, err := identity.Authorize(ctx, access.StartAuditSample)
	if err != nil {
		return nil, err
	}
	filter := request.Filter
	if filter.GetSearch() != "" {
		return nil, refusal.InvalidRequest.New("a sample cannot be drawn from a search, because the audit of the log could not draw it again; use the other filters")
	}
	asked := sample.Request{SampleDrawn: &ev.SampleDrawn{ProtocolId: request.ProtocolId, CampaignId: request.CampaignId, Seed: request.Seed, Size: request.Size, WithoutReports: request.WithoutReports, Filter: &ev.SampleFilter{
		Status: filter.GetStatus(), Outcome: filter.GetOutcome(), ProtocolId: filter.GetProtocolId(), CampaignId: filter.GetCampaignId(),
		SubjectId: filter.GetSubjectId(), SubmitterUserId: filter.GetSubmitterUserId(), ReviewerUserId: filter.GetReviewerUserId(),
	}}}
	plan, err := s.Repository.ListedPlan(ctx, request.ProtocolId)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(asked.Check(plan.Purpose), s.View.For(caller).CheckFilter(ctx, filter)); err != nil {
		return nil, err
	}
	// A process that is closed to the caller is drawn all the same, so that a repeat draws the same.
	population, seq, err := s.View.Population(ctx, asked)
	if err != nil {
		return nil, err
	}
	response, drawn := &v1.StartAuditSampleResponse{Population: uint64(len(population))}, asked.Draw(population, seq)
	if response.LeftOut, err = s.leftOutOfSample(ctx, caller, asked, filter); err != nil || len(population) == 0 {
		return response, err
	}
	// Every audit is checked before any is started. Each subject is read again, so that none is kept in memory.
	isNew := make([]bool, len(drawn.ProcessIds))
	for i, id := range drawn.ProcessIds {
		isNew[i], err = s.checkAudit(ctx, caller, plan, id, drawn)
		if refused := refusal.As(err); refused != nil && refused.Reason.Class != refusal.TryAgain {
			message := fmt.Sprintf("no audit was started, because %s cannot be audited: %s", id, refused.Message)
			err = &refusal.Error{Reason: refused.Reason, Message: message, Problems: refused.Problems}
		}
		if err != nil {
			return nil, err
		}
	}
	response.SampleId = sample.IDOf(drawn)
	s.sampling.Store(response.SampleId, true)
	defer s.sampling.Delete(response.SampleId)
	if err := s.Repository.ChangeSample(ctx, response.SampleId, caller.Actor(), func(state *sample.State) []*ev.Event { return state.Record(drawn) }); err != nil {
		return nil, err
	}
	for i, id := range drawn.ProcessIds {
		_, start, err := s.auditOf(ctx, plan, id, drawn)
		if err != nil {
			return nil, err
		}
		started, err := s.start(ctx, caller, plan.ID, start, false)
		if err != nil {
			return nil, err
		}
		started.Created = isNew[i] // another engine's loop may have come first
		response.Started = append(response.Started, started)
	}
	return response, s.Repository.ChangeSample(ctx, response.SampleId, nil, (*sample.State).Finish)
}

// moveSample starts the audits of a recorded sample that have not started. It skips one that the rules
// refuse, and the audit of the log then notes that it is missing.
func (s *Service) moveSample(ctx context.Context, id string) error {
	if _, busy := s.sampling.Load(id); busy {
		return nil
	}
	state, _, err := s.Repository.Sample(ctx, id)
	if err != nil || state.Finished {
		return err
	}
	plan, err := s.Repository.Plan(ctx, state.Drawn.ProtocolId)
	if err != nil {
		return err
	}
	for _, auditedID := range state.Drawn.ProcessIds {
		_, start, err := s.auditOf(ctx, plan, auditedID, state.Drawn)
		if err == nil {
			_, _, err = s.prepareStart(ctx, plan.ID, &start)
		}
		if err == nil {
			_, err = s.startPrepared(ctx, nil, plan, start)
		}
		if refused := refusal.As(err); err != nil && (refused == nil || refused.Reason.Class == refusal.TryAgain) {
			return err
		}
	}
	return s.Repository.ChangeSample(ctx, id, nil, (*sample.State).Finish)
}

// auditOf returns a process, and the start of its audit.
func (s *Service) auditOf(ctx context.Context, plan *aggregate.Plan, auditedID string, drawn *ev.SampleDrawn) (*v1.Process, aggregate.Start, error) {
	audited, err := s.Repository.Process(ctx, auditedID, nil)
	if err != nil {
		return nil, aggregate.Start{}, err
	}
	start, err := plan.AuditOf(audited.Process, drawn)
	return audited.Progress, start, err
}

// checkAudit checks that a process's audit exists or could be started, and reports which.
func (s *Service) checkAudit(ctx context.Context, caller access.Caller, plan *aggregate.Plan, auditedID string, drawn *ev.SampleDrawn) (isNew bool, err error) {
	audited, start, err := s.auditOf(ctx, plan, auditedID, drawn)
	if err != nil {
		return false, err
	}
	sight, err := s.View.For(caller).Sight(ctx, audited)
	if err != nil {
		return false, err
	}
	checked, err := s.start(ctx, caller, plan.ID, start, true)
	// If the process is closed to the caller, they may only repeat a start that was made already.
	if closed := sight.CheckCopy(auditedID); closed != nil && (err != nil || checked.Created) {
		return false, closed
	}
	if checked.GetCreated() && len(checked.Warnings) > 0 { // a check gives the files that cannot be used as warnings
		return false, refusal.InvalidSubject.New("one of its files cannot be used (%s); draw with another seed, or a filter that leaves it out", checked.Warnings[0].Message)
	}
	return checked.GetCreated(), err
}

// leftOutOfSample counts the processes that a filter selects and that cannot be drawn. It refuses a
// filter that tests something hidden from the caller in a process that can be drawn, because the draw would reveal it.
func (s *Service) leftOutOfSample(ctx context.Context, caller access.Caller, asked sample.Request, filter *v1.ProcessFilter) (*v1.LeftOut, error) {
	leftOut := new(v1.LeftOut)
	for row, err := range s.View.For(caller).Processes(ctx, &v1.ProcessFilter{ProtocolId: filter.GetProtocolId(), SubjectId: filter.GetSubjectId()}, 0) {
		if err != nil {
			return nil, err
		}
		candidate, drawable := sample.CandidateOf(row.Progress, nil), aggregate.HasOutcome(row.Progress) && !row.Sight.Replaced()
		switch allowed := row.Sight.Allows(filter); {
		case drawable && !allowed && asked.Suits(candidate):
			return nil, refusal.Blinded.New("no audit was started: the filter asks about %s what is closed to you; filter by protocol alone, or ask as a user who neither reviews nor is a party to it", row.Progress.Id)
		case !drawable && allowed && asked.Selects(candidate) && (!filter.GetCurrentOnly() || !row.Sight.Replaced()):
			row.Counts(leftOut)
		}
	}
	return leftOut, nil
}
