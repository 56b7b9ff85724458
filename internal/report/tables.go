package report

import (
	"context"
	"io"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/projection"
	"github.com/assize/assize/internal/report/table"
)

// WriteTable streams a table to w. If the request is refused, nothing is written. For the results
// sheet it returns what that leaves out.
func (s *Service) WriteTable(ctx context.Context, request *v1.ExportTableRequest, w io.Writer) (leftOut *v1.LeftOut, err error) {
	survey, err := s.survey(ctx, access.ExportTable, request.Filter)
	if err != nil {
		return nil, err
	}
	out, err := table.NewWriter(w, request.Format)
	if err != nil {
		return nil, err
	}
	defer out.Close()
	names := s.names()
	export := tableExport{s, survey, names, table.NewRows(names.known), out}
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
	survey  *projection.Survey
	names   names
	rows    table.Rows
	out     table.Writer
}

func (e tableExport) processes(ctx context.Context) error {
	if err := e.out.Begin(table.ProcessColumns); err != nil {
		return err
	}
	for row, err := range e.survey.Rows(ctx) {
		if err == nil {
			err = e.out.Row(table.Process(row.Sight.Summarize(row.Progress)))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (e tableExport) assignments(ctx context.Context) error {
	claimed := func(row projection.Seen) bool { return len(row.Progress.Assignments) > 0 }
	return e.write(ctx, table.AssignmentColumns, claimed, func(p projection.Recalled) error {
		for _, row := range e.rows.Assignments(p.Process, p.Sight) {
			if err := e.out.Row(row); err != nil {
				return err
			}
		}
		return nil
	})
}

func (e tableExport) results(ctx context.Context, leftOut *v1.LeftOut) error {
	sheet, err := e.layOut(ctx)
	if err != nil {
		return err
	}
	current := func(row projection.Seen) bool {
		if row.Sight.Replaced() {
			leftOut.Replaced++
		}
		return !row.Sight.Replaced()
	}
	return e.write(ctx, sheet.Columns, current, func(p projection.Recalled) (err error) {
		var audited ev.Outcome
		if id := p.Progress.Subject.AuditedProcessId; id != "" && p.Sight.ShowsSubject() {
			if audited, err = e.survey.Outcome(ctx, id); err != nil {
				return err
			}
		}
		return e.out.Row(e.rows.Result(sheet, p.Process, p.Sight, audited))
	})
}

// layOut returns a sheet with columns for every process that the filter could select.
func (e tableExport) layOut(ctx context.Context) (*table.Sheet, error) {
	ids, err := e.survey.ProtocolIDs(ctx)
	plans := make([]*aggregate.Plan, len(ids))
	for i := 0; err == nil && i < len(ids); i++ {
		plans[i], err = e.service.Repository.Plan(ctx, ids[i])
	}
	if err != nil {
		return nil, err
	}
	metadata, err := e.survey.MetadataNames(ctx, table.MaxMetadataColumns+1)
	if err != nil {
		return nil, err
	}
	return table.NewSheet(plans, metadata)
}

// write writes a table whose rows need the answers.
func (e tableExport) write(ctx context.Context, columns []string, wanted func(projection.Seen) bool, writeRows func(projection.Recalled) error) error {
	if err := e.out.Begin(columns); err != nil {
		return err
	}
	for process, err := range e.survey.Processes(ctx, wanted) {
		for i := 0; err == nil && i < len(process.Progress.Assignments); i++ {
			err = e.names.learn(ctx, process.Progress.Assignments[i].UserId)
		}
		if err == nil {
			err = writeRows(process)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
