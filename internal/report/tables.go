package report

import (
	"cmp"
	"context"
	"io"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/projection"
	"github.com/assize/assize/internal/report/table"
)

// WriteTable streams a table to w. If the request is refused, nothing is written. For the results
// sheet it returns what that leaves out.
func (s *Service) WriteTable(ctx context.Context, request *v1.ExportTableRequest, w io.Writer) (leftOut *v1.LeftOut, err error) {
	caller, err := identity.Authorize(ctx, access.ExportTable)
	if err != nil {
		return nil, err
	}
	out, err := table.NewWriter(w, request.Format)
	if err != nil {
		return nil, err
	}
	filter := request.Filter
	if err := s.View.For(caller).CheckFilter(ctx, filter); err != nil {
		return nil, err
	}
	export := tableExport{s, caller, filter, table.NewRows(), out}
	switch request.Table {
	case "results":
		leftOut = new(v1.LeftOut)
		err = export.results(ctx, leftOut)
	case "processes":
		err = export.processes(ctx)
	case "assignments":
		err = export.assignments(ctx)
	default:
		err = refusal.InvalidRequest.New("table must be results, processes or assignments")
	}
	if err != nil {
		return nil, err
	}
	return leftOut, out.Flush()
}

type tableExport struct {
	service *Service
	caller  access.Caller
	filter  *v1.ProcessFilter
	rows    table.Rows
	out     *table.Writer
}

func (e tableExport) processes(ctx context.Context) error {
	if err := e.out.Begin(table.ProcessColumns); err != nil {
		return err
	}
	for row, err := range e.service.View.For(e.caller).Processes(ctx, e.filter, 0) {
		if err == nil {
			err = e.out.Row(e.rows.Process(row.Progress, row.Sight))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (e tableExport) assignments(ctx context.Context) error {
	claimed := func(row projection.Seen) bool { return len(row.Progress.Assignments) > 0 }
	return e.write(ctx, table.AssignmentColumns, claimed, e.rows.Assignments)
}

func (e tableExport) results(ctx context.Context, leftOut *v1.LeftOut) error {
	sheet, newest, err := e.layOut(ctx)
	if err != nil {
		return err
	}
	current := func(row projection.Seen) bool {
		if row.Sight.Replaced() {
			leftOut.Replaced++
		}
		return !row.Sight.Replaced() && row.Seq <= newest // a later one may lack its columns
	}
	return e.write(ctx, sheet.Columns, current, func(p *aggregate.Process, sight access.Sight) [][]table.Cell {
		return [][]table.Cell{e.rows.Result(sheet, p, sight)}
	})
}

// layOut returns a sheet with columns for every process that the filter could select, and the
// sequence of the newest such process. It uses only the filter's fields that never change for a
// process, because a process could start to match the others while the sheet is written.
func (e tableExport) layOut(ctx context.Context) (sheet *table.Sheet, newest uint64, err error) {
	fixed := &v1.ProcessFilter{ProtocolId: e.filter.GetProtocolId(), CampaignId: e.filter.GetCampaignId(), SubjectId: e.filter.GetSubjectId()}
	var plans []*aggregate.Plan
	seen := map[string]bool{}
	for row, err := range e.service.View.For(e.caller).Processes(ctx, fixed, 0) {
		if err != nil {
			return nil, 0, err
		}
		newest = max(newest, row.Seq)
		if id := row.Progress.ProtocolId; !seen[id] {
			plan, err := e.service.Repository.Plan(ctx, id)
			if err != nil {
				return nil, 0, err
			}
			plans, seen[id] = append(plans, plan), true
		}
	}
	return table.NewSheet(plans), newest, nil
}

// write writes a table whose rows need the answers.
func (e tableExport) write(ctx context.Context, columns []string, wanted func(projection.Seen) bool, rowsOf func(*aggregate.Process, access.Sight) [][]table.Cell) error {
	if err := e.out.Begin(columns); err != nil {
		return err
	}
	for process, err := range e.service.walk(ctx, e.caller, e.filter, wanted) {
		if err == nil {
			err = e.learnNames(ctx, process.Progress)
		}
		if err != nil {
			return err
		}
		for _, row := range rowsOf(process.Process, process.sight) {
			if err := e.out.Row(row); err != nil {
				return err
			}
		}
	}
	return nil
}

// learnNames looks up the names of a process's reviewers. A reviewer without a name is shown by id.
func (e tableExport) learnNames(ctx context.Context, progress *v1.Process) error {
	for _, assignment := range progress.Assignments {
		if id := assignment.UserId; id != "" && e.rows.Names[id] == "" {
			name, err := e.service.Identity.Name(ctx, id)
			if err != nil {
				return err
			}
			e.rows.Names[id] = cmp.Or(name, id)
		}
	}
	return nil
}
