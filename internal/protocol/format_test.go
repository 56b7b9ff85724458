package protocol_test

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/santhosh-tekuri/jsonschema/v5"

	"github.com/assize/assize/internal/protocol"
)

// pinnedFormats is what each format accepts and refuses in Dialect1, whether or not
// its RFC agrees. Recorded answers rely on it. If an upgrade of Go or of the schema
// library changes a verdict, keep the case and add the format to ownFormats.
var pinnedFormats = []struct {
	names             string
	accepted, refused []string
}{
	{"date", []string{"2024-02-29", "0000-01-01", "9999-12-31"},
		[]string{"", "2026-02-29", "1900-02-29", "2026-1-02", "2026-01-2", "2026-13-01", "2026-04-31", "+026-01-02", "2026-+1-02", "20260102", "2026-01-02 "}},
	{"time", []string{"08:30:06Z", "08:30:06.283z", "23:59:60Z", "15:59:60-08:00", "00:29:60+00:30", "+8:30:06Z", "08:-0:06Z", "08:30:06++1:00"},
		[]string{"", "08:30:06", "8:30:06Z", "24:00:00Z", "22:59:60Z", "08:30:06.Z", "08:30:06,1Z", "08:30:06+24:00", "08:30:06+0100"}},
	{"date-time", []string{"2026-01-02T08:30:06Z", "2026-01-02t08:30:06.5+01:00", "2026-01-02T23:59:60Z", "2026-01-02T+8:30:06Z"},
		[]string{"2026-01-02", "2026-01-02 08:30:06Z", "2026-02-30T08:30:06Z", "2026-01-02T08:30:06"}},
	{"duration", []string{"P1Y2M3DT4H5M6S", "P2W", "PT0S", "P1M"}, []string{"", "P", "PT", "P1Y2D", "P1W2D", "PT1.5S", "P1H", "p1d"}},
	{"period", []string{"2026-01-02T08:30:06Z/P1D", "P1D/2026-01-02T08:30:06Z", "2026-01-02T08:30:06Z/2025-01-02T08:30:06Z"}, []string{"P1D", "P1D/P1D", "2026-01-02/P1D"}},
	{"hostname", []string{"example.org", "example.org.", "1", "a.-b", strings.Repeat("a", 63)}, []string{"", ".", "-a", "a-", "a_b", "a..b", "bücher.example", strings.Repeat("a", 64)}},
	{"email", []string{"a@example.org", "a+b.c@d", `"a b"@example.org`, `"a@b"@example.org`, "é@example.org", " a@example.org", "a@[1.2.3.4]", "a b@[IPv6:::1]"},
		[]string{"", "a", "@example.org", "a@", ".a@b", "a.@b", "a..b@c", "a b@c", "a@b@c", "a@b.", `""@b`, "A <a@b>", "a(note)@b", "g:a@b", "a@é.org", "a@[::1]", strings.Repeat("a", 65) + "@b"}},
	{"ipv4 ip-address", []string{"192.0.2.1", "0.0.0.0", "00.0.0.0", "+1.2.3.-0"}, []string{"", "1.2.3", "1.2.3.256", "01.2.3.4", "1.2.3.4/8", "0x1.2.3.4"}},
	{"ipv6", []string{"::", "::1", "1:2:3:4:5:6:7:8", "1:2:3:4:5:6:7::", "::FFFF:1.2.3.4"},
		[]string{"", "1.2.3.4", "1::2::3", "12345::", "00001::", "1:2:3:4:5:6:7:8::", "fe80::1%en0", "::1.2.3.04", "[::1]"}},
	{"uri iri", []string{"https://example.org/a?b#c", "see: page 3", "a:", "urn:100%", "http://bücher.example/a b", `http://a/\`, "http://[::1]:80/", "http://a]/", "http://u@v@a/"},
		[]string{"", "/a", "//a", "1a:b", "a:\n", "http://a b/", "http://a:b/", "http://a:80:80/", "x://a:80:80/", "http://a/%zz", "http://%41/",
			"http://[a]/", "http://[1.2.3.4]/", "http://[v1.a]/", "http://a[::1]/", "http://[[::1]/", "http://a[b/", "http://[fe80::1%25en0]/"}},
	{"uri-reference iri-reference uriref", []string{"", "#a", "?%", "a b", "../a:b", "//a", "///a", "*", "https://example.org"}, []string{":a", "1a:b", `a\b`, "%", "#%", "//a b", "//a:1:2"}},
	{"uri-template", []string{"", "http://a/{b}/{c}{d}", "{}", "/a?{", "urn:{", "/%7B"}, []string{"/{a", "/a}", "/{{a}}", "/{a/b}", "/{?a}", "http://{a}/"}},
	{"regex", []string{"", "a{1000}", `\pL\p{Greek}\p{Letter}`, "(?P<a>b)(?<c>d)", `\Qa`, "a{,1}"}, []string{"(", "a{1001}", "(?=a)", `(a)\1`, `\u0041`, `\p{Garay}`, "a**"}},
	{"json-pointer", []string{"", "/", "/a~0~1/ b"}, []string{"a", "#/a", "/~", "/~2"}},
	{"relative-json-pointer", []string{"0", "0#", "12/a"}, []string{"", "/a", "01", "-1", "0##", "0+1"}},
	{"uuid", []string{"2eb8aa08-aa98-11ea-b4aa-73b441d16380", "2EB8AA08-AA98-F1EA-04AA-73B441D16380"}, []string{"", "2eb8aa08aa9811eab4aa73b441d16380", "2eb8aa08-aa98-11ea-b4aa-73b441d1638g"}},
}

func quoted(text string) string {
	literal, _ := json.Marshal(text) // a string always has a JSON form
	return string(literal)
}

// expectVerdicts checks texts as the property x of a protocol made by withSchema.
func expectVerdicts(t *testing.T, p *protocol.Protocol, dialect protocol.Dialect, accepted, refused []string) {
	t.Helper()
	for _, text := range slices.Concat(accepted, refused) {
		if problems := checkIn(t, p, dialect, quoted(text)); (problems == nil) != slices.Contains(accepted, text) {
			t.Errorf("%q has the wrong verdict in dialect %d: %v", text, dialect, problems)
		}
	}
}

func TestFormatsKeepTheirVerdicts(t *testing.T) {
	t.Parallel()
	unpinned := maps.Clone(jsonschema.Formats)
	for _, c := range pinnedFormats {
		for name := range strings.FieldsSeq(c.names) {
			delete(unpinned, name)
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				p := mustValidate(t, withSchema(t, "{format: "+name+"}", ""))
				expectVerdicts(t, p, protocol.Dialect1, c.accepted, c.refused)
				if !slices.Contains([]string{"uri", "time", "date-time"}, name) {
					expectVerdicts(t, p, protocol.Dialect2, c.accepted, c.refused)
				}
				if problems := check(t, p, "1"); problems != nil {
					t.Errorf("a format applies only to strings, but a number has %v", problems)
				}
			})
		}
	}
	for name := range unpinned {
		t.Errorf("the library has a new format, %s, which could refuse recorded answers", name)
	}
}

func TestDialect2FormatsFollowTheirRFCs(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ accepted, refused []string }{
		"uri": {
			[]string{"https://u:p@example.org:80/a//b%20?c=/?#d/?", "a:", "a:/", "a://", "file:///a", "mailto:a@example.org", "urn:isbn:1", "http://[::ffff:1.2.3.4]:/", "http://[v1.a:b]/", "http://%41/"},
			[]string{"", "see: page 3", "/a", "//a", "1a:b", "urn:100%", "a:?%", "a:#b#c", "a:b\n", "a:#\n", "a:[b]", "a:<b>", `http://a/\`, "http://a/{b}", "http://a/b c", "http://a/é",
				"http://bücher.example/", "http://a:80:80/", "http://a:b/", "http://u@v@a/", "http://a]/", "http://[]/", "http://[1.2.3.4]/", "http://[1::2::3]/", "http://[fe80::1%25en0]/"},
		},
		"time": {
			[]string{"08:30:06Z", "08:30:06.283z", "23:59:60Z", "15:59:60-08:00", "00:29:60+00:30", "08:30:06-00:00"},
			[]string{"+8:30:06Z", "08:-0:06Z", "08:30:+6Z", "08:30:06++1:00", "08:30:06+01:-0", "08:30:06", "24:00:00Z", "22:59:60Z", "08:30:06+24:00", "08:30:06Z\n"},
		},
		"date-time": {
			[]string{"2026-01-02T08:30:06Z", "2024-02-29t08:30:06.5+01:00", "2016-12-31T23:59:60Z"},
			[]string{"2026-01-02T+8:30:06Z", "2026-01-02T08:30:06+01:+0", "2026-02-29T08:30:06Z", "2026-01-02 08:30:06Z"},
		},
	} {
		expectVerdicts(t, mustValidate(t, withSchema(t, "{format: "+name+"}", "")), protocol.Dialect2, c.accepted, c.refused)
	}
}

func TestContentKeywordsAreNotChecked(t *testing.T) {
	t.Parallel()
	p := mustValidate(t, withSchema(t, "{contentEncoding: base64, contentMediaType: application/json, contentSchema: false}", ""))
	expectVerdicts(t, p, protocol.Dialect2, []string{"not base64 {"}, nil)
}

// Classes such as \p{L}, and the flag (?i), follow Go's Unicode tables. Newer
// tables would make \P{L} refuse a recorded answer that has a newly added letter.
func TestPatternsKeepTheirUnicodeVersion(t *testing.T) {
	t.Parallel()
	if unicode.Version != "15.0.0" {
		t.Errorf("Go now has Unicode %s; patterns must keep the tables of 15.0.0 for the existing rules versions", unicode.Version)
	}
	const letterSince15, letterSince16 = "\U00011F04", "\u1C89"
	p := mustValidate(t, withSchema(t, `{pattern: '^\p{L}$'}`, ""))
	expectVerdicts(t, p, protocol.Dialect2, []string{"é", letterSince15}, []string{"1", letterSince16})
}
