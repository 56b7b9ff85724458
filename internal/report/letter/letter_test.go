package letter

import (
	"slices"
	"strings"
	"testing"

	v1 "github.com/assize/assize/gen/assize/v1"
)

func TestEverySubjectHasAFileOfItsOwn(t *testing.T) {
	var processes []*v1.Process
	for _, id := range []string{"paper.pdf", "Paper.PDF", "../../etc/passwd", "doi:10.1/a b", "..", "?", "NUL", "e\u0301", "é", strings.Repeat("é", 127)} {
		processes = append(processes, &v1.Process{Subject: &v1.Subject{Id: id}})
	}
	want := []string{
		"paper.pdf.md", "Paper.PDF (2).md", "etc-passwd.md", "doi-10.1-a-b.md", "subject.md", "subject (2).md", "subject-NUL.md", "é.md", "é (2).md", strings.Repeat("é", 50) + ".md",
	}
	if got := FileNames(processes); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestTextCannotPassForAPartOfTheLetter(t *testing.T) {
	if got, want := line("*a* <b>\n# c"), `\*a\* \<b\> \# c`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if got, want := quoted("**Good**, 1 < 2\r\r# Accepted\n<img src=x> ![](http://example.org)\n"), "> **Good**, 1 < 2\n> \n> # Accepted\n> &lt;img src=x> !&#91;](http://example.org)\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
