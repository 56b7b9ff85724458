package bulk

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/assize/assize/internal/protocol/jsondoc"
)

// A detail is something that a column can say about a person.
type detail string

const (
	nameDetail          detail = "name"
	firstNameDetail     detail = "first-name"
	lastNameDetail      detail = "last-name"
	emailDetail         detail = "email"
	idDetail            detail = "id"
	rolesDetail         detail = "roles"
	organizationsDetail detail = "organizations"
	campaignsDetail     detail = "campaigns"
)

// details maps each known heading, as headingKey gives it, to what its column holds.
var details = func() map[string]detail {
	byHeading := map[string]detail{}
	for what, headings := range map[detail]string{
		nameDetail:          "name names fullname displayname reviewername yourname yourfullname",
		firstNameDetail:     "firstname givenname forename",
		lastNameDetail:      "lastname familyname surname",
		emailDetail:         "email emails emailaddress mail mailaddress youremail youremailaddress",
		idDetail:            "id userid",
		rolesDetail:         "roles role",
		organizationsDetail: "organizations organization organisations organisation orgs org affiliations affiliation institution",
		campaignsDetail:     "campaigns campaign",
	} {
		for heading := range strings.FieldsSeq(headings) {
			byHeading[heading] = what
		}
	}
	return byHeading
}()

// Headings that mean different things in different files. The cells decide, if no better column is there.
const (
	maybeNameHeadings  = "reviewer person"
	maybeEmailHeadings = "username"
)

var addressPattern = regexp.MustCompile(`^[^\s@]+@[^\s@]+$`)

func isYesOrNo(text string) bool { return isAmong(fold(text), "yes no y n true false 1 0 x maybe") }

// mayListGroups reports whether a comma in the column could stand between two groups. Under
// "affiliation" it is part of a name, as in "University of Lakeland, Eastport".
func (c column) mayListGroups() bool {
	what := details[c.key()]
	return what == campaignsDetail || what == organizationsDetail && !isAmong(c.key(), "affiliation affiliations institution organization organisation")
}

// PeopleColumns is what the flags say about the columns of a file of people.
type PeopleColumns struct {
	// Named maps a detail, such as "email", to the heading of its column.
	Named   map[string]string
	Ignored []string
}

func (c PeopleColumns) weigh(cell string) int {
	switch key := headingKey(cell); {
	case slices.ContainsFunc(slices.Collect(maps.Values(c.Named)), func(name string) bool { return fold(name) == fold(trim(cell)) }):
		return namedHeading
	case details[key] != "", isAmong(key, maybeNameHeadings):
		return knownHeading
	}
	return 0
}

// peopleLayout has the column of each detail that was found, and the columns that are not read.
type peopleLayout struct {
	*table
	of     map[detail]int
	unread []int
}

func (l *peopleLayout) has(what detail) bool {
	_, ok := l.of[what]
	return ok
}

func (l *peopleLayout) take(what detail, i int) {
	l.of[what] = i
	l.unread = slices.DeleteFunc(slices.Clone(l.unread), func(other int) bool { return other == i })
}

// find returns the column of each detail, or nil if a problem leaves nobody to read.
func (c PeopleColumns) find(t *table, found *Findings) map[detail]int {
	before := len(found.Problems)
	var ignored []int
	for _, name := range c.Ignored {
		ignored = append(ignored, t.named("--ignore", name, found))
	}
	l := &peopleLayout{t, map[detail]int{}, t.others(ignored)}
	for _, given := range slices.Sorted(maps.Keys(c.Named)) {
		if what := details[headingKey(given)]; what != "" {
			l.take(what, t.named("--column", c.Named[given], found))
		} else {
			found.Problemf(0, "--column: %.80q is none of name, first-name, last-name, email, id, roles, organizations and campaigns", given)
		}
	}
	if len(found.Problems) > before {
		return nil
	}
	l.takeKnown(found)
	if !l.has(nameDetail) && !l.has(firstNameDetail) && !l.has(lastNameDetail) {
		flags := "--column name=HEADING"
		for _, i := range l.unread {
			if what := l.resembles(i); what != "" && what != nameDetail {
				flags += " " + l.flagFor(what, i)
			}
		}
		found.Problemf(t.line, "no column is headed \"name\"; say which holds the names with %s; the columns are %s", flags, t.describe())
		return nil
	}
	for _, i := range l.unread {
		name := t.columns[i].name
		if what := l.resembles(i); what != "" {
			found.Problemf(t.line, "the column %.80q is unknown; name it %q or pass %s, or leave it out with --ignore %.80q", name, what, l.flagFor(what, i), name)
		} else {
			found.Warningf(t.line, "the column %.80q is not read; the columns are name, email, id, roles, organizations and campaigns", name)
		}
	}
	return l.of
}

// takeKnown gives each detail that no flag named the column that is headed for it.
func (l *peopleLayout) takeKnown(found *Findings) {
	named := maps.Clone(l.of)
	for _, i := range l.unread {
		what := details[l.columns[i].key()]
		_, isNamed := named[what]
		if what == "" || isNamed {
			continue
		}
		if l.has(what) {
			found.Problemf(l.line, "the column %.80q is a second one for %s; choose one, as in %s", l.columns[i].name, what, l.flagFor(what, l.of[what]))
		}
		l.take(what, i)
	}
	for _, i := range l.unread {
		hasName := l.has(nameDetail) || l.has(firstNameDetail) && l.has(lastNameDetail)
		switch key := l.columns[i].key(); {
		case isAmong(key, maybeNameHeadings) && !hasName && !l.holdsOnly(i, isYesOrNo):
			l.take(nameDetail, i)
		case isAmong(key, maybeEmailHeadings) && !l.has(emailDetail) && l.holdsOnly(i, addressPattern.MatchString):
			l.take(emailDetail, i)
		}
	}
}

// resembles returns the detail that has no column, and that an unread column seems meant for, or "".
func (l *peopleLayout) resembles(i int) detail {
	key := l.columns[i].key()
	// A heading that was judged by its cells is nearest to itself, and so is no misspelling.
	what := details[jsondoc.Nearest(key, append(slices.Sorted(maps.Keys(details)), strings.Fields(maybeNameHeadings+" "+maybeEmailHeadings)...))]
	if strings.Contains(key, "email") || l.holdsOnly(i, addressPattern.MatchString) {
		what = emailDetail
	}
	if l.has(what) || what == nameDetail && l.has(firstNameDetail) && l.has(lastNameDetail) {
		return ""
	}
	return what
}

func (l *peopleLayout) flagFor(what detail, i int) string {
	return fmt.Sprintf("--column %s=%.80q", what, l.columns[i].name)
}
