package jsondoc

import (
	"strings"
	"testing"
)

func TestATypoIsNamedWhereItIs(t *testing.T) {
	t.Parallel()
	for source, want := range map[string]string{
		"```yaml\na: 1\n```\n":                  "1:1: error: this is a Markdown code fence",
		"{\n  // why\n  \"a\": 1,\n  \"b\": 2}": "2:3: error: a comment starts with #",
		"a:\n\tb: 1\n":                          "2:1: error: this line is indented with a tab",
		"a:\u00a0b\nc: d\n":                     "1:3: error: this is a no-break space",
		"{\n\t\"a\": \"https://x\" ]\n}":        "not valid YAML or JSON",
	} {
		if _, problems := Parse([]byte(source)); len(problems) != 1 || !strings.Contains(problems[0].String(), want) {
			t.Errorf("%q gives %v, want %q", source, problems, want)
		}
	}
}
