package projection

import (
	"cmp"
	"context"
	"slices"

	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate/history"
	"github.com/assize/assize/internal/aggregate/run"
)

// standing returns how the reader relates to a process or a run, taking into account the other
// processes and runs on the same subject.
func (l *Lens) standing(ctx context.Context, subjectID, id string) (access.Standing, error) {
	cached, _ := l.standings.Get(subjectID)
	if known, ok := cached[id]; ok {
		return known, nil
	}
	// What is unsaved is taken from memory, so that this need not wait for the file and works even
	// if the file cannot be written.
	var unsavedRuns []runChange
	if !l.saved {
		if err := l.view.SyncBoard(ctx); err != nil {
			return access.Standing{}, err
		}
		unsavedRuns = l.view.unsavedRunChanges()
	}
	processes, err := l.view.processesOn(ctx, subjectID, !l.saved)
	if err != nil {
		return access.Standing{}, err
	}
	cases := make([]access.Case, len(processes))
	for i, progress := range processes {
		slugs, err := l.view.slugs(ctx, progress.ProtocolId)
		if err != nil {
			return access.Standing{}, err
		}
		cases[i] = l.reader.CaseOf(progress, slugs)
	}
	runCases, err := l.runCases(ctx, subjectID, cases, unsavedRuns)
	if err != nil {
		return access.Standing{}, err
	}
	standings := access.Standings(append(cases, runCases...))
	if l.saved && len(standings) > 1 {
		l.standings.Put(subjectID, standings, len(subjectID)+standingBytes*len(standings))
	}
	return standings[id], nil
}

func (v *View) unsavedRunChanges() []runChange {
	v.mu.Lock()
	defer v.mu.Unlock()
	return slices.Clone(v.unsavedRuns)
}

// runCases returns the cases of a subject's runs, given those of its processes.
func (l *Lens) runCases(ctx context.Context, subjectID string, processes []access.Case, unsaved []runChange) ([]access.Case, error) {
	rows, err := l.view.runs(ctx, `subject_id = ?`, subjectID)
	if err != nil {
		return nil, err
	}
	runs, started := map[string]runRow{}, map[string]bool{}
	for _, row := range rows {
		runs[row.id] = row
	}
	for _, change := range unsaved {
		if row, known := runs[change.id]; known || change.subjectID == subjectID {
			runs[change.id] = runRow{contractID: cmp.Or(row.contractID, change.contractID), status: change.status}
		}
	}
	for _, process := range processes {
		started[process.ID] = true
	}
	var cases []access.Case
	for id, row := range runs {
		contract, err := l.view.repo.Contract(ctx, row.contractID)
		if err != nil {
			return nil, err
		}
		one := access.Case{Entry: history.Entry{ID: id}, RunID: id}
		for processID, protocolID := range contract.ReviewStages(id) {
			slugs, err := l.view.slugs(ctx, protocolID)
			if err != nil {
				return nil, err
			}
			one.Slugs, one.Running = append(one.Slugs, slugs...), one.Running || (row.status == run.Running && !started[processID])
		}
		cases = append(cases, one)
	}
	return cases, nil
}
