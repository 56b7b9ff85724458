package bulk

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/identity"
)

// A Person is one row of a list of people.
type Person struct {
	Line            int
	ID, Name, Email string
	Roles           []string
	Groups          []Group
	// User is the matching user in the directory, if Recognize found one.
	User *v1.User
}

// ReadPeople reads a sheet with a person in each row.
func ReadPeople(file File, choice PeopleColumns, found *Findings) (people []*Person) {
	sheet := file.readSheet(choice.weigh, found)
	if sheet == nil {
		return nil
	}
	columns := choice.find(sheet, found)
	if columns == nil {
		return nil
	}
	for _, r := range sheet.rows {
		people = append(people, personRow{sheet, columns, r}.read(found))
	}
	if len(people)+len(found.Problems) == 0 {
		found.Problemf(0, "there is nobody under the header")
	}
	return people
}

// A personRow is a row of a sheet, with the index of the column that holds each detail.
type personRow struct {
	sheet   *table
	columns map[detail]int
	row
}

func (r personRow) get(what detail) string {
	if i, ok := r.columns[what]; ok {
		return trim(norm.NFC.String(r.cell(i)))
	}
	return ""
}

func (r personRow) read(found *Findings) *Person {
	r.sheet.reportFaults(r.row, slices.Collect(maps.Values(r.columns)), found.Problemf)
	name, first, last := r.get(nameDetail), r.get(firstNameDetail), r.get(lastNameDetail)
	if name == "" || (first == "") != (last == "") {
		// In a file with a first name or a last name column, "name" often holds the other part.
		name = joinName(first, name, last)
	}
	person := &Person{
		Line: r.line, ID: r.get(idDetail), Name: strings.Join(strings.Fields(name), " "), Email: r.get(emailDetail),
		Roles:  strings.FieldsFunc(strings.ToLower(r.get(rolesDetail)), func(c rune) bool { return unicode.IsSpace(c) || strings.ContainsRune(",;|", c) }),
		Groups: slices.Concat(r.groups(organizationsDetail, events.OrganizationID, found), r.groups(campaignsDetail, events.CampaignID, found)),
	}
	person.check(found)
	return person
}

func joinName(first, name, last string) string {
	if strings.Contains(name, first+last) && name != "" {
		return name
	}
	return first + " " + name + " " + last
}

func (r personRow) groups(what detail, prefix events.Prefix, found *Findings) (groups []Group) {
	const separators = ";|\n"
	cell := r.get(what)
	if strings.Contains(cell, ",") && !strings.ContainsAny(cell, separators) && r.sheet.columns[r.columns[what]].mayListGroups() {
		found.Problemf(r.line, "%s: %.80q could be one name or several; put ; between names, or after a single one", what, cell)
		return nil
	}
	for _, text := range strings.FieldsFunc(cell, func(c rune) bool { return strings.ContainsRune(separators, c) }) {
		if group := GroupOf(prefix, text); group.ID != "" {
			groups = append(groups, group)
		}
	}
	return groups
}

func (p *Person) check(found *Findings) {
	if err := (identity.Profile{DisplayName: p.Name, Email: p.Email}).Check(); err != nil {
		for _, problem := range refusal.As(err).Problems {
			found.Problemf(p.Line, "the %s %s", strings.TrimPrefix(problem.Path[1:], "display_"), problem.Message)
		}
	}
	if p.Name != "" && headingKey(p.Name) == "" {
		found.Problemf(p.Line, "%.80q is not a name; remove the line", p.Name)
	}
	if _, err := directory.ParseRoles(p.Roles); err != nil {
		found.Problemf(p.Line, "%s", refusal.As(err).Message)
	}
	if p.ID != "" && !events.UserID.Fits(p.ID) {
		found.Problemf(p.Line, "the id %.80q must be usr_ and 10 to 32 of a-z and 0-9; if the column holds other ids, leave it out with --ignore", p.ID)
	}
}

// Recognize sets each person's User: by id, else by email, else by name. It never
// guesses, since a wrong guess would hand one person another's sign-in link.
func Recognize(people []*Person, users []*v1.User, found *Findings) {
	byID, byEmail, byName := map[string]*v1.User{}, map[string][]*v1.User{}, map[string][]*v1.User{}
	for _, user := range users {
		if byID[user.Id] = user; user.ErasedAt != nil {
			continue
		}
		email, name := fold(user.Email), fold(user.DisplayName)
		byName[name] = append(byName[name], user)
		if email != "" {
			byEmail[email] = append(byEmail[email], user)
		}
	}
	namesakes, firstLine := map[string]int{}, map[string]int{}
	for _, p := range people {
		namesakes[fold(p.Name)]++
	}
	for _, p := range people {
		matches := byEmail[fold(p.Email)]
		switch {
		case p.ID != "":
			if p.User = byID[p.ID]; len(matches) > 0 && !slices.Contains(matches, p.User) {
				found.Problemf(p.Line, "%s is the email of another user, %s", p.Email, matches[0].Id)
			}
			if p.User.GetErasedAt() != nil {
				found.Problemf(p.Line, "%s was erased, and that id can never be used again; remove the row", p.ID)
			}
			matches = nil
		case p.Email == "" && p.Name != "" && namesakes[fold(p.Name)] > 1:
			found.Problemf(p.Line, "another row has the name %q too; give each an email, or keep one", p.Name)
		case len(matches) == 0 && p.Name != "":
			matches = p.matchByName(byName[fold(p.Name)], found)
		}
		if len(matches) > 1 {
			found.Problemf(p.Line, "this could be %s or %s; say which in a column \"id\"", matches[0].Id, matches[1].Id)
		} else if len(matches) == 1 {
			p.User = matches[0]
		}
		for _, key := range []string{fold(p.Email), cmp.Or(p.User.GetId(), p.ID)} {
			if line, taken := firstLine[key]; taken && key != "" {
				found.Problemf(p.Line, "%s is on line %d too; give each person one row", key, line)
				break
			}
			firstLine[key] = p.Line
		}
	}
}

// matchByName returns the users who have this person's name and could be this person.
func (p *Person) matchByName(users []*v1.User, found *Findings) (matches []*v1.User) {
	for _, user := range users {
		switch {
		case p.Email != "" && user.Email != "":
			found.Warningf(p.Line, "%s has this name and another email, so this row is taken for someone else", user.Id)
		case slices.Contains(user.Roles, "admin") && !slices.Contains(p.Roles, "admin"):
			found.Problemf(p.Line, "%q is the name of an admin; if that is who this is, write %s in a column \"id\"", p.Name, user.Id)
		default:
			matches = append(matches, user)
		}
	}
	return matches
}

// CheckGroups reports each group of one kind that can be neither found nor created. It
// also reports a new name that is only another spelling of a known one, because that would
// split one pool of reviewers in two.
func CheckGroups(people []*Person, prefix events.Prefix, existing []Group, found *Findings) {
	seen, byName := map[string]bool{}, map[string]Group{}
	for _, group := range existing {
		seen[group.ID], byName[fold(group.Name)] = true, group
	}
	for _, p := range people {
		for _, group := range p.Groups {
			if seen[group.ID] || !strings.HasPrefix(group.ID, string(prefix)) {
				continue
			}
			var problems refusal.Problems
			problems.Text("", group.Name, directory.MaxNameLength)
			switch other, taken := byName[fold(group.Name)]; {
			case group.Name == "":
				found.Problemf(p.Line, "%.80q does not exist; to have it created, write its name", group.ID)
			case len(problems) > 0:
				found.Problemf(p.Line, "the name %.80q %s", group.Name, problems[0].Message)
			case taken && other == GroupOf(prefix, other.Name):
				found.Problemf(p.Line, "%q is spelt %q elsewhere; use one spelling", group.Name, other.Name)
			case taken:
				found.Problemf(p.Line, "%q exists with an id of its own; write %s instead", other.Name, other.ID)
			default:
				seen[group.ID], byName[fold(group.Name)] = true, group
			}
		}
	}
}
