package form

import (
	"cmp"
	"encoding/json"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/assize/assize/internal/protocol/jsondoc"
)

// A control's name is the path to it, in which a list's items are named by slots
// that stay the same when an item before them is removed. A list's own name holds
// its slots. These suffixes cannot occur in a path.
const (
	// asJSON holds a value that its usual control could not show unchanged.
	asJSON = "~json"
	// extra holds a group's unlisted members, as a JSON object.
	extra = "~extra"
	// checked holds the options that are ticked.
	checked = "~checked"
	// whenBlank is a checkbox that makes a blank field give null or an empty list, and not be left out.
	whenBlank = "~blank"
	// removed holds the slot of the item that was last removed from a list, whose controls are kept to undo that.
	removed = "~removed"
)

const (
	// maxFields keeps a posted form within the 10,000 values that net/url reads.
	maxFields = 4000
	// maxBlankItems bounds the empty items that a list starts with.
	maxBlankItems = 3
	// maxWordingBytes bounds the titles, descriptions, schemas and options of a response's fields
	// together. References and lists can repeat them thousands of times.
	maxWordingBytes = 1 << 20
	// optionBytes is about how much HTML surrounds the texts of one option.
	optionBytes = 32
)

// Field is one control, or a group or list of them, with what was typed into it.
type Field struct {
	Shape
	Name, Value string
	// Slot is set on an item of a list.
	Slot     string
	Children []*Field
	// Clearable means that a choice may be left without an answer.
	Clearable bool
	Problems  []string
	Focused   bool
	// Removed is the item of a list that can be brought back.
	Removed *Field
	// Kept is what a removed item posts again, without controls.
	Kept url.Values
	// None is the checkbox that answers null or an empty list, if the field needs one.
	None *None

	ticked []string
	// json is the field's value, or "" if it has none.
	json    string
	touched bool
}

// None is a checkbox beside a field.
type None struct {
	Name, Value string
	Ticked      bool
}

func childName(name, key string) string {
	return name + "/" + url.PathEscape(jsondoc.Child("", key)[1:])
}

// within reports whether a control belongs to the named field or to one inside it.
func within(control, field string) bool {
	rest, found := strings.CutPrefix(control, field)
	return found && (rest == "" || rest[0] == '/' || rest[0] == '~')
}

func quote(text string) string {
	quoted, _ := json.Marshal(text) // a string always has a JSON form
	return string(quoted)
}

type builder struct {
	values url.Values
	fields int
	// wordingBytes counts towards maxWordingBytes.
	wordingBytes int
	// shortened means that some wording, or the field of some member, is left out.
	shortened bool
	// format1 means that the values were typed into a page of format 1.
	format1 bool
}

// fitWording removes a field's wording if the form has no space left for it. A choice then becomes
// a JSON box, which reads and posts the same values.
func (b *builder) fitWording(f *Field) {
	size := len(f.Label) + len(f.Help) + len(f.Limit) + len(f.Schema)
	if f.menu != nil {
		size += f.menu.bytes
	}
	if b.wordingBytes+size <= maxWordingBytes {
		b.wordingBytes += size
		return
	}
	if f.Kind == Choice || f.Kind == Menu || f.Kind == Checks {
		f.Kind = JSON
	}
	f.Label, f.Help, f.Limit, f.Schema, f.Options = f.ShortLabel(), "", "", "", nil
	b.shortened = true
}

func (b *builder) field(shape *Shape, name string, clearable bool) *Field {
	b.fields++
	f := &Field{Shape: *shape, Name: name, Clearable: clearable || !shape.Required}
	if strings.HasPrefix(name, "/response") {
		b.fitWording(f)
	}
	if typed := b.values.Get(name); b.format1 && f.wasBox && strings.TrimSpace(typed) != "" {
		b.values.Set(name+asJSON, typed)
		b.values.Del(name)
	}
	switch {
	case b.values.Has(name + asJSON):
		f.Kind, f.Name = JSON, name+asJSON
	case f.Kind == Checks && b.values.Has(name): // format 1 showed a list
		f.Kind = List
	}
	switch f.Kind {
	case Group:
		b.group(f)
	case List:
		b.list(f)
	case Checks:
		f.ticked = slices.DeleteFunc(slices.Clone(b.values[name+checked]), func(value string) bool { return !f.menu.has(value) })
		f.json, f.touched = "["+strings.Join(f.ticked, ",")+"]", len(f.ticked) > 0
	default:
		f.Value = b.values.Get(f.Name)
		f.read()
	}
	if !f.touched && !f.Required {
		f.json = f.blank
	}
	b.offerNone(f, name)
	return f
}

// offerNone adds the None checkbox to a field that a branch requires, or that an agent has answered
// with null or an empty list.
func (b *builder) offerNone(f *Field, name string) {
	none := &None{Name: name + whenBlank, Value: b.values.Get(name + whenBlank)}
	switch {
	case none.Value == "null" || none.Value == "[]":
		if none.Ticked = !f.touched; none.Ticked {
			f.json, f.touched = none.Value, true
		}
	case f.Depends && f.nullable:
		none.Value = "null"
	case f.Depends && f.item != nil:
		none.Value = "[]"
	default:
		return
	}
	f.None = none
}

// Ticked reports whether the checkbox of an option is ticked.
func (f *Field) Ticked(value string) bool { return slices.Contains(f.ticked, value) }

func (b *builder) group(f *Field) {
	var members []string
	for _, shape := range f.members {
		name := childName(f.Name, shape.Key)
		if shape.surplus && b.values.Get(name) == "" && !b.values.Has(name+asJSON) {
			f.open, b.shortened = true, true
			continue
		}
		child := b.field(shape, name, f.Clearable)
		f.Children, f.touched = append(f.Children, child), f.touched || child.touched
		if child.json != "" {
			members = append(members, quote(shape.Key)+":"+child.json)
		}
	}
	if f.open || b.values.Has(f.Name+extra) {
		rest := b.field(&Shape{Kind: JSON, Label: "Other properties", Help: "A JSON object with anything that has no field above."}, f.Name+extra, true)
		f.Children, f.touched = append(f.Children, rest), f.touched || rest.touched
		if inner, isObject := strings.CutPrefix(rest.json, "{"); !isObject && rest.json != "" {
			rest.Problems = []string{`must be a JSON object, such as {"key": "value"}`}
		} else if len(inner) > 1 {
			members = append(members, strings.TrimSuffix(inner, "}"))
		}
	}
	f.json = "{" + strings.Join(members, ",") + "}"
}

// slots returns a list's slots. A list that has never been shown starts with the
// items that it needs. A list that has been shown always posts an empty value, which
// is how an emptied list is told from a new one.
func (b *builder) slots(f *Field) (slots []int) {
	if !b.values.Has(f.Name) && !f.Clearable {
		for slot := range min(f.minItems, maxBlankItems) {
			slots = append(slots, slot)
		}
	}
	for _, text := range b.values[f.Name] {
		if slot, err := strconv.Atoi(text); err == nil {
			slots = append(slots, slot)
		}
	}
	slices.Sort(slots)
	return slices.Compact(slots)
}

func (b *builder) list(f *Field) {
	var items []string
	shape := *f.item
	shape.Required = true
	if slot, err := strconv.Atoi(b.values.Get(f.Name + removed)); err == nil {
		f.Removed = &Field{Shape: shape, Name: childName(f.Name, strconv.Itoa(slot)), Slot: strconv.Itoa(slot), Kept: url.Values{f.Name + removed: {strconv.Itoa(slot)}}}
		for name, texts := range b.values {
			if within(name, f.Removed.Name) {
				f.Removed.Kept[name] = texts
			}
		}
	}
	for i, slot := range b.slots(f) {
		if b.fields > maxFields {
			f.Problems = []string{"has more items than the page can hold; remove some, or submit through the API"}
			break
		}
		item := b.field(&shape, childName(f.Name, strconv.Itoa(slot)), false)
		item.Slot, item.Label = strconv.Itoa(slot), item.Label+" "+strconv.Itoa(i+1)
		if f.Children = append(f.Children, item); !item.touched {
			item.json = ""
			continue
		}
		if f.touched = true; item.json != "" {
			items = append(items, item.json)
		}
	}
	f.json = "[" + strings.Join(items, ",") + "]"
}

// read sets the JSON of a single control from what was typed into it.
func (f *Field) read() {
	typed := strings.TrimSpace(f.Value)
	if f.touched = typed != ""; !f.touched {
		return
	}
	switch f.Kind {
	case Line, Text:
		dated, _ := calendars[f.format].read(f.Value)
		f.json = quote(cmp.Or(dated, f.Value))
	case Number:
		f.readNumber(typed)
	default:
		f.readJSON(f.Value)
	}
}

func (f *Field) readJSON(text string) {
	value, problems := jsondoc.ParseJSON([]byte(text))
	if value != nil {
		f.json = string(value.JSON())
	}
	for _, problem := range problems {
		if f.Kind == JSON && problem.Line > 0 {
			problem.Message = "line " + strconv.Itoa(problem.Line) + ", column " + strconv.Itoa(problem.Column) + ": " + problem.Message
		}
		f.Problems = append(f.Problems, problem.Message)
	}
}

var numeral = regexp.MustCompile(`^(?:\+|(-))?(\d*)(?:\.(\d*))?([eE][+-]?\d+)?$`)

// readNumber respells a numeral such as +.5 as JSON, and keeps every digit that counts.
func (f *Field) readNumber(typed string) {
	parts := numeral.FindStringSubmatch(strings.Replace(typed, "−", "-", 1))
	switch {
	case strings.Contains(typed, ","):
		f.Problems = []string{"has a comma; write decimals with a point, as in 0.5, and thousands with no separator"}
	case parts == nil || parts[2]+parts[3] == "":
		f.Problems = []string{"must be a number in digits, such as 3 or 0.5, not " + jsondoc.Quote(typed)}
	default:
		whole := strings.TrimLeft(parts[2], "0")
		if whole == "" {
			whole = "0"
		}
		f.readJSON(parts[1] + strings.TrimSuffix(whole+"."+parts[3], ".") + parts[4])
	}
}

// child returns the field that one step of a JSON Pointer into the answer names, or nil.
func (f *Field) child(step string) *Field {
	index := 0
	for _, child := range f.Children {
		switch {
		case f.Kind == Group && !strings.HasSuffix(child.Name, extra) && jsondoc.Child("", child.Key) == "/"+step:
			return child
		case f.Kind == List && child.json != "":
			if strconv.Itoa(index) == step {
				return child
			}
			index++
		}
	}
	return nil
}

// walk visits a field and those within it, in the page's order, with the labels that lead to each.
func (f *Field) walk(trail []string, visit func(*Field, []string)) {
	visit(f, trail)
	for _, child := range f.Children {
		child.walk(append(slices.Clip(trail), child.Label), visit)
	}
}

// Filled reports whether anything was typed into a field or those within it.
func (f *Field) Filled() bool { return f.touched }

// Multiline reports whether a text needs more than a one-line control, which would drop its line ends.
func (f *Field) Multiline() bool {
	return f.Kind == Text || f.Kind == JSON || strings.Contains(f.Value, "\n")
}
