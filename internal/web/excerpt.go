package web

import (
	"cmp"
	"encoding/json"
	"html/template"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/assize/assize/internal/web/form"
)

// About how much HTML surrounds the texts of one value, and of one citation.
const (
	valueBytes    = 80
	citationBytes = 200
)

// An excerpt lays out values and texts until they have taken a number of bytes of HTML.
type excerpt struct {
	left int
	// cut means that something did not fit.
	cut bool
}

// take spends size bytes if that many are left, and reports whether it did.
func (e *excerpt) take(size int) bool {
	if size > e.left {
		e.cut = true
		return false
	}
	e.left -= size
	return true
}

func escapedRuneLength(r rune) int {
	if strings.ContainsRune("\"&'+<>\x00", r) {
		return len("&#34;")
	}
	return utf8.RuneLen(r)
}

func escapedLength(text string) (length int) {
	for _, r := range text {
		length += escapedRuneLength(r)
	}
	return length
}

// text returns as much of a text as fits, with an ellipsis in place of the rest.
func (e *excerpt) text(text string) string {
	for i, r := range text {
		if !e.take(escapedRuneLength(r)) {
			return text[:i] + "…"
		}
	}
	return text
}

// markdown renders as much of the start of source as fits.
func (e *excerpt) markdown(source string) template.HTML {
	for size := min(len(source), e.left); size > 0; size /= 2 {
		start := source
		if size < len(source) {
			start, e.cut = strings.ToValidUTF8(source[:size], "")+"…", true
		}
		if html := markdown(start); e.take(len(html)) {
			return html
		}
	}
	e.cut = e.cut || source != ""
	return ""
}

// outline is a JSON value laid out for reading.
type outline struct {
	Label, Text    string
	Items, Members []*outline
	// Empty marks a list without items.
	Empty bool
	// Omitted is the number of items or members that did not fit.
	Omitted int
}

// outline lays out a value, with the labels and in the order of shape, if there
// is one. It returns nil for a value that is not set.
func (e *excerpt) outline(shape *form.Shape, value *structpb.Value) *outline {
	if said, isChoice := say(shape, value); isChoice {
		return &outline{Text: e.text(said)}
	}
	switch {
	case value == nil:
		return nil
	case value.GetListValue() != nil:
		return e.list(shape.Item(), value.GetListValue().Values)
	case len(value.GetStructValue().GetFields()) > 0:
		return e.object(shape, value.GetStructValue().Fields)
	case value.GetStringValue() != "":
		return &outline{Text: e.text(value.GetStringValue())}
	}
	literal, _ := json.Marshal(value.AsInterface()) // AsInterface yields only what JSON can hold
	e.left -= len(literal)                          // half a number would be another number
	return &outline{Text: string(literal)}
}

// say returns a value in the words of the choice that it is, or false.
func say(shape *form.Shape, value *structpb.Value) (string, bool) {
	if shape == nil || value == nil || !isShort(value) {
		return "", false
	}
	literal, _ := json.Marshal(value.AsInterface()) // AsInterface yields only what JSON can hold
	return shape.Say(string(literal))
}

func (e *excerpt) list(shape *form.Shape, items []*structpb.Value) *outline {
	o := &outline{Empty: len(items) == 0}
	for len(o.Items) < len(items) && e.take(valueBytes) {
		o.Items = append(o.Items, e.outline(shape, items[len(o.Items)]))
	}
	o.Omitted = len(items) - len(o.Items)
	return o
}

// object gives space to short members first, so that a long list cannot push a verdict off the page.
func (e *excerpt) object(shape *form.Shape, members map[string]*structpb.Value) *outline {
	keys := slices.SortedFunc(maps.Keys(members), func(a, b string) int {
		return cmp.Or(cmp.Compare(shape.Rank(a), shape.Rank(b)), cmp.Compare(a, b))
	})
	laid := make([]*outline, len(keys))
	for _, short := range []bool{true, false} {
		for i, key := range keys {
			if isShort(members[key]) != short {
				continue
			}
			inner := shape.Member(key)
			label := inner.Label
			if len(label) > e.left/(2*len(keys)) { // a long question is shown only if every member has the space for one
				label = inner.ShortLabel()
			}
			if e.take(valueBytes + escapedLength(label)) {
				laid[i] = e.outline(inner, members[key])
				laid[i].Label = label
			}
		}
	}
	laid = slices.DeleteFunc(laid, func(member *outline) bool { return member == nil })
	return &outline{Members: laid, Omitted: len(keys) - len(laid)}
}

func isShort(value *structpb.Value) bool {
	const longest = 200
	return value.GetListValue() == nil && value.GetStructValue() == nil && len(value.GetStringValue()) <= longest
}
