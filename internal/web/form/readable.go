package form

import (
	"cmp"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Entry is one control's content, on a page that has no form to show it in.
type Entry struct{ Label, Value string }

var (
	controlSuffix = regexp.MustCompile(`~[a-z]+$`)
	unpoint       = strings.NewReplacer("~1", "/", "~0", "~")
)

// Readable returns what a person typed or chose, without the slots of lists. It
// needs no rubric, so a response's labels are made from its keys.
func Readable(values url.Values) (shown []Entry) {
	lists := map[string]bool{}
	for name := range values {
		for at := strings.LastIndex(name, "/"); at > 0 && !lists[name[:at]]; at = strings.LastIndex(name[:at], "/") {
			lists[name[:at]] = true
		}
	}
	root := shapeOfAnswer(nil)
	part := func(name string) int {
		return slices.IndexFunc(root.members, func(member *Shape) bool { return strings.HasPrefix(name, "/"+member.Key) })
	}
	for _, name := range slices.SortedFunc(maps.Keys(values), func(a, b string) int { return cmp.Or(cmp.Compare(part(a), part(b)), cmp.Compare(a, b)) }) {
		if value := values.Get(name); value != "" && !lists[name] {
			shown = append(shown, Entry{labelOf(root, name), value})
		}
	}
	return shown
}

func labelOf(shape *Shape, name string) string {
	var trail []string
	for step := range strings.SplitSeq(strings.TrimPrefix(controlSuffix.ReplaceAllString(name, ""), "/"), "/") {
		if slot, err := strconv.Atoi(step); err == nil {
			shape, trail = shape.Item(), append(trail, strconv.Itoa(slot+1))
			continue
		}
		key, _ := url.PathUnescape(step) // a name that no page wrote is shown as it came
		shape = shape.Member(unpoint.Replace(cmp.Or(key, step)))
		trail = append(trail, shape.Label)
	}
	if strings.HasPrefix(name, "/response/") {
		trail = trail[1:]
	}
	return strings.Join(trail, " › ")
}
