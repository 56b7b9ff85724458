package projection

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate/catalog"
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
	unsaved, unsavedRuns := map[uint64]*v1.Process{}, []runChange(nil)
	if !l.saved {
		if err := l.view.SyncBoard(ctx); err != nil {
			return access.Standing{}, err
		}
		unsaved, unsavedRuns = l.view.unsavedOf(subjectID)
	}
	cases, err := l.processCases(ctx, subjectID, unsaved)
	if err != nil {
		return access.Standing{}, err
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

// processCases returns the cases of a subject's processes, oldest first. bySeq has those that are unsaved.
func (l *Lens) processCases(ctx context.Context, subjectID string, bySeq map[uint64]*v1.Process) ([]access.Case, error) {
	for row, err := range l.view.rows(ctx, `SELECT seq, progress FROM processes WHERE subject_id = ?`, subjectID) {
		if err != nil {
			return nil, err
		}
		bySeq[row.Seq] = cmp.Or(bySeq[row.Seq], row.Progress)
	}
	var cases []access.Case
	for _, seq := range slices.Sorted(maps.Keys(bySeq)) {
		slugs, err := l.slugs(ctx, bySeq[seq].ProtocolId)
		if err != nil {
			return nil, err
		}
		cases = append(cases, l.reader.CaseOf(bySeq[seq], slugs))
	}
	return cases, nil
}

// unsavedOf returns copies of those of a subject's processes that are newer in memory than in the
// file, and the unsaved changes to all runs.
func (v *View) unsavedOf(subjectID string) (map[uint64]*v1.Process, []runChange) {
	v.mu.Lock()
	defer v.mu.Unlock()
	bySeq := map[uint64]*v1.Process{}
	for _, process := range v.unsaved {
		if process.progress.Subject.GetId() == subjectID {
			bySeq[process.seq] = proto.CloneOf(process.progress)
		}
	}
	return bySeq, slices.Clone(v.unsavedRuns)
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
		one := access.Case{ID: id, RunID: id}
		for processID, protocolID := range contract.ReviewStages(id) {
			slugs, err := l.slugs(ctx, protocolID)
			if err != nil {
				return nil, err
			}
			one.Slugs, one.Running = append(one.Slugs, slugs...), one.Running || (row.status == run.Running && !started[processID])
		}
		cases = append(cases, one)
	}
	return cases, nil
}

func (l *Lens) slugs(ctx context.Context, protocolID string) (slugs []string, err error) {
	err = l.view.repo.Catalog.Read(ctx, func(listed *catalog.State) error {
		slugs, err = listed.SlugsHeld(protocolID)
		return err
	})
	return slugs, err
}
