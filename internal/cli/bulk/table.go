package bulk

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A table is what every format is read into. It has no blank rows.
type table struct {
	// line is that of the header, or 0 in a format that has none.
	line    int
	columns []column
	rows    []row
	// tagged is set for RIS and PubMed's format.
	tagged bool
}

type column struct {
	// name is unique in its table. It is the heading, unless that is blank or repeated.
	name string
	// headings are what the file calls the column. A reference's part has one for each of its tags.
	headings []string
}

// key returns the column's heading as it is compared with known headings.
func (c column) key() string { return headingKey(c.headings[0]) }

type row struct {
	line  int
	cells []string
	// faults says, by a cell's index, why it may not hold what its author typed.
	faults map[int]string
	// misquoted is set, in place of the cells, on a line whose quotation marks do not pair up.
	misquoted bool
	// mergedUp is set if a merged cell reaches into this row from the one above.
	mergedUp bool
}

// cell returns the text at an index, or "" if there is none.
func (r row) cell(i int) string {
	if i < 0 || i >= len(r.cells) {
		return ""
	}
	return r.cells[i]
}

// width counts the cells up to the last that is not blank.
func (r row) width() int {
	width := len(r.cells)
	for width > 0 && trim(r.cells[width-1]) == "" {
		width--
	}
	return width
}

func (r row) blank() bool { return r.width() == 0 && !r.misquoted && r.faults == nil }

// A weigher says how strongly a cell marks its row as the header.
type weigher func(cell string) int

const (
	knownHeading = 1 // one that the import looks for
	namedHeading = 2 // one that a flag names
)

// maxRowsAboveHeader is how many rows that are not blank may stand above the header.
const maxRowsAboveHeader = 20

// A header is a row that may head a table.
type header struct{ index, weight, width, cells int }

func (h header) compare(other header) int {
	return cmp.Or(cmp.Compare(h.weight, other.weight), cmp.Compare(h.width, other.width))
}

// findHeader returns the first row with the most known headings or, if no row has any, the first of the widest.
func findHeader(rows []row, weigh weigher) (best header) {
	widest := 0
	for i, r := range rows[:min(len(rows), maxRowsAboveHeader+1)] {
		next := header{index: i, width: r.width(), cells: len(r.cells)}
		for _, cell := range r.cells {
			next.weight += weigh(cell)
		}
		// Under a row that is as wide, one known word among others is data, such as the role "reviewer".
		if next.weight == knownHeading && next.width > 1 && next.width <= widest {
			next.weight = 0
		}
		if widest = max(widest, next.width); next.compare(best) > 0 {
			best = next
		}
	}
	return best
}

// newTable makes a table of the rows under the header. It returns nil, with a problem, if there is no header.
func newTable(rows []row, head header, found *Findings) *table {
	if head.width == 0 {
		found.Problemf(0, "there is no header; start the file with a line that names the columns")
		return nil
	}
	top := rows[head.index]
	t := &table{line: top.line, columns: nameColumns(top.cells)}
	for _, r := range rows[:head.index] {
		found.Warningf(r.line, "passed over, because it is above the header")
	}
	for _, r := range rows[head.index+1:] {
		switch {
		case r.mergedUp && t.rows == nil:
			found.Warningf(r.line, "passed over, because a merged cell makes it part of the header")
		case r.width() == head.width && slices.EqualFunc(r.cells[:head.width], top.cells[:head.width], func(a, b string) bool { return trim(a) == trim(b) }):
			found.Warningf(r.line, "passed over, because it repeats the header")
		default:
			t.rows = append(t.rows, r)
		}
	}
	return t
}

func nameColumns(headings []string) []column {
	columns, uses := make([]column, len(headings)), map[string]int{}
	for _, heading := range headings {
		uses[trim(heading)]++
	}
	for i, heading := range headings {
		heading = trim(heading)
		columns[i] = column{heading, []string{heading}}
		if heading == "" {
			columns[i].name = fmt.Sprintf("column %d", i+1)
		} else if uses[heading] > 1 {
			columns[i].name = fmt.Sprintf("%s (column %d)", heading, i+1)
		}
	}
	return columns
}

// maxNamedColumns bounds the columns of a format in which each row names its own.
const maxNamedColumns = 1000

// A tableBuilder makes a table of rows that name their own cells.
type tableBuilder struct {
	table
	indexes map[string]int
}

// set writes a cell of the last row, and adds its column if that is new. It returns false if there are too many.
func (b *tableBuilder) set(name, text string) bool {
	i, known := b.indexes[name]
	if !known {
		if i = len(b.columns); i == maxNamedColumns {
			return false
		}
		b.indexes[name], b.columns = i, append(b.columns, column{cmp.Or(trim(name), fmt.Sprintf("column %d", i+1)), []string{name}})
	}
	last := &b.rows[len(b.rows)-1]
	last.cells = append(last.cells, make([]string, len(b.columns)-len(last.cells))...)
	last.cells[i] = text
	return true
}

// named returns the index of the column that a flag names. If there is not exactly one, it adds a problem and returns -1.
func (t *table) named(flag, name string, found *Findings) int {
	if i := slices.IndexFunc(t.columns, func(c column) bool { return c.name == name }); i >= 0 {
		return i
	}
	matches := t.where(func(_ int, c column) bool {
		return fold(c.name) == fold(name) || slices.ContainsFunc(c.headings, func(heading string) bool { return fold(heading) == fold(name) })
	})
	switch len(matches) {
	case 1:
		return matches[0]
	case 0:
		found.Problemf(t.line, "%s: there is no column %.80q; the columns are %s", flag, name, t.describe())
	default:
		found.Problemf(t.line, "%s: several columns are headed %.80q; name one of %s", flag, name, QuoteAll(t.names(matches)))
	}
	return -1
}

func (t *table) where(match func(i int, c column) bool) (indexes []int) {
	for i, c := range t.columns {
		if match(i, c) {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

func (t *table) names(indexes []int) (names []string) {
	for _, i := range indexes {
		names = append(names, t.columns[i].name)
	}
	return names
}

// describe lists the columns for a message.
func (t *table) describe() string { return QuoteAll(t.names(t.others(nil))) }

// others returns the columns that are not among the given ones, and that have a heading or any text.
func (t *table) others(given []int) []int {
	return t.where(func(i int, c column) bool { return !slices.Contains(given, i) && (c.headings[0] != "" || t.filled(i)) })
}

func (t *table) filled(i int) bool {
	return slices.ContainsFunc(t.rows, func(r row) bool { return trim(r.cell(i)) != "" })
}

// holdsOnly reports whether a column has some text, and every text in it fits.
func (t *table) holdsOnly(i int, fits func(string) bool) bool {
	return t.filled(i) && !slices.ContainsFunc(t.rows, func(r row) bool {
		text := trim(r.cell(i))
		return text != "" && !fits(text)
	})
}

// reportFaults reports the faults that a row has in the given columns.
func (t *table) reportFaults(r row, columns []int, report func(line int, format string, args ...any)) {
	for _, i := range slices.Sorted(maps.Keys(r.faults)) {
		if slices.Contains(columns, i) {
			report(r.line, "%.80q %s", t.columns[i].name, r.faults[i])
		}
	}
}

// isAmong reports whether a word is one of those in a list with spaces between them.
func isAmong(word, list string) bool { return slices.Contains(strings.Fields(list), word) }
