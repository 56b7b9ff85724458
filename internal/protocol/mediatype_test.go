package protocol

import (
	"mime"
	"strings"
	"testing"
)

func TestIsMediaType(t *testing.T) {
	t.Parallel()
	for want, texts := range map[bool][]string{
		true:  {"application/pdf", " Text/Plain ; charset = UTF-8 ;", `a/b+c; d="e;\"f"; g*0=""`, "*/*", "a/b\u3000", "\u0130/\u212a", "a/b;c=1;c=2"},
		false: {"", "pdf", "text/", "/plain", "a/b/c", "text / plain", "a/b c", "a/b;c", "a/b;c=", "a/b;;", `a/b;c="d`, "a/b;c=\"\n\"", "a/\x00", "é/b"},
	} {
		for _, text := range texts {
			if IsMediaType(text) != want {
				t.Errorf("IsMediaType(%q) should be %t", text, want)
			}
		}
	}
}

func TestIsMediaTypeAgreesWithMime(t *testing.T) {
	t.Parallel()
	for _, text := range randomTexts([]string{"", "a/b", "a/b;c=", `a/b;c="`}, strings.Split("a|B|/|;|=|;d=e|\"|\\| |\t|\n|\u00a0|\u2003|*|é", "|")) {
		base, _, err := mime.ParseMediaType(text)
		accepted := err == nil && strings.Contains(base, "/")
		repeatsParameter := err != nil && strings.Contains(err.Error(), "duplicate")
		if IsMediaType(text) != accepted && !repeatsParameter {
			t.Fatalf("IsMediaType(%q) should be %t", text, accepted)
		}
	}
}
