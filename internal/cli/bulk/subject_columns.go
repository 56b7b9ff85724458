package bulk

import (
	"slices"
	"strings"
)

// SubjectColumns is what the flags say about the columns of a file of subjects.
type SubjectColumns struct {
	ID, Title, Submitter, Conflicts string
	Show, Keep                      []string
	KeepAll                         bool
	// NoID derives every id, even if a column is headed id.
	NoID bool
}

// The headings that are found without a flag, as headingKey gives them, with the best first. A tool's own
// key, such as Zotero's "Key", is no id: the same paper has another in each export.
const (
	idHeadings    = "id subjectid"
	titleHeadings = "title articletitle documenttitle papertitle itemtitle primarytitle ti"
	textHeadings  = "abstract abstractnote abstracttext ab text body"
	doiHeadings   = "doi itemdoi di"
)

// referenceHeadings are the headings of what is kept of a reference, by its name in the metadata.
var referenceHeadings = []struct{ name, headings string }{
	{"authors", "authors author authornames authorfullnames au"},
	{"year", "year publicationyear publishedyear pubyear py publicationdate"},
	{"journal", "journal journaltitle journalname journalbook sourcetitle publicationtitle so"},
	{"doi", doiHeadings},
}

func (c SubjectColumns) named() []string {
	return slices.DeleteFunc(slices.Concat([]string{c.ID, c.Title, c.Submitter, c.Conflicts}, c.Show, c.Keep), func(name string) bool { return name == "" })
}

// Given reports whether any flag speaks of columns.
func (c SubjectColumns) Given() bool { return len(c.named()) > 0 || c.KeepAll || c.NoID }

func (c SubjectColumns) weigh(cell string) int {
	key := headingKey(cell)
	switch {
	case slices.ContainsFunc(c.named(), func(name string) bool { return fold(name) == fold(trim(cell)) }):
		return namedHeading
	case isAmong(key, idHeadings+" "+titleHeadings+" "+textHeadings):
		return knownHeading
	}
	for _, part := range referenceHeadings {
		if isAmong(key, part.headings) {
			return knownHeading
		}
	}
	return 0
}

// A layout says what each column of a table gives. An index is -1 if no column gives that.
type layout struct {
	*table
	id, title, submitter, conflicts int
	// text is the abstract or the text, whether or not it is shown.
	text        int
	shown, kept []int
	// reference has the columns of referenceHeadings that were found, by their names.
	reference map[string]int
}

// layOut returns nil if it added a problem.
func (c SubjectColumns) layOut(t *table, found *Findings) *layout {
	before := len(found.Problems)
	one := func(flag, name string) int {
		if name == "" {
			return -1
		}
		return t.named(flag, name, found)
	}
	several := func(flag string, names []string) (indexes []int) {
		for _, name := range names {
			if i := t.named(flag, name, found); !slices.Contains(indexes, i) {
				indexes = append(indexes, i)
			}
		}
		return indexes
	}
	l := &layout{
		table: t, id: one("--id", c.ID), title: one("--title", c.Title), shown: several("--show", c.Show), kept: several("--keep", c.Keep),
		submitter: one("--submitter-column", c.Submitter), conflicts: one("--conflicts-column", c.Conflicts),
	}
	if len(found.Problems) > before {
		return nil
	}
	if l.id < 0 && !c.NoID && !t.tagged {
		l.id = l.only(l.headed(idHeadings, l.kept), "--id", found)
	}
	if l.title < 0 {
		l.title = l.only(l.headed(titleHeadings, l.kept), "--title", found)
	}
	l.findText(found)
	l.findReference()
	if c.KeepAll {
		l.kept = append(l.kept, l.leftOut()...)
	}
	if len(found.Problems) == before && l.title < 0 && len(l.shown) == 0 {
		found.Problemf(t.line, "no column is headed title, abstract or text; name what reviewers see with --title or --show; the columns are %s", t.describe())
	}
	if len(found.Problems) > before {
		return nil
	}
	return l
}

// findText puts the abstract or the text first among the shown columns, unless a flag gave it a place.
func (l *layout) findText(found *Findings) {
	l.text = -1
	texts := l.headed(textHeadings, nil)
	for _, i := range texts {
		if slices.Contains(l.shown, i) || slices.Contains(l.kept, i) || i == l.title {
			l.text = i
			return
		}
	}
	if l.text = l.only(texts, "--show", found); l.text >= 0 {
		l.shown = slices.Insert(l.shown, 0, l.text)
	}
}

func (l *layout) findReference() {
	l.reference = map[string]int{}
	for _, part := range referenceHeadings {
		if columns := l.headed(part.headings, nil); len(columns) > 0 {
			l.reference[part.name] = columns[0]
		}
	}
}

// headed returns the columns under the best of the headings, apart from those that are taken.
func (l *layout) headed(headings string, taken []int) []int {
	for key := range strings.FieldsSeq(headings) {
		matches := l.where(func(i int, c column) bool { return c.key() == key && !slices.Contains(taken, i) })
		// A tag's own column holds only what was left over when the reference's parts were filled.
		if matches = slices.DeleteFunc(matches, func(i int) bool { return l.tagged && i >= len(referenceParts) }); len(matches) > 0 {
			return matches
		}
	}
	return nil
}

// only returns the single column, or -1. Several are a problem that the flag settles.
func (l *layout) only(columns []int, flag string, found *Findings) int {
	if len(columns) > 1 {
		found.Problemf(l.line, "several columns have one heading; choose among %s with %s", QuoteAll(l.names(columns)), flag)
	}
	if len(columns) != 1 {
		return -1
	}
	return columns[0]
}

// leftOut returns the columns that hold something and give nothing.
func (l *layout) leftOut() []int {
	used := slices.Concat([]int{l.id, l.title, l.submitter, l.conflicts}, l.shown, l.kept)
	for _, i := range l.reference {
		used = append(used, i)
	}
	return slices.DeleteFunc(l.others(used), func(i int) bool { return !l.filled(i) })
}

// A Use tells the user what became of a table's columns.
type Use struct {
	// ID and Title are empty if they are derived.
	ID, Title            string
	Shown, Kept, LeftOut []string
}

func (l *layout) use() *Use {
	use := &Use{Shown: l.names(l.shown), LeftOut: l.names(l.leftOut())}
	if l.id >= 0 {
		use.ID = l.columns[l.id].name
	}
	if l.title >= 0 {
		use.Title = l.columns[l.title].name
	}
	for _, part := range referenceHeadings {
		if i, ok := l.reference[part.name]; ok && !slices.Contains(l.kept, i) && l.filled(i) {
			use.Kept = append(use.Kept, part.name)
		}
	}
	use.Kept = append(use.Kept, l.names(l.kept)...)
	return use
}
