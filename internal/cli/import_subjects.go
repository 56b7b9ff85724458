package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	assizev1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/cli/bulk"
	"github.com/assize/assize/internal/cli/console"
	"github.com/assize/assize/internal/cli/remote"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/quote"
)

type importSubjectsCmd struct {
	Protocol    nonEmpty `arg:"" help:"A protocol's id or slug."`
	Path        string   `arg:"" help:"A folder; CSV, TSV, xlsx, RIS, PubMed's format or JSON Lines; or - for standard input."`
	Campaign    nonEmpty `placeholder:"CAMPAIGN" help:"The campaign of subjects that name none: an id or a name."`
	Submitter   nonEmpty `xor:"submitter" user:"" placeholder:"USER" help:"Who submitted those that do not say."`
	NoSubmitter bool     `xor:"submitter" help:"Nobody submitted those that do not say."`
	Kind        string   `placeholder:"KIND" help:"The kind of those that name none. Default: submission."`
	DryRun      bool     `help:"Check everything and list what would be started, but start nothing."`
	FilesFrom   []string `sep:"none" type:"existingdir" placeholder:"DIR" help:"Let subjects' files come from this folder too. Default: only the import's folder and the current one. Repeatable."`

	ID              nonEmpty `name:"id" xor:"id" placeholder:"COL" help:"The column of ids. Default: one headed id, or else ids are derived."`
	NoID            bool     `name:"no-id" xor:"id" help:"Derive every id from the DOI or the content, even if a column is headed id."`
	Title           nonEmpty `placeholder:"COL" help:"The column of titles. Default: one headed title, or else the start of what is shown."`
	Show            []string `sep:"none" placeholder:"COL" help:"Show this column to reviewers, beside the title and the abstract or text. Repeatable."`
	Keep            []string `sep:"none" placeholder:"COL" help:"Keep this column as metadata, which reviewers never see. Repeatable."`
	KeepAll         bool     `help:"Keep every column that would be left out."`
	SubmitterColumn nonEmpty `placeholder:"COL" help:"The column with each submitter's email address."`
	ConflictsColumn nonEmpty `placeholder:"COL" help:"The column with the addresses of people who may not review it."`

	Read fileFlags `embed:""`
}

func (*importSubjectsCmd) Help() string {
	return `Every subject is checked before any is started, and running it again adds only what is new.
Reviewers see the names of a folder's files. Of a sheet they see the id, the title, the abstract or text, and what --show names.

Examples:

    engine import subjects screening references.ris --campaign Spring
    engine import subjects judge outputs.csv --show question --show answer --keep label
    engine import subjects screening papers --campaign Spring --no-submitter`
}

func (c *importSubjectsCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	var found bulk.Findings
	subjects, err := c.read(a, &found)
	if err != nil {
		return err
	}
	bulk.Confine(subjects.Entries, append(c.FilesFrom, c.folder(), "."), &found)
	protocolID, err := resolveProtocol(ctx, api, c.Protocol)
	if err != nil {
		return err
	}
	c.explain(a, subjects.Use)
	rows, err := c.check(ctx, a, api, protocolID, subjects, &found)
	if err = cmp.Or(err, a.printFindings(c.Path, withProblems(found, rows), "Nothing was imported.")); err != nil {
		return err
	}
	fresh := slices.DeleteFunc(slices.Clone(rows), func(r *subjectRow) bool { return !r.isNew })
	summarize := func(verb string, n int) {
		repeats := textIf(subjects.Repeats > 0, fmt.Sprintf("; passed over %s within the file", quote.Count(subjects.Repeats, "repeat")))
		a.notes.Linef("%s %d of %s; %d had a process already%s.", verb, n, quote.Count(len(rows)+subjects.Repeats, "subject"), len(rows)-len(fresh), repeats)
		a.hintAtRetry(rows, protocolID, string(c.Protocol))
	}
	if c.DryRun {
		a.listSubjects(fresh)
		summarize("Would start", len(fresh))
		return nil
	}
	started := make([]*assizev1.StartProcessResponse, len(fresh))
	err = a.inParallel(ctx, "Starting", len(fresh), func(ctx context.Context, i int) (err error) {
		started[i], err = fresh[i].start(ctx, api, protocolID)
		return fresh[i].keepProblems(err)
	})
	summarize("Started", a.showStarted(started))
	return cmp.Or(err, a.printFindings(c.Path, withProblems(bulk.Findings{}, fresh), "Put that right, and run it again for the rest."))
}

// folder returns the one that is imported, or that holds the file.
func (c *importSubjectsCmd) folder() string {
	if info, err := os.Stat(c.Path); err == nil && info.IsDir() {
		return c.Path
	}
	return filepath.Dir(c.Path)
}

func (c *importSubjectsCmd) read(a *app, found *bulk.Findings) (bulk.Subjects, error) {
	columns := bulk.SubjectColumns{
		ID: string(c.ID), NoID: c.NoID, Title: string(c.Title), Show: c.Show, Keep: c.Keep, KeepAll: c.KeepAll,
		Submitter: string(c.SubmitterColumn), Conflicts: string(c.ConflictsColumn),
	}
	if info, err := os.Stat(c.Path); err == nil && info.IsDir() {
		if columns.Given() || c.Read != (fileFlags{}) {
			return bulk.Subjects{}, usageErrorf("%s is a folder, which has no columns, sheets or encoding; leave out those flags", c.Path)
		}
		if c.Submitter == "" && !c.NoSubmitter {
			return bulk.Subjects{}, usageErrorf("say who submitted these files, so that they cannot review them: pass --submitter or --no-submitter")
		}
		return bulk.Subjects{Entries: bulk.ReadFolder(c.Path, found)}, nil
	}
	file, err := c.Read.read(a, c.Path)
	if err != nil {
		return bulk.Subjects{}, err
	}
	return bulk.ReadSubjects(file, columns, found), nil
}

// explain says what became of each column.
func (c *importSubjectsCmd) explain(a *app, use *bulk.Use) {
	if use == nil {
		return
	}
	source := func(column, otherwise string) string {
		return cmp.Or(textIf(column != "", bulk.QuoteAll([]string{column})), otherwise)
	}
	a.notes.Linef("Ids: %s. Titles: %s.", source(use.ID, "from the DOI or the content"), source(use.Title, "the start of what is shown"))
	a.notes.Linef("Shown to reviewers: %s.", cmp.Or(bulk.QuoteAll(use.Shown), "only the title"))
	if len(use.Kept) > 0 {
		a.notes.Linef("Kept as metadata: %s.", bulk.QuoteAll(use.Kept))
	}
	if len(use.LeftOut) > 0 {
		a.notes.Linef("Left out: %s. To use a column, pass --show or --keep.", bulk.QuoteAll(use.LeftOut))
	}
	if c.Submitter == "" && !c.NoSubmitter && c.SubmitterColumn == "" {
		a.notes.Linef("These have no submitter. If their authors are among the reviewers, pass --submitter-column.")
	}
}

// check asks the engine about every subject, and changes nothing.
func (c *importSubjectsCmd) check(ctx context.Context, a *app, api *remote.Client, protocolID string, subjects bulk.Subjects, found *bulk.Findings) ([]*subjectRow, error) {
	rows := make([]*subjectRow, len(subjects.Entries))
	for i, entry := range subjects.Entries {
		rows[i] = &subjectRow{Entry: entry}
	}
	if err := findPeople(ctx, api, rows); err != nil {
		return nil, err
	}
	for _, r := range rows {
		subject := r.Subject
		subject.Kind = cmp.Or(subject.Kind, c.Kind)
		subject.CampaignId = a.groupID(events.CampaignID, cmp.Or(subject.CampaignId, string(c.Campaign)))
		subject.OrganizationId = a.groupID(events.OrganizationID, subject.OrganizationId)
		if subject.SubmitterUserId == "" && !subject.NoSubmitter {
			subject.SubmitterUserId, subject.NoSubmitter = string(c.Submitter), c.NoSubmitter || subjects.NoSubmitter && c.Submitter == ""
		}
		if c.SubmitterColumn != "" && r.Submitter == "" && c.Submitter == "" && !c.NoSubmitter {
			r.problems = append(r.problems, "this names no submitter; fill it in, or pass --no-submitter or --submitter for such rows")
		}
	}
	err := a.inParallel(ctx, "Checking", len(rows), func(ctx context.Context, i int) error { return rows[i].check(ctx, api, protocolID) })
	switch {
	case err != nil || len(rows) == 0:
	case subjects.Use != nil:
		err = compareWithEarlier(ctx, api, protocolID, rows, found)
	case rows[0].Line == 0:
		bulk.WarnOfCopies(subjects.Entries, found)
	}
	return rows, err
}

// listSubjects prints the ids and titles, or under --json the whole subjects.
func (a *app) listSubjects(rows []*subjectRow) {
	table := console.NewTable("ID", "TITLE")
	for _, r := range rows {
		if a.flags.JSON {
			a.out.Message(r.Subject)
		} else {
			table.Add(r.Subject.Id, title(r.Subject.Title))
		}
	}
	if !table.Empty() {
		a.out.Table(table)
	}
}

// hintAtRetry prints the retry commands that would move subjects to this protocol, for those whose latest
// process was cancelled or is under another protocol. named is the protocol as the user typed it.
func (a *app) hintAtRetry(rows []*subjectRow, protocolID, named string) {
	type selection struct{ protocolID, campaignID, statusFlag string }
	const cancelled, anyStatus = "--status=cancelled", "--any-status"
	counts := map[selection]int{}
	for _, r := range rows {
		earlierID, campaignID := r.current.GetProtocolId(), r.current.GetSubject().GetCampaignId()
		if r.current.GetStatus() == aggregate.Cancelled {
			counts[selection{earlierID, campaignID, cancelled}]++
		} else if r.current != nil && earlierID != protocolID {
			counts[selection{earlierID, campaignID, anyStatus}]++
		}
	}
	inOrder := func(a, b selection) int {
		return cmp.Or(cmp.Compare(a.protocolID, b.protocolID), cmp.Compare(a.campaignID, b.campaignID), cmp.Compare(a.statusFlag, b.statusFlag))
	}
	for _, s := range slices.SortedFunc(maps.Keys(counts), inOrder) {
		command := []string{"retry", "--protocol", s.protocolID, s.statusFlag, "--under", named, "--reason", "WHY"}
		if s.campaignID != "" {
			command = slices.Insert(command, 1, "--campaign", s.campaignID)
		}
		verb, singular := "are", "is"
		if s.statusFlag == cancelled {
			verb, singular = "were cancelled", "was cancelled"
		}
		if counts[s] == 1 {
			verb = singular
		}
		a.hint(fmt.Sprintf("Of those, %d %s under %s. To move all that these filters select to this protocol, keeping the answers that still stand (add --dry-run to count them)",
			counts[s], verb, s.protocolID), command...)
	}
}

// showStarted prints the ids of the processes that are new and each distinct
// warning, and returns how many are new. An entry may be nil.
func (a *app) showStarted(started []*assizev1.StartProcessResponse) (created int) {
	for _, res := range started {
		if !res.GetCreated() {
			continue
		}
		if created++; a.flags.JSON {
			a.out.Message(res)
			continue
		}
		a.out.Linef("%s", res.GetProcess().GetId())
	}
	a.showWarnings(started)
	return created
}
