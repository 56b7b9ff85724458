package cli

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	assizev1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/cli/bulk"
	"github.com/assize/assize/internal/cli/console"
	"github.com/assize/assize/internal/cli/remote"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/report/table"
)

type importPeopleCmd struct {
	File     string   `arg:"" help:"CSV with the columns name and email, and optionally id, roles, organizations and campaigns."`
	Campaign nonEmpty `placeholder:"CAMPAIGN" help:"Add everyone to this campaign too: an id, or a name, which is created if it is new."`
	NewLinks bool     `help:"Print a new sign-in link for everyone, not only for those who never had one."`
}

func (*importPeopleCmd) Help() string {
	return "The whole file is checked first. Running it again adds only what is new, and removes nothing.\n\n" +
		"Example:\n\n    engine import people people.csv --campaign Spring > links.csv"
}

var groupKinds = []groupKind{organizations{}, campaigns{}}

func (c *importPeopleCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	people, existing, err := c.check(ctx, a, api)
	if err != nil {
		return err
	}
	known := 0
	for _, person := range people {
		if person.User != nil {
			known++
		}
	}
	// Calls that have started are allowed to finish. Cancelling one could create a user whom
	// the next run cannot recognize, or a link that is never printed.
	uncancelled := context.WithoutCancel(ctx)
	if err := a.inParallel(ctx, "People", len(people), func(_ context.Context, i int) error { return savePerson(uncancelled, api, people[i]) }); err != nil {
		return err
	}
	for _, kind := range groupKinds {
		if err := a.joinGroups(ctx, api, kind, people, existing); err != nil {
			return err
		}
	}
	links := make([]*assizev1.CreateSignInLinkResponse, len(people))
	err = a.inParallel(ctx, "Links", len(people), func(_ context.Context, i int) (err error) {
		links[i], err = c.link(uncancelled, api, people[i].User.GetId())
		return err
	})
	printed, printErr := a.printLinks(people, links)
	a.notes.Linef("Added %s; %d known already. Printed %s.", count(len(people)-known, "user"), known, count(printed, "sign-in link"))
	if printed < len(people) && err == nil {
		a.notes.Linef("For a new link for everyone, pass --new-links.")
	}
	return errors.Join(err, printErr)
}

// check validates the file without changing anything. It returns the file's people and the
// ids of the groups that already exist.
func (c *importPeopleCmd) check(ctx context.Context, a *app, api *remote.Client) ([]*bulk.Person, map[string]bool, error) {
	_, text, err := a.readText(c.File, maxImportBytes)
	if err != nil {
		return nil, nil, err
	}
	var found bulk.Findings
	people := bulk.ReadPeople(text, &found)
	users, err := listUsers(ctx, api, paging{All: true})
	if err != nil {
		return nil, nil, err
	}
	bulk.Recognize(people, users.GetUsers(), &found)
	var fromFlag []bulk.Group
	if c.Campaign != "" {
		fromFlag = append(fromFlag, bulk.GroupOf(events.CampaignID, string(c.Campaign)))
	}
	existing := map[string]bool{}
	for _, kind := range groupKinds {
		_, groups, err := kind.list(ctx, api, paging{All: true})
		if err != nil {
			return nil, nil, err
		}
		named := make([]bulk.Group, len(groups))
		for i, g := range groups {
			named[i], existing[g.id] = bulk.Group{ID: g.id, Name: g.name}, true
		}
		// The --campaign flag is checked once, as an extra row with no line number.
		bulk.CheckGroups(append([]*bulk.Person{{Groups: fromFlag}}, people...), kind.prefix(), named, &found)
	}
	for _, person := range people {
		person.Groups = append(person.Groups, fromFlag...)
	}
	return people, existing, a.printFindings(c.File, found, "Nothing was imported.")
}

// savePerson creates the person's user, or updates the existing user with the row's name, email and roles.
func savePerson(ctx context.Context, api *remote.Client, p *bulk.Person) error {
	if p.User == nil {
		res, err := api.Directory.CreateUser(ctx, &assizev1.CreateUserRequest{Id: p.ID, DisplayName: p.Name, Email: p.Email, Roles: p.Roles})
		p.User = res.GetUser()
		return err
	}
	email := cmp.Or(p.Email, p.User.Email)
	if p.Name == p.User.DisplayName && email == p.User.Email && !slices.ContainsFunc(p.Roles, func(role string) bool { return !slices.Contains(p.User.Roles, role) }) {
		return nil
	}
	res, err := api.Directory.UpdateUser(ctx, &assizev1.UpdateUserRequest{UserId: p.User.Id, DisplayName: &p.Name, Email: &email, AddRoles: p.Roles})
	p.User = res.GetUser()
	return err
}

// joinGroups puts people into their groups of one kind, and creates those that are missing.
func (a *app) joinGroups(ctx context.Context, api *remote.Client, kind groupKind, people []*bulk.Person, existing map[string]bool) error {
	var groups []bulk.Group
	members := map[string][]string{}
	for _, person := range people {
		for _, g := range person.Groups {
			if !strings.HasPrefix(g.ID, string(kind.prefix())) {
				continue
			}
			if members[g.ID] == nil {
				groups = append(groups, g)
			}
			members[g.ID] = append(members[g.ID], person.User.Id)
		}
	}
	noun, _ := kind.nouns()
	for _, g := range groups {
		if !existing[g.ID] {
			if _, _, err := kind.create(ctx, api, group{id: g.ID, name: g.Name}); err != nil {
				return err
			}
			a.notes.Linef("Created the %s %s.", noun, g.Name)
		}
		for some := range slices.Chunk(members[g.ID], directory.MaxMembersPerChange) {
			if _, _, err := kind.change(ctx, api, g.ID, some, nil); err != nil {
				return err
			}
		}
	}
	return nil
}

// link creates a sign-in link. Without --new-links, it returns nil for a user who has ever
// had a token. Checking for tokens, rather than for a new user, lets a second run finish
// an interrupted import.
func (c *importPeopleCmd) link(ctx context.Context, api *remote.Client, userID string) (*assizev1.CreateSignInLinkResponse, error) {
	if !c.NewLinks {
		had, err := api.Directory.ListTokens(ctx, &assizev1.ListTokensRequest{UserId: userID})
		if err != nil || len(had.GetTokens()) > 0 {
			return nil, err
		}
	}
	return api.Directory.CreateSignInLink(ctx, &assizev1.CreateSignInLinkRequest{UserId: userID})
}

func (a *app) printLinks(people []*bulk.Person, links []*assizev1.CreateSignInLinkResponse) (printed int, err error) {
	sheet, err := table.NewWriter(rawOutput{a.out}, textIf(a.flags.JSON, "jsonl"))
	if err != nil {
		return 0, err
	}
	err = sheet.Begin([]string{"name", "email", "id", "link"})
	screen := console.NewTable("NAME", "EMAIL", "LINK")
	onScreen := a.out.IsTerminal() && !a.flags.JSON
	for i, link := range links {
		if link == nil {
			continue
		}
		user := people[i].User
		if printed++; onScreen {
			screen.Add(title(user.DisplayName), user.Email, link.Url)
		} else {
			err = cmp.Or(err, sheet.Row(table.Texts(user.DisplayName, user.Email, user.Id, link.Url)))
		}
	}
	if !onScreen {
		return printed, cmp.Or(err, sheet.Flush())
	}
	a.list(screen, "Everyone has had a link.")
	return printed, err
}
