package web

import (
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
	} {
		if got := strings.TrimSpace(string(markdown(source))); got != want {
			t.Errorf("%s: got %s, want %s", source, got, want)
		}
	}
}

func TestMarkdownDoesNotMultiply(t *testing.T) {
	source := strings.Repeat("[a] ", 500) + "\n\n[a]: https://example.org/" + strings.Repeat("x", 5000)
	if got := markdown(source); len(got) > 2*len(source) {
		t.Errorf("%d bytes became %d", len(source), len(got))
	}
}
