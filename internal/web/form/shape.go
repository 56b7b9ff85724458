// Package form turns a rubric into the fields of a page, and what was typed into
// them into an answer. It never judges an answer: it only reports input that
// cannot be read as JSON.
package form

import (
	"cmp"
	"net/url"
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

	members  []*Shape
	item     *Shape
	minItems int
	// open means that a group may have members that it does not list.
	open bool
}

// ShapeOf reads a response schema that the engine has accepted.
func ShapeOf(schemaJSON string) *Shape {
	root, _ := jsondoc.ParseJSON([]byte(schemaJSON))
	shape := (&compiler{root: root}).shape("response", []*jsondoc.Value{root})
	shape.Required = true
	return shape
}

// Member returns the shape of a group's member. It accepts a nil receiver, and
// makes up a label for a key that the schema does not list.
func (s *Shape) Member(key string) *Shape {
	if s != nil {
		if i := slices.IndexFunc(s.members, func(m *Shape) bool { return m.Key == key }); i >= 0 {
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
	if i := slices.Index(s.members, s.Member(key)); i >= 0 {
		return i
	}
	return len(s.members)
}

// Humanize turns a key such as prior_scores into a label.
func Humanize(key string) string {
	first, size := utf8.DecodeRuneInString(key)
	if size == 0 {
		return `""`
	}
	return string(unicode.ToUpper(first)) + strings.ReplaceAll(key[size:], "_", " ")
}

// conjunction is the subschemas that all hold at one place.
type conjunction []*jsondoc.Value

func (c conjunction) get(keyword string) *jsondoc.Value {
	for _, schema := range c {
		if value := schema.Get(keyword); value != nil {
			return value
		}
	}
	return nil
}

func (c conjunction) all(keyword string) (values []*jsondoc.Value) {
	for _, schema := range c {
		if value := schema.Get(keyword); value != nil {
			values = append(values, value)
		}
	}
	return values
}

func (c conjunction) text(keyword string) string {
	if value := c.get(keyword); value != nil {
		return value.Text
	}
	return ""
}

func (c conjunction) whole(keyword string) (int, bool) {
	n, err := strconv.ParseInt(c.text(keyword), 10, 32)
	return int(n), err == nil
}

type compiler struct {
	root   *jsondoc.Value
	shapes int
}

// flatten follows $ref and allOf.
func (c *compiler) flatten(schemas []*jsondoc.Value, into conjunction) conjunction {
	for _, schema := range schemas {
		if schema == nil || slices.Contains(into, schema) {
			continue
		}
		into = append(into, schema)
		if ref := schema.Get("$ref"); ref != nil {
			into = c.flatten([]*jsondoc.Value{c.resolve(ref.Text)}, into)
		}
		if all := schema.Get("allOf"); all != nil {
			into = c.flatten(all.Items, into)
		}
	}
	return into
}

func (c *compiler) resolve(ref string) *jsondoc.Value {
	address, err := url.Parse(ref)
	switch {
	case err != nil:
		return nil
	case strings.HasPrefix(address.Fragment, "/"):
		return c.root.Find(address.Fragment)
	default:
		return anchored(c.root, address.Fragment)
	}
}

func anchored(value *jsondoc.Value, name string) *jsondoc.Value {
	if anchor := value.Get("$anchor"); anchor.Is(jsondoc.String) && anchor.Text == name {
		return value
	}
	children := slices.Clone(value.Items)
	for _, member := range value.Members {
		children = append(children, member.Value)
	}
	for _, child := range children {
		if found := anchored(child, name); found != nil {
			return found
		}
	}
	return nil
}

func (c *compiler) shape(key string, schemas []*jsondoc.Value) *Shape {
	all := c.flatten(schemas, nil)
	s := &Shape{Kind: JSON, Key: key, Label: cmp.Or(all.text("title"), Humanize(key)), Help: all.text("description")}
	c.shapes++
	expand := c.shapes <= maxShapes
	switch kind := all.text("type"); {
	case c.choose(s, all):
		if s.Kind = Choice; len(s.Options) > maxButtons {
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
		s.Schema = string(all[len(all)-1].JSON())
	}
	return s
}

// choose fills in the options, if the schema allows only a known few values.
func (c *compiler) choose(s *Shape, all conjunction) bool {
	low, hasLow := all.whole("minimum")
	high, hasHigh := all.whole("maximum")
	switch alternatives := cmp.Or(all.get("oneOf"), all.get("anyOf")); {
	case all.get("const") != nil:
		s.Options = []Option{option(all.get("const"), "")}
	case all.get("enum") != nil:
		for _, value := range all.get("enum").Items {
			s.Options = append(s.Options, option(value, ""))
		}
	case all.text("type") == "boolean":
		s.Options = []Option{{"true", "Yes"}, {"false", "No"}}
	case all.text("type") == "integer" && hasLow && hasHigh && high-low < maxButtons:
		for n := low; n <= high; n++ {
			s.Options = append(s.Options, Option{strconv.Itoa(n), strconv.Itoa(n)})
		}
	case alternatives != nil:
		for _, alternative := range alternatives.Items {
			one := c.flatten([]*jsondoc.Value{alternative}, nil)
			if one.get("const") == nil {
				s.Options = nil
				break
			}
			s.Options = append(s.Options, option(one.get("const"), one.text("title")))
		}
	}
	return len(s.Options) > 0
}

func option(value *jsondoc.Value, title string) Option {
	if value.Is(jsondoc.String) {
		title = cmp.Or(title, value.Text)
	}
	return Option{string(value.Canonical()), cmp.Or(title, string(value.JSON()))}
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
	for _, key := range keys {
		member := c.shape(key, schemas[key])
		member.Required = required[key]
		s.members = append(s.members, member)
	}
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
