// Package form turns a rubric into the fields of a page, and what was typed into
// them into an answer. It never judges an answer: it only reports input that
// cannot be read as JSON.
package form

import (
	"cmp"
	"slices"
	"strconv"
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
	Number Kind = "number"
	Line   Kind = "line"
	Text   Kind = "text"
	Group  Kind = "group"
	List   Kind = "list"
	JSON   Kind = "json"
)

const (
	// maxShapes bounds the expansion of a schema. What is left is a JSON box.
	maxShapes = 500
	// maxShownShapes bounds the members that have a field of their own. The rest share one JSON box.
	maxShownShapes = 1000
	// maxLabelBytes bounds a title where it would be repeated many times.
	maxLabelBytes = 200
	// maxButtons is the most options shown side by side: a scale from 0 to 10.
	maxButtons    = 11
	maxLineLength = 120
)

// Option is one answer of a Choice or a Menu. Its value is JSON.
type Option struct {
	Value, Label string
}

// Shape is what a schema asks for at one place.
type Shape struct {
	Kind                    Kind
	Key, Label, Help, Limit string
	Required                bool
	Options                 []Option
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
}

// ShapeOf reads a response schema that the engine has accepted.
func ShapeOf(schemaJSON string) *Shape {
	root, _ := jsondoc.ParseJSON([]byte(schemaJSON))
	c := &compiler{index: newIndex(root), menus: map[*jsondoc.Value]*menu{}, texts: map[*jsondoc.Value]string{}}
	shape := c.shape("response", []*jsondoc.Value{root})
	shape.Required = true
	return shape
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

type compiler struct {
	*index
	shapes int
	// References can lead to one value many times, so what is made from a value is kept.
	menus map[*jsondoc.Value]*menu
	texts map[*jsondoc.Value]string
}

// A menu is the few values that a schema allows.
type menu struct {
	options []Option
	values  map[string]bool
	bytes   int // about how much HTML they take
}

func menuOf(options []Option) *menu {
	m := &menu{options: options, values: make(map[string]bool, len(options))}
	for _, o := range options {
		m.values[o.Value] = true
		m.bytes += optionBytes + len(o.Value) + len(o.Label)
	}
	return m
}

// remember returns what is kept for a value, and makes it if there is nothing yet.
func remember[T any](kept map[*jsondoc.Value]T, value *jsondoc.Value, build func() T) T {
	if _, ok := kept[value]; !ok {
		kept[value] = build()
	}
	return kept[value]
}

func (c *compiler) shape(key string, schemas []*jsondoc.Value) *Shape {
	all := c.flatten(schemas)
	s := &Shape{Kind: JSON, Key: key, Label: cmp.Or(all.text("title"), Humanize(key)), Help: all.text("description")}
	c.shapes++
	expand := c.shapes <= maxShapes
	s.surplus, s.menu = c.shapes > maxShownShapes, c.choose(all)
	switch kind := all.text("type"); {
	case s.menu != nil && len(s.menu.options) > 0:
		if s.Kind, s.Options = Choice, s.menu.options; len(s.Options) > maxButtons {
			s.Kind = Menu
		}
	case kind == "number" || kind == "integer":
		s.Kind, s.Limit = Number, numberLimit(all)
	case kind == "string":
		s.Kind, s.Limit = Text, span(all.text("minLength"), all.text("maxLength"), " characters")
		if most, bounded := all.whole("maxLength"); (bounded && most <= maxLineLength) || all.get("format") != nil {
			s.Kind, s.Limit = Line, cmp.Or(all.text("format"), s.Limit)
		}
	case expand && (kind == "object" || all.get("type") == nil) && all.get("properties") != nil:
		c.group(s, all)
	case expand && kind == "array" && all.get("items") != nil && all.get("prefixItems") == nil:
		s.Kind, s.item = List, c.shape("item", all.all("items"))
		s.minItems, _ = all.whole("minItems")
		s.Limit = span(all.text("minItems"), all.text("maxItems"), "")
	case len(all) > 0:
		last := all[len(all)-1].source
		s.Schema = remember(c.texts, last, func() string { return string(last.JSON()) })
	}
	return s
}

// choose returns the options if the schema allows only a known few values, and otherwise nil.
func (c *compiler) choose(all conjunction) *menu {
	low, hasLow := all.whole("minimum")
	high, hasHigh := all.whole("maximum")
	var options []Option
	switch only, enum, alternatives := all.get("const"), all.get("enum"), cmp.Or(all.get("oneOf"), all.get("anyOf")); {
	case only != nil:
		return c.constant(only)
	case enum != nil:
		return remember(c.menus, enum, func() *menu {
			for _, value := range enum.Items {
				options = append(options, option(value))
			}
			return menuOf(options)
		})
	case all.text("type") == "boolean":
		return menuOf([]Option{{"true", "Yes"}, {"false", "No"}})
	case all.text("type") == "integer" && hasLow && hasHigh && high-low < maxButtons:
		for n := low; n <= high; n++ {
			options = append(options, Option{strconv.Itoa(n), strconv.Itoa(n)})
		}
		return menuOf(options)
	case alternatives != nil:
		for _, alternative := range alternatives.Items {
			one := c.flatten([]*jsondoc.Value{alternative})
			if one.get("const") == nil {
				return nil
			}
			untitled := c.constant(one.get("const")).options[0]
			options = append(options, Option{untitled.Value, cmp.Or(one.text("title"), untitled.Label)})
		}
		return menuOf(options)
	}
	return nil
}

func (c *compiler) constant(value *jsondoc.Value) *menu {
	return remember(c.menus, value, func() *menu { return menuOf([]Option{option(value)}) })
}

func option(value *jsondoc.Value) Option {
	if value.Is(jsondoc.String) && value.Text != "" {
		return Option{string(value.Canonical()), value.Text}
	}
	return Option{string(value.Canonical()), string(value.JSON())}
}

func (c *compiler) group(s *Shape, all conjunction) {
	var keys []string
	schemas, required := map[string][]*jsondoc.Value{}, map[string]bool{}
	for _, properties := range all.all("properties") {
		for _, member := range properties.Members {
			if schemas[member.Key] == nil {
				keys = append(keys, member.Key)
			}
			schemas[member.Key] = append(schemas[member.Key], member.Value)
		}
	}
	for _, list := range all.all("required") {
		for _, key := range list.Items {
			if schemas[key.Text] == nil && !required[key.Text] {
				keys = append(keys, key.Text)
			}
			required[key.Text] = true
		}
	}
	s.Kind = Group
	members := make([]*Shape, len(keys))
	for i, key := range keys {
		member := c.shape(key, schemas[key])
		member.Required = required[key]
		members[i] = member
	}
	s.setMembers(members)
	s.open = all.get("additionalProperties").Is(jsondoc.Object) || slices.ContainsFunc(
		[]string{"patternProperties", "oneOf", "anyOf", "if", "dependentRequired", "dependentSchemas", "minProperties"},
		func(keyword string) bool { return all.get(keyword) != nil })
}

func numberLimit(all conjunction) string {
	parts := []string{span(all.text("minimum"), all.text("maximum"), "")}
	for _, bound := range [][2]string{{"exclusiveMinimum", "above "}, {"exclusiveMaximum", "below "}, {"multipleOf", "in steps of "}} {
		if value := all.text(bound[0]); value != "" {
			parts = append(parts, bound[1]+value)
		}
	}
	if all.text("type") == "integer" {
		parts = append(parts, "a whole number")
	}
	return strings.TrimPrefix(strings.Join(parts, ", "), ", ")
}

func span(low, high, unit string) string {
	switch {
	case low != "" && high != "":
		return low + " to " + high + unit
	case low != "":
		return "at least " + low + unit
	case high != "":
		return "at most " + high + unit
	}
	return ""
}
