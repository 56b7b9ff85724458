// Package table owns the exported tables: their columns, what each reader sees
// in them, and how they are written as CSV and JSON Lines.
package table

import (
	"bufio"
	"encoding/csv"
	"encoding/json"
	"io"
	"strings"
	"time"
	"unicode/utf16"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/protocol/jsondoc"
)

const (
	bufferBytes = 64 << 10
	// byteOrderMark is how Excel knows that a CSV file is UTF-8.
	byteOrderMark = "\uFEFF"
	// formulaStarts are the characters that can make a spreadsheet run a cell.
	formulaStarts = "=+-@\t\r"
	// maxCellUnits is the most UTF-16 units that Excel holds in a cell. It spills
	// the rest into rows of their own.
	maxCellUnits = 32767
	cutNote      = " [cut to fit a cell; JSON Lines has the whole text]"
)

// A Cell is a text or some other JSON value. The zero Cell is empty.
type Cell struct {
	value  string
	isText bool
}

// text returns a text cell, or the empty cell for "".
func text(value string) Cell { return Cell{value, value != ""} }

// Texts returns a row of text cells.
func Texts(values ...string) []Cell {
	cells := make([]Cell, len(values))
	for i, value := range values {
		cells[i] = text(value)
	}
	return cells
}

// recorded returns a cell for one line of valid JSON, or the empty cell for "".
func recorded(jsonText string) Cell {
	var value string
	if strings.HasPrefix(jsonText, `"`) && json.Unmarshal([]byte(jsonText), &value) == nil {
		return Cell{value, true}
	}
	return Cell{value: jsonText}
}

// number returns a number cell, or the empty cell for nil.
func number[N uint32 | float64](value *N) Cell {
	if value == nil {
		return Cell{}
	}
	digits, _ := json.Marshal(value) // every recorded number is finite
	return Cell{value: string(digits)}
}

func instant(at *timestamppb.Timestamp) Cell {
	if at == nil {
		return Cell{}
	}
	return text(at.AsTime().Format(time.RFC3339Nano))
}

func (c Cell) json() string {
	switch {
	case c.isText:
		return string((&jsondoc.Value{Kind: jsondoc.String, Text: c.value}).JSON())
	case c.value == "":
		return "null"
	}
	return c.value
}

func (c Cell) spreadsheet() string {
	value := c.value
	if c.isText && strings.IndexAny(value, formulaStarts) == 0 {
		value = "'" + value
	}
	units, cut := 0, 0
	for at, char := range value {
		if units <= maxCellUnits-len(cutNote) {
			cut = at
		}
		if units += utf16.RuneLen(char); units > maxCellUnits {
			return value[:cut] + cutNote
		}
	}
	return value
}

// A Writer writes one table: Begin, each Row, then Flush.
type Writer struct {
	out     *bufio.Writer
	sheet   *csv.Writer // nil for JSON Lines
	columns []string
}

// NewWriter returns a writer of "csv", which is the default, or "jsonl".
func NewWriter(w io.Writer, format string) (*Writer, error) {
	out := bufio.NewWriterSize(w, bufferBytes)
	switch format {
	case "", "csv":
		return &Writer{out: out, sheet: csv.NewWriter(out)}, nil
	case "jsonl":
		return &Writer{out: out}, nil
	}
	return nil, refusal.InvalidRequest.New("format must be csv or jsonl")
}

// Begin names the columns.
func (w *Writer) Begin(columns []string) error {
	if w.columns = columns; w.sheet == nil {
		return nil
	}
	if _, err := w.out.WriteString(byteOrderMark); err != nil {
		return err
	}
	return w.Row(Texts(columns...))
}

// Row writes a cell for each column.
func (w *Writer) Row(cells []Cell) error {
	fields := make([]string, len(cells))
	if w.sheet != nil {
		for i, cell := range cells {
			fields[i] = cell.spreadsheet()
		}
		return w.sheet.Write(fields)
	}
	for i, cell := range cells {
		fields[i] = text(w.columns[i]).json() + ":" + cell.json()
	}
	_, err := w.out.WriteString("{" + strings.Join(fields, ",") + "}\n")
	return err
}

// Flush writes what is still held.
func (w *Writer) Flush() error {
	if w.sheet != nil {
		w.sheet.Flush()
	}
	return w.out.Flush()
}
