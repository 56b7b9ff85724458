package form

import (
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/assize/assize/internal/protocol/jsondoc"
)

// An index finds the keywords and the targets of references in a response schema without searching.
type index struct {
	root    *jsondoc.Value
	members map[*jsondoc.Value]map[string]*jsondoc.Value // of each object
	anchors map[string]*jsondoc.Value
	// typeNames holds the definitions whose title only repeats their name, as pydantic writes them.
	typeNames map[*jsondoc.Value]bool
}

func newIndex(root *jsondoc.Value) *index {
	x := &index{root: root, members: map[*jsondoc.Value]map[string]*jsondoc.Value{}, anchors: map[string]*jsondoc.Value{}, typeNames: map[*jsondoc.Value]bool{}}
	if root != nil {
		x.add(root)
	}
	for _, definition := range x.flatten([]*jsondoc.Value{root}).members("$defs") {
		title := definition.Value.Get("title")
		x.typeNames[definition.Value] = title != nil && title.Text == definition.Key
	}
	return x
}

func (x *index) add(value *jsondoc.Value) {
	if anchor := value.Get("$anchor"); anchor.Is(jsondoc.String) && x.anchors[anchor.Text] == nil {
		x.anchors[anchor.Text] = value
	}
	for _, item := range value.Items {
		x.add(item)
	}
	if len(value.Members) > 0 {
		x.members[value] = make(map[string]*jsondoc.Value, len(value.Members))
	}
	for _, member := range value.Members {
		x.members[value][member.Key] = member.Value
		x.add(member.Value)
	}
}

// resolve returns the target of a $ref, or nil.
func (x *index) resolve(ref string) *jsondoc.Value {
	address, err := url.Parse(ref)
	if err != nil {
		return nil
	}
	pointer, isPointer := strings.CutPrefix(address.Fragment, "/")
	if !isPointer {
		return x.anchors[address.Fragment]
	}
	value := x.root
	for step := range strings.SplitSeq(pointer, "/") {
		if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(value.Items) {
			value = value.Items[i]
		} else if value = x.members[value][pointerUnescaper.Replace(step)]; value == nil {
			return nil
		}
	}
	return value
}

// label returns a title from the schemas, or else one made from the key. A title that is only a type's
// name can label the items of a list, but not a question.
func (x *index) label(key string, all conjunction) string {
	for _, schema := range all {
		if title := schema.keywords["title"]; title != nil && title.Text != "" && (key == itemKey || !x.typeNames[schema.source]) {
			return title.Text
		}
	}
	return Humanize(key)
}

// flatten follows $ref and allOf.
func (x *index) flatten(schemas []*jsondoc.Value) (all conjunction) {
	seen := map[*jsondoc.Value]bool{}
	var follow func(...*jsondoc.Value)
	follow = func(schemas ...*jsondoc.Value) {
		for _, schema := range schemas {
			if schema == nil || seen[schema] {
				continue
			}
			keywords := x.members[schema]
			seen[schema], all = true, append(all, subschema{schema, keywords})
			if ref := keywords["$ref"]; ref != nil {
				follow(x.resolve(ref.Text))
			}
			if list := keywords["allOf"]; list != nil {
				follow(list.Items...)
			}
		}
	}
	follow(schemas...)
	return all
}

type subschema struct {
	source   *jsondoc.Value
	keywords map[string]*jsondoc.Value
}

// conjunction is the subschemas that all hold at one place.
type conjunction []subschema

func (c conjunction) get(keyword string) *jsondoc.Value {
	if i := slices.IndexFunc(c, func(s subschema) bool { return s.keywords[keyword] != nil }); i >= 0 {
		return c[i].keywords[keyword]
	}
	return nil
}

func (c conjunction) all(keyword string) (values []*jsondoc.Value) {
	for _, schema := range c {
		if value := schema.keywords[keyword]; value != nil {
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

// members returns the members of every object that a keyword has.
func (c conjunction) members(keyword string) (members []jsondoc.Member) {
	for _, value := range c.all(keyword) {
		members = append(members, value.Members...)
	}
	return members
}

// types returns the types that the first "type" allows.
func (c conjunction) types() (names []string) {
	allowed := c.get("type")
	if allowed.Is(jsondoc.String) {
		return []string{allowed.Text}
	} else if allowed != nil {
		for _, name := range allowed.Items {
			names = append(names, name.Text)
		}
	}
	return names
}

// kind returns the one type that is allowed apart from null, or "".
func (c conjunction) kind() string {
	if names := slices.DeleteFunc(c.types(), func(name string) bool { return name == "null" }); len(names) == 1 {
		return names[0]
	}
	return ""
}
