package console

import (
	"strings"

	"github.com/rivo/uniseg"
)

// Table is rows of cells under a header.
type Table struct {
	rows [][]string
}

// NewTable returns a table with these column names.
func NewTable(header ...string) *Table {
	return &Table{rows: [][]string{header}}
}

// Add appends a row with one cell for each column.
func (t *Table) Add(cells ...string) {
	t.rows = append(t.rows, cells)
}

// Empty reports whether the table has only its header.
func (t *Table) Empty() bool { return len(t.rows) == 1 }

// Table prints a table in aligned columns.
func (c *Console) Table(table *Table) {
	for i, line := range align(table.rows) {
		if i == 0 {
			line = c.bold(line)
		}
		c.write(line + "\n")
	}
}

// Fields prints names and values, given in pairs. It leaves out those with an empty value.
func (c *Console) Fields(pairs ...string) {
	var rows [][]string
	for i := 0; i+1 < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			rows = append(rows, []string{pairs[i] + ":", pairs[i+1]})
		}
	}
	for _, line := range align(rows) {
		c.write(line + "\n")
	}
}

// align pads by the width on screen, which differs from the number of characters in many scripts.
func align(rows [][]string) []string {
	widths := map[int]int{}
	for _, row := range rows {
		for column, cell := range row {
			widths[column] = max(widths[column], uniseg.StringWidth(oneLine(cell)))
		}
	}
	lines := make([]string, len(rows))
	for i, row := range rows {
		var line strings.Builder
		for column, cell := range row {
			cell = oneLine(cell)
			line.WriteString(cell + strings.Repeat(" ", widths[column]-uniseg.StringWidth(cell)+2))
		}
		lines[i] = strings.TrimRight(line.String(), " ")
	}
	return lines
}
