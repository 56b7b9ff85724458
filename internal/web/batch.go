package web

import (
	"cmp"
	"context"
	"net/http"
	"slices"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/parallel"
)

// maxRetriedAtOnce is how many processes one form retries.
const maxRetriedAtOnce = 200

type batchRetry struct {
	*selection
	// Done is false in the dry run.
	Done    bool
	Rows    []*batchRetryRow
	Retried int
}

type batchRetryRow struct {
	ID, Title, Refusal string
	// Successor is nil if the retry was refused.
	Successor *v1.Process
}

// Fates says how many answers are carried and dropped, or "" if the reader may not know.
func (row *batchRetryRow) Fates() string {
	if !(access.Sight{Level: row.Successor.Sight}).ShowsReviewers() {
		return ""
	}
	var dropped int
	for _, answer := range row.Successor.EarlierAnswers {
		if answer.DropCause != 0 {
			dropped++
		}
	}
	fates := countOf(len(row.Successor.EarlierAnswers)-dropped, "answer", "answers") + " kept"
	if dropped > 0 {
		fates += ", " + count(dropped) + " dropped"
	}
	return fates
}

// retryBatch shows the dry run of retrying the processes that ran out of time. When that is confirmed,
// it retries those that the dry run listed, and no others.
func (s *site) retryBatch(w http.ResponseWriter, r *http.Request) error {
	chosen, err := s.selection(r, "protocol", "campaign")
	if err != nil || chosen.refused != nil {
		return cmp.Or(err, chosen.refused)
	}
	view := &batchRetry{selection: chosen, Done: r.Method == http.MethodPost}
	ids := r.PostForm["process"]
	if len(ids) > maxRetriedAtOnce {
		return refusal.InvalidRequest.New("one form retries at most %d processes", maxRetriedAtOnce)
	}
	for _, id := range ids {
		view.Rows = append(view.Rows, &batchRetryRow{ID: id, Title: id})
	}
	if !view.Done {
		chosen.Listed, err = s.read.ListProcesses(r.Context(), &v1.ListProcessesRequest{Filter: outOfTime(chosen.Selected), PageSize: maxRetriedAtOnce, Count: true})
		for _, process := range slices.Backward(chosen.Listed.GetProcesses()) {
			view.Rows = append(view.Rows, &batchRetryRow{ID: process.Id, Title: process.Subject.Title})
		}
	}
	if err != nil {
		return err
	}
	// Every row gets its result, even if that is that the request ran out of time.
	err = parallel.Each(context.WithoutCancel(r.Context()), len(view.Rows), func(_ context.Context, i int) error {
		row := view.Rows[i]
		if retried, err := s.write.RetryProcess(r.Context(), &v1.RetryProcessRequest{ProcessId: row.ID, DryRun: !view.Done}); err != nil {
			_, row.Refusal = s.explain(r, err)
		} else {
			row.Successor, row.Title = retried.Started.Process, retried.Started.Process.Subject.Title
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, row := range view.Rows {
		if row.Successor != nil {
			view.Retried++
		}
	}
	return s.render(w, r, page{Template: "retry-batch", Title: "Retry those that ran out of time", Tab: "progress", Body: view})
}
