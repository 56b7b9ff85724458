package protocol

import (
	"math/rand/v2"
	"net/netip"
	"net/url"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v5"
)

// randomTexts returns the same texts on every run. Each is one of the starts, followed by some of the pieces.
func randomTexts(starts, pieces []string) []string {
	random := rand.New(rand.NewPCG(3, 4))
	texts := make([]string, 30_000)
	for i := range texts {
		texts[i] = starts[random.IntN(len(starts))]
		for range random.IntN(7) {
			if random.IntN(8) == 0 {
				texts[i] += string([]byte{byte(random.IntN(256))})
			} else {
				texts[i] += pieces[random.IntN(len(pieces))]
			}
		}
	}
	return texts
}

func randomURIs() []string {
	return randomTexts(
		[]string{"", "//", "http://", "http://", "X-y://", "a:", "a:/", "a://[", "a://[::1", "1a:"},
		strings.Split(`a|example.org|:|:80|::|/|//|?|#|@|[|]|[::1]|1.2.3.4|%|%25|%41|%c3|%2|{|}|{a}|\| |é|*`, "|"))
}

func TestIsAbsoluteURI(t *testing.T) {
	t.Parallel()
	for want, texts := range map[bool][]string{
		true: {
			"https://example.org/paper?a=%#b", "assize:artifact/paper.pdf", "doi:10.1000/1 2", "see: page 3", "file:///a b", "a:#", "a:100%",
			"http://u:p@w@bücher.example:/", "http://[fe80::1%25en0]:80/", "http://a/#line\none",
			// Only some Go releases and settings accept these.
			"http://example.org:80:80/paper", "http://::1/", "http://[example]/", "http://[1.2.3.4]/", "http://a[::1]/", "http://a[b/",
		},
		false: {
			"", "paper.pdf", "/a:b", "//example.org", ":a", "1a:b", " http://a", "http:", "a:b\n", "a:\x7f", "http://exa mple.org/",
			"http://example.org:port/", "http://[::1/", "http://[::1]x/", "http://a b@c/", "http://a/%zz", "http://a/#%", "http://%41/",
		},
	} {
		for _, text := range texts {
			if IsAbsoluteURI(text) != want {
				t.Errorf("IsAbsoluteURI(%q) should be %t", text, want)
			}
		}
	}
}

func TestURIScheme(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{"JavaScript:a": "javascript", "a+b.1-:": "a+b.1-", "": "", "data": "", ":a": "", "1a:b": "", "a/b:c": "", "a data:": ""} {
		if got := URIScheme(text); got != want {
			t.Errorf("URIScheme(%q) = %q, want %q", text, got, want)
		}
	}
}

// This test sets GODEBUG for the whole process, so it cannot run in parallel.
func TestURIChecksAgreeWithNetURLUnderEverySetting(t *testing.T) {
	texts := randomURIs()
	for _, setting := range []string{"urlstrictcolons=0", "urlstrictcolons=1"} {
		t.Setenv("GODEBUG", setting)
		for _, text := range texts {
			parsed, err := url.Parse(text)
			accepted := err == nil && parsed.IsAbs() && len(text) > len(parsed.Scheme)+1
			if accepted && (!IsAbsoluteURI(text) || URIScheme(text) != parsed.Scheme) {
				t.Fatalf("with %s, net/url accepts %q with the scheme %q", setting, text, parsed.Scheme)
			}
			if !accepted && IsAbsoluteURI(text) && !strings.Contains(text, "[") && strings.Count(text, ":") < 3 {
				t.Fatalf("with %s, net/url refuses %q, which has no brackets or extra colons", setting, text)
			}
		}
	}
}

// If a new Go release fails this test, skip the texts on which it changed. Do not change the formats.
func TestOwnFormatsAgreeWithTheLibrary(t *testing.T) {
	t.Parallel()
	for _, text := range randomURIs() {
		// Go releases differ on a bracket that does not start the host. The pinned cases cover that.
		if at := strings.LastIndexByte(text, '['); at > 0 && !strings.HasSuffix(text[:at], "//") {
			continue
		}
		for _, name := range []string{"uri", "uri-reference", "uri-template"} {
			if got := ownFormats[name](text); got != jsonschema.Formats[name](text) {
				t.Fatalf("format %s gives %t for %q, and the library does not", name, got, text)
			}
		}
	}
}

func TestIsIPv6AgreesWithNetIP(t *testing.T) {
	t.Parallel()
	for _, text := range randomTexts([]string{"", "::", "1:2:3:4:", "1:2:3:4:5:6:"}, strings.Fields("1 a: a: :0 :0 fFfF : :: 1.2.3.4 1.2.3.04 256.1.1.1")) {
		address, err := netip.ParseAddr(text)
		if want := err == nil && address.Is6() && address.Zone() == ""; isIPv6(text) != want {
			t.Fatalf("isIPv6(%q) should be %t", text, want)
		}
	}
}
