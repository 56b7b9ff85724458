package web

import (
	"html/template"
	"strings"
	"testing"
)

func TestMarkdownStaysText(t *testing.T) {
	for source, want := range map[string]string{
		"<script>x()</script>":          "<p>&lt;script&gt;x()&lt;/script&gt;</p>",
		"a <img src=x onerror=y> b":     "<p>a &lt;img src=x onerror=y&gt; b</p>",
		"[a](javascript:<b>)":           "<p>a (javascript:&lt;b&gt;)</p>",
		"<javascript:x>":                "<p>javascript:x</p>",
		"[a](/reviews/sign-out)":        "<p>a (/reviews/sign-out)</p>",
		"![a](https://example.org/i)":   `<p><a href="https://example.org/i" target="_blank" rel="noreferrer">Image: a</a></p>`,
		"![](data:image/png;base64,AA)": "<p>Image:  (data:image/png;base64,AA)</p>",
		"# Title":                       "<h3>Title</h3>",
		"10~20 mg or 30~40":             "<p>10~20 mg or 30~40</p>",
		"~a~ and ~~b~~":                 "<p>~a~ and <del>b</del></p>",
	} {
		got, rest, _ := strings.Cut(string(markdown(source)), "\n<details")
		if got != strings.Replace(want, ">", ` dir="auto">`, 1) || !strings.Contains(rest, template.HTMLEscapeString(source)+"</pre>") {
			t.Errorf("%s: got %s, then %s, want %s and the source", source, got, rest, want)
		}
	}
}

func TestMarkdownDoesNotMultiply(t *testing.T) {
	source := strings.Repeat("[a] ", 500) + "\n\n[a]: https://example.org/" + strings.Repeat("x", 5000)
	if got := markdown(source); len(got) > 2*len(source) {
		t.Errorf("%d bytes became %d", len(source), len(got))
	}
}
