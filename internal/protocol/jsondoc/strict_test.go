package jsondoc

import (
	"fmt"
	"slices"
	"testing"
)

func TestStrictReaderReportsEveryProblem(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		source, title string
		problems      []string
	}{
		{`{"title":"a","tags":[]}`, "a", nil},
		{`{"title":null}`, "", nil},
		{`[]`, "", []string{"invalid /x: must be an object with the keys title, tags"}},
		{`{"titel":"a","a/b":1,"title":4,"tags":"b"}`, "", []string{
			`unknown_key /x/titel: is not a key here; did you mean "title"?`,
			"unknown_key /x/a~1b: is not a key here; it takes title, tags",
			"invalid /x/title: must be a string, not a number",
			"invalid /x/tags: must be a list, not a string",
		}},
	} {
		var problems []string
		reader := StrictReader{Report: func(code, path, format string, args ...any) {
			problems = append(problems, code+" "+path+": "+fmt.Sprintf(format, args...))
		}}
		value, _ := ParseJSON([]byte(c.source))
		isObject := reader.Object("/x", value, "title", "tags")
		title := reader.Text("/x", value, "title")
		tags := reader.Member("/x", value, "tags", Array).Items
		if isObject != value.Is(Object) || title != c.title || tags != nil || !slices.Equal(problems, c.problems) {
			t.Errorf("%s gives %t, %q and %q", c.source, isObject, title, problems)
		}
	}
}
