package form

import (
	"maps"
	"slices"
	"strings"

	"github.com/assize/assize/internal/protocol/jsondoc"
)

const (
	// maxBranches bounds the branches of one group. The members of the rest go in its box for other properties.
	maxBranches = 64
	// maxNullDepth bounds the unions within unions that are searched for null.
	maxNullDepth = 4
	// maxConditionBytes bounds the wording of the conditions under which a question is asked.
	maxConditionBytes = 300
	// sometimes is the condition that stands for one which cannot be put in words.
	sometimes = "your other answers call for it"
)

// A branch is subschemas that hold only for some answers. when says which, in words that can follow "if".
type branch struct {
	all  conjunction
	when string
	// tag is the member whose value picks this alternative of a union, if one does.
	tag string
}

// whenFor returns the condition under which the branch asks for a member. A tag is always asked for.
func (b branch) whenFor(key string) string {
	if key == b.tag && key != "" {
		return ""
	}
	return b.when
}

// forbids reports whether a schema allows no value.
func forbids(schema *jsondoc.Value) bool {
	not := schema.Get("not")
	return (schema.Is(jsondoc.Bool) && !schema.Bool) || (not.Is(jsondoc.Object) && len(not.Members) == 0)
}

// withoutNull takes null out of the types and the unions that allow it, and reports whether it was allowed.
// That is how pydantic and zod write an optional field.
func (c *compiler) withoutNull(all conjunction) (_ conjunction, nullable bool) {
	for range maxNullDepth {
		keyword := "anyOf"
		if all.get(keyword) == nil {
			keyword = "oneOf"
		}
		at := slices.IndexFunc(all, func(s subschema) bool { return s.keywords[keyword] != nil })
		if at < 0 {
			break
		}
		union := all[at].keywords[keyword].Items
		rest := slices.DeleteFunc(slices.Clone(union), func(alternative *jsondoc.Value) bool {
			isNull := alternative.Get("type").Is(jsondoc.String) && alternative.Get("type").Text == "null"
			nullable = nullable || isNull
			return isNull || forbids(alternative)
		})
		if len(rest) == len(union) && len(rest) != 1 {
			break
		}
		all = slices.Clone(all)
		all[at].keywords = maps.Clone(all[at].keywords)
		if all[at].keywords[keyword] = (&jsondoc.Value{Kind: jsondoc.Array, Items: rest}); len(rest) == 1 {
			delete(all[at].keywords, keyword)
			all = append(all, c.flatten(rest)...)
		}
	}
	return all, nullable || slices.Contains(all.types(), "null")
}

// branches returns the inherited branches and every branch nested in them or in all. whole is false if
// there are more than maxBranches.
func (c *compiler) branches(all conjunction, inherited []branch) (found []branch, whole bool) {
	add := func(schema *jsondoc.Value, when string) {
		if schema != nil && len(found) <= maxBranches {
			found = append(found, branch{all: c.flatten([]*jsondoc.Value{schema}), when: when})
		}
	}
	search := func(within conjunction) {
		for _, schema := range within {
			if condition := schema.keywords["if"]; condition != nil {
				add(schema.keywords["then"], c.condition(all, condition, " is "))
				add(schema.keywords["else"], c.condition(all, condition, " is not "))
			}
		}
		for _, dependent := range within.members("dependentSchemas") {
			add(dependent.Value, c.member(all, dependent.Key).Label+" is answered")
		}
		for _, dependent := range within.members("dependentRequired") {
			if len(found) <= maxBranches {
				required := subschema{dependent.Value, map[string]*jsondoc.Value{"required": dependent.Value}}
				found = append(found, branch{all: conjunction{required}, when: c.member(all, dependent.Key).Label + " is answered"})
			}
		}
		for _, union := range slices.Concat(within.all("oneOf"), within.all("anyOf")) {
			found = append(found, c.alternatives(all, union.Items[:min(len(union.Items), max(0, maxBranches+1-len(found)))])...)
		}
	}
	for _, b := range inherited[:min(len(inherited), maxBranches+1)] {
		b.all, _ = c.withoutNull(b.all)
		found = append(found, b)
	}
	search(all)
	for i := 0; i < len(found); i++ {
		search(found[i].all)
	}
	return found, len(found) <= maxBranches
}

// alternatives returns the branches of a union. If each fixes the same member, their conditions name its value.
func (c *compiler) alternatives(group conjunction, union []*jsondoc.Value) (found []branch) {
	for _, alternative := range union {
		found = append(found, branch{all: c.flatten([]*jsondoc.Value{alternative}), when: sometimes})
	}
	if len(found) == 0 {
		return nil
	}
	candidates := found[0].all.members("properties")
	for _, tag := range candidates[:min(len(candidates), maxBranches)] {
		isFixed := func(b branch) bool { m := c.member(b.all, tag.Key).menu; return m != nil && len(m.options) == 1 }
		if slices.ContainsFunc(found, func(b branch) bool { return !isFixed(b) }) {
			continue
		}
		for i, b := range found {
			value := c.member(b.all, tag.Key).menu.options[0]
			found[i].tag, found[i].when = tag.Key, c.member(slices.Concat(group, b.all), tag.Key).Label+" is “"+value.Label+"”"
		}
		break
	}
	return found
}

// member returns the label and the choices of a group's member.
func (c *compiler) member(group conjunction, key string) *Shape {
	var schemas []*jsondoc.Value
	for _, properties := range group.all("properties") {
		schemas = append(schemas, c.members[properties][key])
	}
	all, _ := c.withoutNull(c.flatten(schemas))
	s := &Shape{Key: key, Label: c.label(key, all), menu: c.choose(all)}
	s.Label = s.ShortLabel()
	return s
}

// condition puts an "if" in words, where it compares one member of the group with some values.
func (c *compiler) condition(group conjunction, schema *jsondoc.Value, is string) string {
	compared := c.flatten([]*jsondoc.Value{schema}).members("properties")
	if len(compared) != 1 {
		return sometimes
	}
	test := c.flatten([]*jsondoc.Value{compared[0].Value})
	if test.get("const") == nil && test.get("enum") == nil {
		return sometimes
	}
	values, member := c.choose(test), c.member(group, compared[0].Key)
	if values.bytes > maxButtons*optionBytes+maxConditionBytes {
		return sometimes
	}
	var words []string
	for _, value := range values.options {
		if label, listed := member.Say(value.Value); listed {
			value.Label = label
		}
		words = append(words, "“"+value.Label+"”")
	}
	return member.Label + is + strings.Join(words, " or ")
}

// askedWhen words the conditions of a question that only branches ask.
func askedWhen(conditions []string) string {
	when := strings.Join(conditions, ", or if ")
	if len(when) > maxConditionBytes || slices.Contains(conditions, sometimes) {
		when = sometimes
	}
	return "Only if " + when + "."
}

// either returns one control that takes what any of the branches asks for, or nil if there is none.
func (c *compiler) either(key string, all conjunction, branches []branch) (merged *Shape) {
	var options []Option
	for _, b := range branches {
		own, nullable := c.withoutNull(b.all)
		s := c.control(key, slices.Concat(all, own), nil)
		s.nullable, s.wasBox, options = nullable, true, append(options, s.Options...)
		switch single := func(s *Shape) bool { return s.Kind == Choice || s.Kind == Menu }; {
		case merged == nil:
			merged = s
		case single(s) && single(merged):
			merged.offer(menuOf(options))
		case s.Kind != merged.Kind || s.format != merged.format || s.item != nil:
			return nil
		case s.Limit != merged.Limit:
			merged.Limit = ""
		}
	}
	return merged
}
