package bulk

import (
	"cmp"
	"math"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// separatorLine matches the "sep=" line with which a CSV file tells Excel its separator.
var separatorLine = regexp.MustCompile(`(?i)^"?sep=([,;\t|]).*`)

type dialect struct {
	separator byte
	// spaced is set if the header has a space after every separator, which is then no part of a cell.
	spaced bool
}

// readSeparated reads CSV or TSV. The separator is the one that gives the best header.
func readSeparated(text, path string, weigh weigher, found *Findings) *table {
	separators := ",;\t|"
	if strings.EqualFold(filepath.Ext(path), ".tsv") {
		separators = "\t,;|" // the first is taken for a file of one column
	}
	if declared := separatorLine.FindStringSubmatch(text); declared != nil {
		separators, text = declared[1], text[len(declared[0]):]
	}
	separator, best, spaced := separators[0], header{}, false
	for _, candidate := range []byte(separators) {
		top := splitRows(text, dialect{separator: candidate}, maxRowsAboveHeader+1)
		head := findHeader(top, weigh)
		if cmp.Or(head.compare(best), cmp.Compare(head.cells, best.cells)) > 0 {
			separator, best = candidate, head
			spaced = head.width > 1 && !slices.ContainsFunc(top[head.index].cells[1:head.width], func(cell string) bool { return !strings.HasPrefix(cell, " ") })
		}
	}
	rows := splitRows(text, dialect{separator, spaced}, math.MaxInt)
	if separator == '\t' && best.width > 1 {
		rows = append(rows[:best.index+1], withoutFalseQuotes(text, rows[best.index], rows[best.index+1:])...)
	}
	t := newTable(rows, best, found)
	if t != nil {
		t.checkRows(separator, found)
	}
	return t
}

// checkRows reports the rows that do not fit the header, and removes those that cannot be read.
func (t *table) checkRows(separator byte, found *Findings) {
	var ragged []int
	t.rows = slices.DeleteFunc(t.rows, func(r row) bool {
		switch {
		case r.misquoted:
			found.Problemf(r.line, `a quotation mark is out of place; quote the whole cell, and write "" for a mark inside it`)
		case r.width() > len(t.columns):
			found.Problemf(r.line, "%.80q is under no heading; put quotation marks around a cell that holds %q", trim(r.cells[r.width()-1]), separator)
		case len(r.cells) != len(t.columns):
			ragged = append(ragged, r.line)
		}
		return r.misquoted
	})
	found.WarnOfLines(ragged, "this row has more or fewer cells than the header; if a cell holds a separator or a line break, put quotation marks around it")
}

// withoutFalseQuotes returns the rows of a TSV file. Some programs quote no cell, so a cell's own text can begin
// with a quotation mark. If every line is a whole row, and reading marks as quotes would break or join some
// of them, it returns the lines as they are. Otherwise it returns quoted.
func withoutFalseQuotes(text string, head row, quoted []row) []row {
	var plain []row
	for i, line := range strings.Split(text, "\n")[head.line:] {
		r := row{line: head.line + i + 1, cells: strings.Split(line, "\t")}
		if r.blank() {
			continue
		}
		if len(r.cells) < head.width() {
			return quoted
		}
		plain = append(plain, r)
	}
	if len(plain) == len(quoted) && !slices.ContainsFunc(quoted, func(r row) bool { return r.misquoted }) {
		return quoted
	}
	return plain
}

// splitRows returns up to limit rows that are not blank. It stands in for encoding/csv, which either
// refuses a mark inside a cell without quotes, as databases export them, or lets an unclosed quote take
// in the rows below it.
func splitRows(text string, d dialect, limit int) (rows []row) {
	for line := 1; text != "" && len(rows) < limit; {
		cells, rest, ok := cutRow(text, d)
		if !ok {
			_, rest, _ = strings.Cut(text, "\n")
		}
		if r := (row{line: line, cells: cells, misquoted: !ok}); !r.blank() {
			rows = append(rows, r)
		}
		line, text = line+strings.Count(text[:len(text)-len(rest)], "\n"), rest
	}
	return rows
}

func cutRow(text string, d dialect) (cells []string, rest string, ok bool) {
	for {
		var cell string
		if opened, quoted := strings.CutPrefix(strings.TrimLeft(text, " \ufeff"), `"`); quoted {
			if cell, text, ok = cutQuoted(opened); !ok {
				return nil, "", false
			}
		} else {
			cell, text = cutPlain(text, d.separator)
		}
		switch cells = append(cells, cell); {
		case text == "" || text[0] == '\n':
			return cells, strings.TrimPrefix(text, "\n"), true
		case text[0] != d.separator:
			return nil, "", false
		}
		if text = text[1:]; d.spaced {
			text = strings.TrimPrefix(text, " ")
		}
	}
}

// cutQuoted reads a cell from just after its opening quotation mark.
func cutQuoted(text string) (cell, rest string, closed bool) {
	for rest = text; ; rest = rest[1:] {
		if _, rest, closed = strings.Cut(rest, `"`); !closed {
			return "", "", false
		}
		if !strings.HasPrefix(rest, `"`) {
			return strings.ReplaceAll(text[:len(text)-len(rest)-1], `""`, `"`), strings.TrimLeft(rest, " "), true
		}
	}
}

// textFormula matches ="007", which exporters write so that Excel keeps the text 007.
var textFormula = regexp.MustCompile(`^="[^"]*"$`)

func cutPlain(text string, separator byte) (cell, rest string) {
	end := 0
	for end < len(text) && text[end] != separator && text[end] != '\n' {
		end++
	}
	if cell = text[:end]; strings.HasPrefix(cell, "=") && textFormula.MatchString(cell) {
		cell = cell[2 : end-1]
	}
	return cell, text[end:]
}
