package quote_test

import (
	"errors"
	"io"
	"testing"

	"github.com/assize/assize/internal/quote"
)

func TestWritingStaysAndControlsAreEscaped(t *testing.T) {
	t.Parallel()
	for _, writing := range []string{"می\u200cخواهم", "山田\u3000太郎", "👩\u200d🔬", "Quoi\u00a0?", "שלום\u200f!", "\ufffd"} {
		if got := quote.Text(writing); got != `"`+writing+`"` {
			t.Errorf("%+q became %+q", writing, got)
		}
	}
	for text, want := range map[string]string{
		"a\r\nb\x1b[2J\u0085": `"a\r\nb\x1b[2J\u0085"`, "\u202eab\u2066\u2028\ufeff": `"\u202eab\u2066\u2028\ufeff"`, `a" \n`: `"a\" \\n"`, "\xff": `"\xff"`,
	} {
		if got := quote.Text(text); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestOnlyTheQuotingVerbChanges(t *testing.T) {
	t.Parallel()
	got := quote.Sprintf("%.2q %q %-3s| %v %d", "山\u3000田", []string{"a\u200c", "\n"}, "x", []string{"y"}, 7)
	if want := "\"山\u3000\" [\"a\u200c\" \"\\n\"] x  | [y] 7"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if err := quote.Errorf("%q: %w", "a", io.EOF); !errors.Is(err, io.EOF) {
		t.Errorf("%v does not wrap its cause", err)
	}
}

func TestANounAgreesWithItsCount(t *testing.T) {
	for want, got := range map[string]string{
		"1 process": quote.Count(1, "process"), "0 processes": quote.Count(0, "process"), "1000 seats": quote.Count(1000, "seat"),
		"1 entry": quote.Count(1, "entry"), "2 entries": quote.Count(2, "entry"), "2 keys": quote.Count(2, "key"),
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
