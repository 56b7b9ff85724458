package form

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Entry is one control's content, on a page that has no form to show it in.
type Entry struct {
	Label, Value string

	name string
	// ranks is its place in the form, at each step of its name.
	ranks []int
}

var (
	controlSuffix    = regexp.MustCompile(`~[a-z]+$`)
	pointerUnescaper = strings.NewReplacer("~1", "/", "~0", "~")
)

// Readable returns what a person typed or chose, in the order and the words of a response schema. If
// that is empty, the response's labels are made from its keys.
func Readable(schemaJSON string, values url.Values) (shown []Entry) {
	lists := map[string]bool{}
	for name := range values {
		for at := strings.LastIndex(name, "/"); at > 0 && !lists[name[:at]]; at = strings.LastIndex(name[:at], "/") {
			lists[name[:at]] = true
		}
	}
	root := shapeOfAnswer(nil)
	root.members[0] = ShapeOf(schemaJSON)
	for name, texts := range values {
		if values.Get(name) == "" || lists[name] || strings.HasSuffix(name, whenBlank) || strings.HasSuffix(name, removed) {
			continue
		}
		entry, shape := entryOf(root, name)
		texts = slices.Clone(texts)
		for i, text := range texts {
			if label, listed := shape.Say(text); listed && shape.menu != nil {
				texts[i] = label
			}
		}
		entry.Value = strings.Join(texts, ", ")
		shown = append(shown, entry)
	}
	slices.SortFunc(shown, func(a, b Entry) int { return cmp.Or(slices.Compare(a.ranks, b.ranks), cmp.Compare(a.name, b.name)) })
	return shown
}

// entryOf returns the entry of a control, without its value, and the control's shape, which may be nil.
func entryOf(shape *Shape, name string) (Entry, *Shape) {
	entry := Entry{name: name}
	var trail []string
	for step := range strings.SplitSeq(strings.TrimPrefix(controlSuffix.ReplaceAllString(name, ""), "/"), "/") {
		if slot, err := strconv.Atoi(step); err == nil && (shape == nil || shape.Kind != Group) {
			shape, trail, entry.ranks = shape.Item(), append(trail, strconv.Itoa(slot+1)), append(entry.ranks, slot)
			continue
		}
		key, _ := url.PathUnescape(step) // a name that no page wrote is shown as it came
		key = pointerUnescaper.Replace(cmp.Or(key, step))
		entry.ranks, shape = append(entry.ranks, shape.Rank(key)), shape.Member(key)
		trail = append(trail, shape.ShortLabel())
	}
	if strings.HasPrefix(name, "/response/") {
		trail = trail[1:]
	}
	entry.Label = strings.Join(trail, " › ")
	return entry, shape
}
