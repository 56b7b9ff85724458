package table

import (
	"encoding/json"
	"time"
	"unicode/utf16"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/assize/assize/internal/protocol/jsondoc"
)

// maxCellUnits is the most UTF-16 units that Excel holds in a cell. When it opens a CSV file,
// it spills the rest of a longer text into new rows.
const (
	maxCellUnits = 32767
	cutNote      = " [cut to fit a cell; JSON Lines has the whole text]"
)

// A Cell is a text, an instant or some other JSON value. The zero Cell is empty.
type Cell struct {
	value  string
	isText bool
	// at is set for an instant, which is also a text.
	at *timestamppb.Timestamp
}

// text returns a text cell, or the empty cell for "".
func text(value string) Cell { return Cell{value: value, isText: value != ""} }

// Texts returns a row of text cells.
func Texts(values ...string) []Cell {
	cells := make([]Cell, len(values))
	for i, value := range values {
		cells[i] = text(value)
	}
	return cells
}

// cellOf returns a cell for a value in a response, or the empty cell for nil and null.
func cellOf(value *jsondoc.Value) Cell {
	switch {
	case value == nil || value.Kind == jsondoc.Null:
		return Cell{}
	case value.Kind == jsondoc.String:
		return Cell{value: value.Text, isText: true}
	}
	return Cell{value: string(value.Canonical())}
}

// number returns a number cell, or the empty cell for nil.
func number[N uint32 | uint64 | float64](value *N) Cell {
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
	return Cell{at.AsTime().Format(time.RFC3339Nano), true, at}
}

// fitCell cuts a text that is too long for a spreadsheet.
func fitCell(value string) string {
	if len(value) <= maxCellUnits {
		return value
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
