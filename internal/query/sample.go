package query

import (
	"context"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/identity"
)

// Auditable returns the ids of the processes with an outcome that a filter
// selects. So that a sample never draws its own results, audits are among them
// only if the filter names their protocol and that is not the auditing one.
func (s *Service) Auditable(ctx context.Context, caller identity.Caller, filter *v1.ProcessFilter, auditProtocolID string) ([]string, error) {
	audits := filter.GetProtocolId() != "" && filter.GetProtocolId() != auditProtocolID
	var ids []string
	for row, err := range s.matching(ctx, caller, filter, 0) {
		if err != nil {
			return nil, err
		}
		if hasOutcome(row.Progress) && (audits || row.Progress.Subject.AuditedProcessId == "") {
			ids = append(ids, row.Progress.Id)
		}
	}
	return ids, nil
}
