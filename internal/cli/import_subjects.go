package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	assizev1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/cli/bulk"
	"github.com/assize/assize/internal/cli/remote"
	"github.com/assize/assize/internal/events"
)

type importSubjectsCmd struct {
	Protocol    nonEmpty `arg:"" help:"A protocol's id or slug."`
	Path        string   `arg:"" help:"A folder, a JSON Lines file, or - for standard input."`
	Campaign    nonEmpty `placeholder:"CAMPAIGN" help:"The campaign of subjects that name none: an id or a name."`
	Submitter   nonEmpty `xor:"submitter" user:"" placeholder:"USER" help:"Who submitted those that do not say."`
	NoSubmitter bool     `xor:"submitter" help:"Nobody submitted those that do not say."`
	Kind        string   `placeholder:"KIND" help:"The kind of those that name none. Default: submission."`
}

func (*importSubjectsCmd) Help() string {
	return "Every subject is checked before any is started, and running it again adds only what is new. Reviewers see the files' names.\n\n" +
		"Example:\n\n    engine import subjects screening papers --campaign Spring --no-submitter"
}

// A subjectRow is one subject to import, with the result of checking and starting it.
type subjectRow struct {
	bulk.Entry
	isNew bool
	// current is set if the subject has no process under this protocol, and has one in its history.
	current  *assizev1.Process
	problems []string
}

func (c *importSubjectsCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	var found bulk.Findings
	rows, err := c.read(a, &found)
	if err != nil {
		return err
	}
	protocolID, err := resolveProtocol(ctx, api, c.Protocol)
	if err != nil {
		return err
	}
	err = a.inParallel(ctx, "Checking", len(rows), func(ctx context.Context, i int) error { return rows[i].check(ctx, api, protocolID) })
	if err = cmp.Or(err, a.printFindings(c.Path, withProblems(found, rows), "Nothing was imported.")); err != nil {
		return err
	}
	fresh := slices.DeleteFunc(slices.Clone(rows), func(r *subjectRow) bool { return !r.isNew })
	started := make([]*assizev1.StartProcessResponse, len(fresh))
	err = a.inParallel(ctx, "Starting", len(fresh), func(ctx context.Context, i int) (err error) {
		started[i], err = fresh[i].start(ctx, api, protocolID)
		return fresh[i].keepProblems(err)
	})
	a.notes.Linef("Started %d of %s; %d had a process already.", a.showStarted(started), count(len(rows), "subject"), len(rows)-len(fresh))
	a.hintAtRetry(rows, protocolID, string(c.Protocol))
	return cmp.Or(err, a.printFindings(c.Path, withProblems(bulk.Findings{}, fresh), "Put that right, and run it again for the rest."))
}

// hintAtRetry says how to move to this protocol the subjects whose current process is under another.
func (a *app) hintAtRetry(rows []*subjectRow, protocolID, named string) {
	counts := map[[3]string]int{} // by protocol, campaign and status flag
	for _, r := range rows {
		if r.current.GetStatus() == aggregate.Cancelled {
			counts[[3]string{r.current.GetProtocolId(), r.current.GetSubject().GetCampaignId(), "--status=cancelled"}]++
		} else if r.current != nil && r.current.GetProtocolId() != protocolID {
			counts[[3]string{r.current.GetProtocolId(), r.current.GetSubject().GetCampaignId(), "--any-status"}]++
		}
	}
	for _, key := range slices.SortedFunc(maps.Keys(counts), func(a, b [3]string) int { return slices.Compare(a[:], b[:]) }) {
		earlierID, campaignID, status := key[0], key[1], key[2]
		command := []string{"retry", "--protocol", earlierID, status, "--under", named, "--reason", "WHY"}
		if campaignID != "" {
			command = slices.Insert(command, 1, "--campaign", campaignID)
		}
		a.hint(fmt.Sprintf("Of those, %d %s under %s. To move all that these filters select to this protocol, keeping the answers that still stand (add --dry-run to count them)",
			counts[key], cmp.Or(textIf(status != "--any-status", "were cancelled"), "are"), earlierID), command...)
	}
}

func (c *importSubjectsCmd) read(a *app, found *bulk.Findings) (rows []*subjectRow, err error) {
	var entries []bulk.Entry
	if info, err := os.Stat(c.Path); err == nil && info.IsDir() {
		if c.Submitter == "" && !c.NoSubmitter {
			return nil, usageErrorf("say who submitted these files, so that they cannot review them: pass --submitter or --no-submitter")
		}
		entries = bulk.ReadFolder(c.Path, found)
	} else {
		_, text, err := a.readText(c.Path, maxImportBytes)
		if err != nil {
			return nil, err
		}
		entries = bulk.ReadSubjects(text, filepath.Dir(c.Path), found)
	}
	for _, entry := range entries {
		subject := entry.Subject
		subject.Kind = cmp.Or(subject.Kind, c.Kind)
		subject.CampaignId = a.groupID(events.CampaignID, cmp.Or(subject.CampaignId, string(c.Campaign)))
		subject.OrganizationId = a.groupID(events.OrganizationID, subject.OrganizationId)
		if subject.SubmitterUserId == "" && !subject.NoSubmitter {
			subject.SubmitterUserId, subject.NoSubmitter = string(c.Submitter), c.NoSubmitter
		}
		rows = append(rows, &subjectRow{Entry: entry})
	}
	return rows, nil
}

// withProblems adds the rows' problems to found. The files of a folder have no line
// numbers, so files with the same problem are listed in one note.
func withProblems(found bulk.Findings, rows []*subjectRow) bulk.Findings {
	files := map[string][]string{}
	for _, r := range rows {
		for _, problem := range r.problems {
			if r.Line > 0 {
				found.Problemf(r.Line, "%s", problem)
			} else {
				files[problem] = append(files[problem], r.Subject.Id)
			}
		}
	}
	for _, problem := range slices.Sorted(maps.Keys(files)) {
		names := strings.Join(files[problem], ", ")
		if len(rows) > 1 && len(files[problem]) == len(rows) {
			names = "every file"
		}
		found.Problemf(0, "%s: %s", names, problem)
	}
	return found
}

// keepProblems records err on the row and returns nil if err concerns only this row. It
// returns any other error unchanged.
func (r *subjectRow) keepProblems(err error) error {
	reasons := rowProblems(err)
	if refusalOf(err).GetReason() == "idempotency_conflict" {
		reasons = []string{"a subject with this id was started with other content or flags; give this one a new id, or undo the change"}
	}
	if r.problems = append(r.problems, reasons...); reasons != nil {
		return nil
	}
	return err
}

func (r *subjectRow) check(ctx context.Context, api *remote.Client, protocolID string) error {
	var local []string
	for i, artifact := range r.Subject.Artifacts {
		if path, ok := r.Files[i]; ok {
			if err := bulk.Describe(artifact, path); err != nil {
				r.problems = append(r.problems, err.Error())
			}
			artifact.MediaType = cmp.Or(artifact.MediaType, mediaTypeOf(path, artifact.Key))
			local = append(local, fmt.Sprintf("/subject/artifacts/%d/sha256", i))
		}
	}
	if r.problems != nil {
		return nil
	}
	res, err := api.Processes.StartProcess(ctx, &assizev1.StartProcessRequest{ProtocolId: protocolID, Subject: r.Subject, CheckOnly: true})
	r.current = res.GetCurrent()
	r.isNew = res.GetCreated() && r.current == nil
	for _, missing := range res.GetWarnings() {
		if r.isNew && !slices.Contains(local, missing.GetPath()) {
			r.problems = append(r.problems, describeProblem(missing))
		}
	}
	return r.keepProblems(err)
}

func (r *subjectRow) start(ctx context.Context, api *remote.Client, protocolID string) (*assizev1.StartProcessResponse, error) {
	for _, path := range r.Files {
		file, err := os.Open(path)
		if err != nil {
			return nil, cannotRead(path, err)
		}
		_, err = send(ctx, api, file, path)
		if err := errors.Join(err, file.Close()); err != nil {
			return nil, err
		}
	}
	return api.Processes.StartProcess(ctx, &assizev1.StartProcessRequest{ProtocolId: protocolID, Subject: r.Subject})
}
