package stats

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"math"
	"strconv"

	"github.com/assize/assize/internal/protocol/jsondoc"
)

// maxValueBytes is how much of a value a tally holds.
const maxValueBytes = 200

// shorten returns a value or, for a long one, its start and its hash, as a JSON string.
func shorten(value string) string {
	if len(value) <= maxValueBytes {
		return value
	}
	return quote(fmt.Sprintf("%.40s… (%.8x)", plain(value), sha256.Sum256([]byte(value))))
}

// compareValues orders numbers by size, after all other values, which it orders as text.
func compareValues(a, b string) int {
	size := func(value string) float64 {
		if number, err := strconv.ParseFloat(value, 64); err == nil {
			return number
		}
		return math.NaN()
	}
	return cmp.Or(cmp.Compare(size(a), size(b)), cmp.Compare(a, b))
}

// plain returns a JSON string's text, and any other JSON as it is.
func plain(value string) (text string) {
	if value[0] != '"' || json.Unmarshal([]byte(value), &text) != nil {
		return value
	}
	return text
}

func quote(text string) string {
	return string((&jsondoc.Value{Kind: jsondoc.String, Text: text}).Canonical())
}

// A numbering gives each distinct value a small number.
type numbering[Value comparable] struct {
	numbers map[Value]uint32
	values  []Value
}

func (n *numbering[Value]) of(value Value) uint32 {
	number, known := n.numbers[value]
	if !known {
		if n.numbers == nil {
			n.numbers = map[Value]uint32{}
		}
		number = uint32(len(n.values))
		n.numbers[value], n.values = number, append(n.values, value)
	}
	return number
}
