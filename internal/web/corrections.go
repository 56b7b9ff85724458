package web

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/protocol"
)

// A correction is the page on which a process is retried or cancelled. Both commands do nothing when
// they are repeated, so their handlers are not wrapped in site.once.
type correction struct {
	organizer
	*v1.Process
	Protocol *protocol.Protocol
	Names    map[string]string
	// Form is what was typed.
	Form url.Values
	// DryRun is what the retry would do, and Conflicted names the people whom it adds as conflicted.
	DryRun     *v1.StartProcessResponse
	Conflicted []string
}

func (s *site) correction(r *http.Request, fields ...string) (*correction, error) {
	ctx := r.Context()
	got, err := s.read.GetProcess(ctx, &v1.GetProcessRequest{ProcessId: r.PathValue("process")})
	if err != nil {
		return nil, err
	}
	c := &correction{Process: got.Process, Form: url.Values{}}
	for _, name := range fields {
		for _, value := range r.Form[name] {
			if value = strings.TrimSpace(strings.ToValidUTF8(value, "\uFFFD")); value != "" {
				c.Form.Add(name, value)
			}
		}
	}
	if c.organizer, err = s.organizer(ctx); err != nil {
		return nil, err
	}
	if c.Protocol, err = s.protocol(ctx, c.ProtocolId); err != nil {
		return nil, err
	}
	c.Names, err = s.read.NamesIn(ctx, c.Process)
	return c, err
}

// Chosen reports whether a value was chosen in a field of the form.
func (c *correction) Chosen(name, value string) bool { return slices.Contains(c.Form[name], value) }

// ChangeURL is the address of the retry's form, as it was filled in.
func (c *correction) ChangeURL() string {
	return "/progress/processes/" + c.Id + "/retry?" + c.Form.Encode()
}

// ShowsSeats reports whether the reader sees all of the assignments.
func (c *correction) ShowsSeats() bool { return access.Sight{Level: c.Sight}.ShowsReviewers() }

// Holders returns the ids of the people who have an assignment with a status, each once.
func (c *correction) Holders(status string) (ids []string) {
	for _, assignment := range c.Assignments {
		if events.Word(assignment.Status) == status && assignment.UserId != "" && !slices.Contains(ids, assignment.UserId) {
			ids = append(ids, assignment.UserId)
		}
	}
	return ids
}

// cancel asks for a reason and, when the form comes back, cancels a process.
func (s *site) cancel(w http.ResponseWriter, r *http.Request) error {
	c, err := s.correction(r, "reason")
	if err != nil {
		return err
	}
	if r.Method == http.MethodPost {
		if _, err = s.write.CancelProcess(r.Context(), &v1.CancelProcessRequest{ProcessId: c.Id, Reason: c.Form.Get("reason")}); err == nil {
			return redirect(w, r, "/progress/processes/"+c.Id)
		}
	}
	return s.showForm(w, r, page{Template: "cancel", Title: "Cancel a process", Tab: "progress", Body: c}, err)
}

// retry shows a form, then the dry run of what was typed, and retries when that is confirmed.
func (s *site) retry(w http.ResponseWriter, r *http.Request) error {
	c, err := s.correction(r, "reason", "under", "conflicted", "drop", "drop_node", "fresh")
	if err != nil {
		return err
	}
	p, confirmed := page{Template: "retry", Title: "Retry a process", Tab: "progress", Body: c}, r.Method == http.MethodPost
	if !confirmed && !r.Form.Has("preview") {
		return s.render(w, r, p)
	}
	request, err := s.retryRequest(r.Context(), c)
	if err != nil {
		return s.showForm(w, r, p, err)
	}
	// If the status has changed since the dry run, the reader confirmed something else: the dry run of a
	// running process does not say that a decision will be replaced. They get a new dry run.
	stale := confirmed && r.PostFormValue("seen") != events.Word(c.Status) && c.ReplacingRetry == nil
	request.DryRun = !confirmed || stale
	retried, err := s.write.RetryProcess(r.Context(), request)
	if err != nil {
		return s.showForm(w, r, p, err)
	}
	if !request.DryRun {
		return redirect(w, r, "/progress/processes/"+retried.Started.Process.Id)
	}
	if c.DryRun = retried.Started; stale {
		p.Status, p.Alert = http.StatusConflict, "Nothing was retried, because the process has changed since the dry run. Here is a new one."
	}
	return s.render(w, r, p)
}

// maxConflictedNames bounds the names on a form, each of which is a search of every user.
const maxConflictedNames = 20

func (s *site) retryRequest(ctx context.Context, c *correction) (request *v1.RetryProcessRequest, err error) {
	request = &v1.RetryProcessRequest{ProcessId: c.Id, Reason: c.Form.Get("reason"), DropUserIds: c.Form["drop"], DropNodeIds: c.Form["drop_node"], Fresh: c.Form.Has("fresh")}
	if request.ProtocolId, _, err = s.read.ResolveScope(ctx, c.Form.Get("under"), ""); err != nil {
		return nil, err
	}
	for line := range strings.Lines(c.Form.Get("conflicted")) {
		if line = strings.TrimSpace(line); line == "" {
			continue
		}
		if len(c.Conflicted) == maxConflictedNames {
			return nil, refusal.InvalidRequest.New("this form takes %d conflicted people; for more, use engine retry", maxConflictedNames)
		}
		id, err := s.read.ResolveUser(ctx, line)
		if err != nil {
			return nil, err
		}
		name, err := s.read.Identity.Name(ctx, id)
		if err != nil {
			return nil, err
		}
		request.ConflictedUserIds, c.Conflicted = append(request.ConflictedUserIds, id), append(c.Conflicted, cmp.Or(name, id))
	}
	return request, nil
}

// retryURL returns the address at which to retry a process, or "" if any retry of it would be
// refused. For a process that ran out of time, the address skips the form and shows the dry run.
func retryURL(process *v1.Process) string {
	address := "/progress/processes/" + process.Id + "/retry"
	switch {
	case process.RunId != "" || aggregate.HasLater(process):
		return ""
	case process.Status == aggregate.Inconclusive:
		return address + "?preview"
	case (access.Sight{Level: process.Sight}).ShowsReviewers() || process.Status == aggregate.Cancelled:
		return address
	}
	return ""
}
