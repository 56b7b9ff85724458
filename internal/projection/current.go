package projection

import (
	"context"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
)

// IsCurrent reports whether a process stands for its subject under its protocol:
// it is the newest that is not cancelled or, if all are, the newest. Processes
// started after the sequence upTo are ignored, as are those outside the
// campaign, if one is named.
func (v *View) IsCurrent(ctx context.Context, progress *v1.Process, campaignID string, upTo uint64) (bool, error) {
	const newest = `SELECT max(seq) FROM processes WHERE subject_id = ?1 AND protocol_id = ?2 AND ?3 IN ('', campaign_id) AND seq <= ?4`
	found, err := collect(v.rows(ctx,
		`SELECT seq, progress FROM processes WHERE id = ?6 AND seq = coalesce((`+newest+` AND status != ?5), (`+newest+`))`,
		progress.Subject.Id, progress.ProtocolId, campaignID, upTo, int(aggregate.Cancelled), progress.Id))
	return len(found) > 0, err
}
