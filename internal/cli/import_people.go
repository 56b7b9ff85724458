package cli

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	assizev1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/cli/bulk"
	"github.com/assize/assize/internal/cli/remote"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/quote"
)

type importPeopleCmd struct {
	File     string   `arg:"" help:"CSV, TSV or xlsx with the columns name and email, and optionally id, roles, organizations and campaigns."`
	Campaign nonEmpty `placeholder:"CAMPAIGN" help:"Add everyone to this campaign too: an id, or a name, which is created if it is new."`
	Invite   bool     `help:"Mail the links, to everyone who has not been invited yet. Only people without an address get a printed one."`
	NewLinks bool     `help:"Give everyone a new sign-in link, not only those who never had one."`
	Output   nonEmpty `short:"o" placeholder:"FILE" help:"A new file for the links, which appears whole or not at all. Default: standard output."`

	Column map[string]string `mapsep:"none" placeholder:"WHAT=COL" help:"The column that holds name, first-name, last-name, email, id, roles, organizations or campaigns, as in name=Nombre. Repeatable."`
	Ignore []string          `sep:"none" placeholder:"COL" help:"Do not read this column. Repeatable."`
	Read   fileFlags         `embed:""`
}

func (*importPeopleCmd) Help() string {
	return "The whole file is checked first. Running it again adds only what is new, and finishes a run that was interrupted.\n\n" +
		"Example:\n\n    engine import people people.csv --campaign Spring -o links.csv"
}

var groupKinds = []groupKind{organizations{}, campaigns{}}

func (c *importPeopleCmd) Run(ctx context.Context, a *app, api *remote.Client) (err error) {
	file, err := c.Read.read(a, c.File)
	if err != nil {
		return err
	}
	oldest, err := api.Directory.ListUsers(ctx, &assizev1.ListUsersRequest{PageSize: 1})
	if err != nil {
		return err
	}
	if c.Invite { // an engine without mail refuses this, before anything is changed
		if _, err := api.Mail.ListInvitations(ctx, new(assizev1.ListInvitationsRequest)); err != nil {
			return err
		}
	}
	// The first user's id is random and permanent, so it tells this engine from others at any address.
	journal, err := c.openJournal(file.Content, oldest.Users[0].Id)
	if err != nil {
		return err
	}
	finished := false
	defer func() { err = errors.Join(err, journal.Close(finished)) }()
	sheet, err := c.sheetPath(journal)
	if err != nil {
		return err
	}
	people, existing, err := c.check(ctx, a, api, file, journal)
	if err != nil {
		return err
	}
	known := 0
	for _, person := range people {
		if person.User.GetDisplayName() != "" {
			known++
		}
	}
	links, err := c.apply(ctx, a, api, journal, people, existing)
	made := len(slices.DeleteFunc(slices.Clone(links), func(link string) bool { return link == "" }))
	if err == nil && (made > 0 || !c.Invite || sheet != "") {
		err = a.deliverLinks(sheet, journal, people, links)
	}
	if err != nil {
		a.notes.Linef("The import is not finished. Run the same command again to finish it and get every link.")
		return err
	}
	finished = true
	printed := fmt.Sprintf(" %s %s.", cmp.Or(textIf(sheet != "", "Saved"), "Printed"), quote.Count(made, "sign-in link"))
	a.notes.Linef("Added %s; %d known already.%s", quote.Count(len(people)-known, "user"), known, textIf(made > 0 || !c.Invite, printed))
	if c.Invite {
		return c.invite(ctx, a, api, people)
	}
	if made < len(people) {
		a.notes.Linef("For a new link for everyone, pass --new-links.")
	}
	return nil
}

// mails reports whether a user gets their link by mail.
func (c *importPeopleCmd) mails(user *assizev1.User) bool { return c.Invite && user.GetEmail() != "" }

func (c *importPeopleCmd) invite(ctx context.Context, a *app, api *remote.Client, people []*bulk.Person) error {
	var ids []string
	for _, person := range people {
		if c.mails(person.User) && person.User.GetDeactivatedAt() == nil {
			ids = append(ids, person.User.Id)
		}
	}
	invited, err := a.invite(ctx, api, ids, !c.NewLinks)
	if err != nil {
		return err
	}
	return a.reportInvitations(invited, len(ids)-len(invited.Invitations))
}

// openJournal opens the journal of this file's import into one engine. It is kept beside the file. If
// the input is a pipe or its folder cannot be written, it is kept in the cache or the temporary folder.
func (c *importPeopleCmd) openJournal(content []byte, engineID string) (journal *bulk.Journal, err error) {
	var paths []string
	if info, err := os.Lstat(c.File); c.File != "-" && err == nil && info.Mode().IsRegular() {
		paths = append(paths, filepath.Join(filepath.Dir(c.File), "."+filepath.Base(c.File)))
	}
	byContent := fmt.Sprintf("assize-import-%x", sha256.Sum256(content))
	if cache, err := os.UserCacheDir(); err == nil {
		paths = append(paths, filepath.Join(cache, byContent))
	}
	for _, path := range append(paths, filepath.Join(os.TempDir(), byContent)) {
		if journal, err = bulk.OpenJournal(path + "." + engineID + ".journal"); err == nil || errors.Is(err, bulk.ErrImportRunning) {
			return journal, err
		}
	}
	return nil, fmt.Errorf("the import cannot keep its journal; put the file in a folder that you can write: %w", err)
}

// apply saves the people and their memberships, and returns each person's new link, or "".
func (c *importPeopleCmd) apply(ctx context.Context, a *app, api *remote.Client, journal *bulk.Journal, people []*bulk.Person, existing map[string]bool) ([]string, error) {
	if err := journal.ChooseIDs(people, func() string { return identity.NewID(events.UserID, time.Now()) }); err != nil {
		return nil, err
	}
	// Calls that have started are allowed to finish, so that Ctrl-C leaves no user without a name.
	uncancelled := context.WithoutCancel(ctx)
	if err := a.inParallel(ctx, "People", len(people), func(_ context.Context, i int) error { return savePerson(uncancelled, api, people[i]) }); err != nil {
		return nil, err
	}
	for _, kind := range groupKinds {
		if err := a.joinGroups(ctx, api, kind, people, existing); err != nil {
			return nil, err
		}
	}
	links := make([]string, len(people))
	return links, a.inParallel(ctx, "Links", len(people), func(_ context.Context, i int) (err error) {
		if people[i].User.GetDeactivatedAt() == nil && !c.mails(people[i].User) {
			links[i], err = c.link(uncancelled, api, journal, people[i].User.GetId())
		}
		return err
	})
}

// check validates the file without changing anything. It returns the file's people and the
// ids of the groups that already exist.
func (c *importPeopleCmd) check(ctx context.Context, a *app, api *remote.Client, file bulk.File, journal *bulk.Journal) ([]*bulk.Person, map[string]bool, error) {
	var found bulk.Findings
	people := bulk.ReadPeople(file, bulk.PeopleColumns{Named: c.Column, Ignored: c.Ignore}, &found)
	users, err := listUsers(ctx, api, paging{All: true})
	if err != nil {
		return nil, nil, err
	}
	journal.Resume(people, users.GetUsers(), &found)
	bulk.Recognize(people, users.GetUsers(), &found)
	var fromFlag []bulk.Group
	if c.Campaign != "" {
		fromFlag = append(fromFlag, bulk.GroupOf(events.CampaignID, string(c.Campaign)))
	}
	existing, removed := map[string]bool{}, map[[2]string]bool{}
	for _, kind := range groupKinds {
		_, groups, err := kind.list(ctx, api, paging{All: true})
		if err != nil {
			return nil, nil, err
		}
		named := make([]bulk.Group, len(groups))
		for i, g := range groups {
			named[i], existing[g.id] = bulk.Group{ID: g.id, Name: g.name}, true
			for _, userID := range g.formerIDs {
				removed[[2]string{g.id, userID}] = true
			}
		}
		// The --campaign flag is checked once, as an extra row with no line number.
		bulk.CheckGroups(append([]*bulk.Person{{Groups: fromFlag}}, people...), kind.prefix(), named, &found)
	}
	for _, person := range people {
		person.Groups = append(person.Groups, fromFlag...)
		keepRemovals(person, removed, &found)
	}
	return people, existing, a.printFindings(c.File, found, "Nothing was imported.")
}

// keepRemovals takes out of a row each group and role that an admin took from its user, and says how
// to undo that. The file is usually older than the removal. removed holds pairs of a group and a user.
func keepRemovals(p *bulk.Person, removed map[[2]string]bool, found *bulk.Findings) {
	id := p.User.GetId()
	if p.User.GetDeactivatedAt() != nil {
		found.Warningf(p.Line, "%s is deactivated, and stays so; to undo that: %s", p.Name, commandLine("user", "reactivate", id))
	}
	p.Groups = slices.DeleteFunc(p.Groups, func(g bulk.Group) bool {
		name, command := cmp.Or(g.Name, g.ID), cmp.Or(textIf(events.CampaignID.Fits(g.ID), "campaign"), "org")
		if removed[[2]string{g.ID, id}] {
			found.Warningf(p.Line, "%s was removed from %s, and is not put back; to do that: %s", p.Name, name, commandLine(command, "add", name, id))
		}
		return removed[[2]string{g.ID, id}]
	})
	p.Roles = slices.DeleteFunc(p.Roles, func(role string) bool {
		former := slices.Contains(p.User.GetFormerRoles(), role)
		if former {
			found.Warningf(p.Line, "%s lost the %s role, and is not given it back; to do that: %s", p.Name, role, commandLine("user", "update", id, "--add-role", role))
		}
		return former
	})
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
