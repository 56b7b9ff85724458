package cli

import (
	"cmp"
	"context"
	"io"

	assizev1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/cli/console"
	"github.com/assize/assize/internal/cli/remote"
	"github.com/assize/assize/internal/quote"
	"github.com/assize/assize/internal/report/table"
)

type progressCmd struct {
	Scope scope      `embed:""`
	Sheet sheetFlags `embed:""`
}

func (*progressCmd) Help() string {
	return "It lists the campaign's reviewers, or else all reviewers, and anyone else with work here. LEFT is what a person's queue offers now; " +
		"others may take those seats first. With --output or --format it writes the people as a table.\n\n" +
		"Example:\n\n    engine progress --protocol screening --output progress.csv"
}

func (c *progressCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	protocolID, err := resolveProtocol(ctx, api, c.Scope.Protocol)
	if err != nil {
		return err
	}
	res, err := api.Reports.GetProgress(ctx, &assizev1.GetProgressRequest{CampaignId: string(c.Scope.Campaign), ProtocolId: protocolID})
	if closed := res.GetClosedProcesses(); closed > 0 {
		defer a.notes.Linef("People's counts leave out %s that you submitted or are conflicted on, so their times are closed to you too.", quote.Count(closed, "process"))
	}
	if err == nil && c.Sheet != (sheetFlags{}) {
		return c.Sheet.save(a, func(to io.Writer, format string) error { return writePeople(to, format, res.GetPeople()) })
	}
	return a.show(res, err, func() {
		a.out.Fields("Decided", number(res.GetDecided()),
			"Waiting", joinNonEmpty(", ", number(res.GetWaiting()), textIf(res.GetNearDeadline() > 0, number(res.GetNearDeadline())+" of them due within 24 hours")),
			"Out of time", textIf(res.GetInconclusive() > 0, number(res.GetInconclusive())), "Cancelled", textIf(res.GetCancelled() > 0, number(res.GetCancelled())))
		a.out.Blank()
		people := console.NewTable("NAME", "EMAIL", "DONE", "HELD", "LEFT", "LAST ACTIVE")
		for _, person := range res.GetPeople() {
			people.Add(title(cmp.Or(person.GetName(), person.GetUserId())), person.GetEmail(), number(person.GetCompleted()), number(person.GetHeld()),
				cmp.Or(textIf(person.LeftToTake != nil, number(person.GetLeftToTake())), noValue), cmp.Or(formatTime(person.GetLastActive()), noValue))
		}
		a.list(people, "There are no reviewers.")
		if res.NearDeadline == nil {
			a.notes.Linef("Because you review, deadlines and what is left for each person are closed to you.")
		}
	})
}

func writePeople(to io.Writer, format string, people []*assizev1.PersonProgress) error {
	out, err := table.NewWriter(to, format)
	if err != nil {
		return err
	}
	defer out.Close()
	err = out.Begin(table.PeopleColumns)
	for _, person := range people {
		err = cmp.Or(err, out.Row(table.Person(person)))
	}
	return cmp.Or(err, out.Flush())
}
