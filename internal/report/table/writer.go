// Package table owns the exported tables: their columns, what each reader sees
// in them, and how they are written as CSV, JSON Lines and workbooks.
package table

import (
	"bufio"
	"cmp"
	"encoding/csv"
	"io"
	"strings"

	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/protocol/jsondoc"
)

const (
	bufferBytes = 64 << 10
	// byteOrderMark is how Excel knows that a CSV file is UTF-8.
	byteOrderMark = "\uFEFF"
	// formulaStarts are the characters that can make a spreadsheet run a cell.
	formulaStarts = "=+-@\t\r"
)

// A Writer writes one table: Begin, each Row, then Flush. Close frees what it holds.
type Writer interface {
	Begin(columns []string) error
	// Row takes a cell for each column.
	Row(cells []Cell) error
	Flush() error
	Close()
}

// NewWriter returns a writer of "csv", which is the default, "jsonl" or "xlsx".
func NewWriter(w io.Writer, format string) (Writer, error) {
	out := buffer{bufio.NewWriterSize(w, bufferBytes)}
	switch format {
	case "", "csv":
		return csvWriter{out, csv.NewWriter(out.Writer)}, nil
	case "jsonl":
		return &linesWriter{buffer: out}, nil
	case "xlsx":
		return newWorkbook(out)
	}
	return nil, refusal.InvalidRequest.New("format must be csv, jsonl or xlsx")
}

type buffer struct{ *bufio.Writer }

func (buffer) Close() {}

type csvWriter struct {
	buffer
	records *csv.Writer
}

func (w csvWriter) Begin(columns []string) error {
	if _, err := w.WriteString(byteOrderMark); err != nil {
		return err
	}
	return w.Row(Texts(columns...))
}

func (w csvWriter) Row(cells []Cell) error {
	fields := make([]string, len(cells))
	for i, cell := range cells {
		if fields[i] = cell.value; cell.isText && cell.value != "" && strings.Contains(formulaStarts, cell.value[:1]) {
			fields[i] = "'" + cell.value
		}
		fields[i] = fitCell(fields[i])
	}
	return w.records.Write(fields)
}

func (w csvWriter) Flush() error {
	w.records.Flush()
	return w.buffer.Flush()
}

type linesWriter struct {
	buffer
	// keys are the columns as JSON.
	keys []string
}

func (w *linesWriter) Begin(columns []string) error {
	for _, column := range columns {
		w.keys = append(w.keys, Cell{value: column, isText: true}.json())
	}
	return nil
}

func (w *linesWriter) Row(cells []Cell) error {
	line := append(w.AvailableBuffer(), '{')
	for i, cell := range cells {
		if i > 0 {
			line = append(line, ',')
		}
		line = append(append(append(line, w.keys[i]...), ':'), cell.json()...)
	}
	_, err := w.Write(append(line, "}\n"...))
	return err
}

func (c Cell) json() string {
	if c.isText {
		return string((&jsondoc.Value{Kind: jsondoc.String, Text: c.value}).JSON())
	}
	return cmp.Or(c.value, "null")
}
