package form

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/assize/assize/internal/protocol/jsondoc"
)

const (
	// maxShapes bounds the expansion of a schema. What is left is a JSON box.
	maxShapes = 500
	// maxShownShapes bounds the members that have a field of their own. The rest share one JSON box.
	maxShownShapes = 1000
	// maxButtons is the most options shown side by side: a scale from 0 to 10.
	maxButtons = 11
	// maxChecks is the most options shown as checkboxes. More are a list of menus.
	maxChecks     = 60
	maxLineLength = 120
	// itemKey stands for the key of a list's items.
	itemKey = "item"
)

// A compiler turns the subschemas of one response schema into shapes.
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
	labels  map[string]string // by value
	bytes   int               // about how much HTML they take
}

func menuOf(options []Option) *menu {
	m := &menu{labels: make(map[string]string, len(options))}
	for _, o := range options {
		if _, repeated := m.labels[o.Value]; !repeated {
			m.options, m.labels[o.Value] = append(m.options, o), o.Label
			m.bytes += optionBytes + len(o.Value) + len(o.Label)
		}
	}
	return m
}

func (m *menu) has(value string) bool {
	_, listed := m.labels[value]
	return listed
}

// remember returns what is kept for a value, and makes it if there is nothing yet.
func remember[T any](kept map[*jsondoc.Value]T, value *jsondoc.Value, build func() T) T {
	if _, ok := kept[value]; !ok {
		kept[value] = build()
	}
	return kept[value]
}

// shape returns the shape of one value. The schemas apply to every answer, and the branches only to some.
func (c *compiler) shape(key string, schemas []*jsondoc.Value, branches []branch) *Shape {
	all, nullable := c.withoutNull(c.flatten(schemas))
	s := c.control(key, all, branches)
	if s.Kind == JSON && len(branches) > 0 && c.shapes <= maxShownShapes {
		s = cmp.Or(c.either(key, all, branches), s)
	}
	s.nullable, s.wasBox = s.nullable || nullable, s.wasBox || nullable
	return s
}

func (c *compiler) control(key string, all conjunction, branches []branch) *Shape {
	s := &Shape{Kind: JSON, Key: key, Label: c.label(key, all), Help: all.text("description")}
	c.shapes++
	expand := c.shapes <= maxShapes
	s.surplus = c.shapes > maxShownShapes
	switch kind, choices := all.kind(), c.choose(all); {
	case choices != nil && len(choices.options) > 0:
		s.offer(choices)
	case kind == "number" || kind == "integer":
		s.Kind, s.Limit = Number, numberLimit(all)
	case kind == "string":
		s.Kind, s.Limit, s.format = Text, span(all.text("minLength"), all.text("maxLength"), " characters"), all.text("format")
		if most, bounded := all.whole("maxLength"); (bounded && most <= maxLineLength) || s.format != "" {
			s.Kind, s.Limit = Line, cmp.Or(calendars[s.format].limit, s.format, s.Limit)
		}
	case expand && (kind == "object" || all.get("type") == nil):
		c.group(s, all, branches)
	case expand && kind == "array" && all.get("items") != nil && all.get("prefixItems") == nil:
		c.list(s, all)
	}
	if s.Kind == JSON && len(all) > 0 {
		last := all[len(all)-1].source
		s.Schema = remember(c.texts, last, func() string { return string(last.JSON()) })
	}
	return s
}

func (s *Shape) offer(choices *menu) {
	if s.Kind, s.menu, s.Options = Choice, choices, choices.options; len(s.Options) > maxButtons {
		s.Kind = Menu
	}
}

func (c *compiler) list(s *Shape, all conjunction) {
	s.Kind, s.item = List, c.shape(itemKey, all.all("items"), nil)
	s.minItems, _ = all.whole("minItems")
	s.Limit = span(all.text("minItems"), all.text("maxItems"), "")
	if distinct := all.get("uniqueItems"); distinct != nil && distinct.Bool && s.item.menu != nil && len(s.item.Options) <= maxChecks {
		s.Kind, s.menu, s.Options = Checks, s.item.menu, s.item.Options
	}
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
	case all.kind() == "boolean":
		return menuOf([]Option{{"true", "Yes"}, {"false", "No"}})
	case all.kind() == "integer" && hasLow && hasHigh && high-low < maxButtons:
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
	if value.Is(jsondoc.Null) {
		return Option{"null", "None"}
	}
	if value.Is(jsondoc.String) && value.Text != "" {
		return Option{string(value.Canonical()), value.Text}
	}
	return Option{string(value.Canonical()), string(value.JSON())}
}

// A question is what the schemas of a group say about one of its members.
type question struct {
	key      string
	schemas  []*jsondoc.Value
	branches []branch
	// required holds for every answer, and depends for some.
	required, depends bool
	// always means that it is named outside any branch. when holds the conditions of the branches that name it.
	always bool
	when   []string
}

// questions are those of a group, in the order in which they are first named.
type questions struct {
	list  []*question
	byKey map[string]*question
}

func (qs *questions) named(key, when string) *question {
	q := qs.byKey[key]
	if q == nil {
		q = &question{key: key}
		qs.list, qs.byKey[key] = append(qs.list, q), q
	}
	if q.always = q.always || when == ""; !slices.Contains(q.when, when) {
		q.when = append(q.when, when)
	}
	return q
}

// ask adds the members that a branch names. One without a condition always holds.
func (c *compiler) ask(qs *questions, b branch) {
	for _, properties := range b.all.all("properties") {
		for _, member := range properties.Members {
			if b.when == "" {
				q := qs.named(member.Key, "")
				q.schemas = append(q.schemas, member.Value)
			} else if !forbids(member.Value) {
				q := qs.named(member.Key, b.whenFor(member.Key))
				q.branches = append(q.branches, branch{all: c.flatten([]*jsondoc.Value{member.Value}), when: b.when})
			}
		}
	}
	for _, list := range b.all.all("required") {
		for _, key := range list.Items {
			when := b.whenFor(key.Text)
			q := qs.named(key.Text, when)
			q.required, q.depends = q.required || when == "", q.depends || when != ""
		}
	}
}

// group makes s a group if any schema lists properties.
func (c *compiler) group(s *Shape, all conjunction, inherited []branch) {
	branches, whole := c.branches(all, inherited)
	branches = slices.Insert(branches, 0, branch{all: all})
	if !slices.ContainsFunc(branches, func(b branch) bool { return b.all.get("properties") != nil }) {
		return
	}
	s.Kind, s.open, s.wasBox = Group, !whole, all.get("properties") == nil
	qs := &questions{byKey: map[string]*question{}}
	for _, b := range branches {
		c.ask(qs, b)
		s.open = s.open || b.all.get("additionalProperties").Is(jsondoc.Object) || b.all.get("patternProperties") != nil || b.all.get("minProperties") != nil
	}
	members := make([]*Shape, len(qs.list))
	for i, q := range qs.list {
		member := c.shape(q.key, q.schemas, q.branches)
		if member.Required = q.required && !member.nullable; member.nullable && q.required {
			member.blank = "null"
		}
		if member.Depends = q.depends && !q.required; !q.always {
			member.Help = strings.TrimSpace(askedWhen(q.when) + " " + member.Help)
		}
		members[i] = member
	}
	s.setMembers(members)
}

func numberLimit(all conjunction) string {
	limit := func(keyword string) string { // zod bounds every integer by what a double holds exactly
		if text := all.text(keyword); strings.TrimPrefix(text, "-") != "9007199254740991" {
			return text
		}
		return ""
	}
	parts := []string{span(limit("minimum"), limit("maximum"), "")}
	for _, bound := range [][2]string{{"exclusiveMinimum", "above "}, {"exclusiveMaximum", "below "}, {"multipleOf", "in steps of "}} {
		if value := all.text(bound[0]); value != "" {
			parts = append(parts, bound[1]+value)
		}
	}
	if all.kind() == "integer" {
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
