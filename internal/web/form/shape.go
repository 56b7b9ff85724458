// Package form turns a rubric into the fields of a page, and what was typed into
// them into an answer. It never judges an answer: it only reports input that
// cannot be read as JSON.
package form

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/assize/assize/internal/protocol/jsondoc"
)

// Kind is the control that a field is shown as.
type Kind string

// The kinds of field.
const (
	Choice Kind = "choice"
	Menu   Kind = "menu"
	Checks Kind = "checks"
	Number Kind = "number"
	Line   Kind = "line"
	Text   Kind = "text"
	Group  Kind = "group"
	List   Kind = "list"
	JSON   Kind = "json"
)

// maxLabelBytes bounds a title where it would be repeated many times.
const maxLabelBytes = 200

// Option is one answer of a Choice, a Menu or Checks. Its value is JSON.
type Option struct {
	Value, Label string
}

// Shape is what a schema asks for at one place.
type Shape struct {
	Kind                    Kind
	Key, Label, Help, Limit string
	Required                bool
	Options                 []Option
	// Depends means that other answers decide whether this one is required.
	Depends bool
	// Schema is shown beside a JSON box.
	Schema string

	members []*Shape
	// ranks holds the index of each member, by key.
	ranks map[string]int
	menu  *menu
	// surplus means that a member comes after maxShownShapes others.
	surplus  bool
	item     *Shape
	minItems int
	// open means that a group may have members that it does not list.
	open bool
	// nullable means that the answer may be null, which is what a blank field gives if it cannot be left out.
	nullable bool
	// blank is the JSON that a blank field gives, or empty if it is left out.
	blank string
	// format is that of a Line.
	format string
	// wasBox means that the pages of format 1 showed a JSON box here.
	wasBox bool
}

// ShapeOf reads a response schema that the engine has accepted.
func ShapeOf(schemaJSON string) *Shape {
	root, _ := jsondoc.ParseJSON([]byte(schemaJSON))
	c := &compiler{index: newIndex(root), menus: map[*jsondoc.Value]*menu{}, texts: map[*jsondoc.Value]string{}}
	shape := c.shape("response", []*jsondoc.Value{root}, nil)
	shape.Required = true
	return shape
}

// Boxes returns the questions that are shown as a box for JSON, each as the keys that lead to it, joined by dots.
func (s *Shape) Boxes() (paths []string) {
	if s.Kind == JSON {
		return []string{s.Key}
	}
	inner := s.members
	if s.Kind == List {
		inner = []*Shape{s.item}
	}
	for _, member := range inner {
		for _, path := range member.Boxes() {
			paths = append(paths, s.Key+"."+path)
		}
	}
	return paths
}

// Say returns a value, given as JSON, in the words of its question's choices, or false if it is none of
// them. It accepts a nil receiver.
func (s *Shape) Say(valueJSON string) (string, bool) {
	if s == nil || (s.menu == nil && !s.nullable) {
		return "", false
	}
	value, _ := jsondoc.ParseJSON([]byte(valueJSON))
	if value != nil && s.menu != nil {
		if label, listed := s.menu.labels[string(value.Canonical())]; listed {
			return label, true
		}
	}
	return "No answer", s.nullable && value.Is(jsondoc.Null)
}

// Member returns the shape of a group's member. It accepts a nil receiver, and
// makes up a label for a key that the schema does not list.
func (s *Shape) Member(key string) *Shape {
	if s != nil {
		if i, listed := s.ranks[key]; listed {
			return s.members[i]
		}
	}
	return &Shape{Key: key, Label: Humanize(key)}
}

// Item returns the shape of a list's items, or nil.
func (s *Shape) Item() *Shape {
	if s == nil {
		return nil
	}
	return s.item
}

// Rank returns a member's place in the author's order. Unlisted keys come last.
func (s *Shape) Rank(key string) int {
	if s == nil {
		return 0
	}
	if i, listed := s.ranks[key]; listed {
		return i
	}
	return len(s.members)
}

// ShortLabel returns the label, or one made from the key if the author's title is long.
func (s *Shape) ShortLabel() string {
	if len(s.Label) > maxLabelBytes {
		return Humanize(s.Key)
	}
	return s.Label
}

func (s *Shape) setMembers(members []*Shape) {
	s.members, s.ranks = members, make(map[string]int, len(members))
	for i, member := range members {
		s.ranks[member.Key] = i
	}
}

// Humanize turns a key such as prior_scores into a label.
func Humanize(key string) string {
	first, size := utf8.DecodeRuneInString(key)
	if size == 0 {
		return `""`
	}
	return string(unicode.ToUpper(first)) + strings.ReplaceAll(key[size:], "_", " ")
}
