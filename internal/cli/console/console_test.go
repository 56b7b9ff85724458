package console

import (
	"encoding/json"
	"strings"
	"testing"

	"google.golang.org/protobuf/types/known/structpb"
)

const unruly = "a\x1b[2J\x07\r\x7f\u009b\u202e\u2028b"

func printed(write func(*Console)) string {
	var out strings.Builder
	write(New(&out))
	return out.String()
}

func TestLayout(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("x", excerptReach)
	for name, tc := range map[string]struct {
		write func(*Console)
		want  string
	}{
		"line":    {func(c *Console) { c.Linef("%s", unruly+"\nc") }, "a[2Jb c\n"},
		"section": {func(c *Console) { c.Section(unruly, unruly+"\r\n\r\nc") }, "\na[2Jb\n  a[2Jb\n\n  c\n"},
		"fields":  {func(c *Console) { c.Fields("A", unruly, "Gone", "", "Bb", "c") }, "A:   a[2Jb\nBb:  c\n"},
		"raw":     {func(c *Console) { c.Raw(unruly) }, unruly},
		"table": {func(c *Console) {
			table := NewTable("A", "B")
			table.Add("日本語", unruly)
			table.Add("x\ny", "")
			c.Table(table)
		}, "A       B\n日本語  a[2Jb\nx y\n"},
		"caret":        {func(c *Console) { c.Excerpt(7, "\t日本: x\r", 6) }, "    7 |  日本: x\n      |        ^\n"},
		"caret beyond": {func(c *Console) { c.Excerpt(7, "ab", 9) }, "    7 | ab\n      |   ^\n"},
		"long line": {
			func(c *Console) { c.Excerpt(1, long+long+long+long, 2*excerptReach) },
			"    1 | …" + long + long + "…\n      | " + strings.Repeat(" ", excerptReach+1) + "^\n",
		},
	} {
		if got := printed(tc.write); got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}

func TestJSONKeepsControlsAsEscapes(t *testing.T) {
	t.Parallel()
	for _, got := range []string{
		printed(func(c *Console) { c.JSON(unruly) }),
		printed(func(c *Console) { c.Message(structpb.NewStringValue(unruly)) }),
	} {
		var back string
		if err := json.Unmarshal([]byte(got), &back); err != nil || back != unruly || strings.ContainsFunc(got, isControl) {
			t.Errorf("%q reads back as %q, error %v", got, back, err)
		}
	}
}

func TestShorten(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{"abcde": "abcde", "abcdef": "abcd…", "日本語": "日本…"} {
		if got := Shorten(text, 5); got != want {
			t.Errorf("Shorten(%q) = %q, want %q", text, got, want)
		}
	}
}
