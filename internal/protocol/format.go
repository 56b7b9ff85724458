package protocol

import (
	"maps"
	"regexp/syntax"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v5"
)

// ownFormats replaces the schema library's checks of some formats. The library
// checks URIs with net/url, whose verdicts change between Go releases. These
// checks give the verdicts that it gives with Go 1.26.8, and must not change:
// under "not" or "oneOf", even a more lenient check refuses a recorded answer.
var ownFormats = map[string]func(text string) bool{
	"uri":           isLenientURI,
	"iri":           isLenientURI,
	"uri-reference": isLenientReference,
	"iri-reference": isLenientReference,
	"uriref":        isLenientReference,
	"uri-template":  isURITemplate,
	"regex":         isPattern,
}

// dialect2Formats are the formats that Dialect2 checks differently.
var dialect2Formats = map[string]func(text string) bool{
	"uri":  isRFC3986URI,
	"time": func(text string) bool { return timeSyntax.MatchString(text) && jsonschema.Formats["time"](text) },
	"date-time": func(text string) bool {
		return dateTimeSyntax.MatchString(text) && jsonschema.Formats["date-time"](text)
	},
}

// libraryFormats returns the checks that replace the library's own in a dialect.
func libraryFormats(dialect Dialect) map[string]func(value any) bool {
	checks := maps.Clone(ownFormats)
	if dialect == Dialect2 {
		maps.Copy(checks, dialect2Formats)
	}
	formats := make(map[string]func(value any) bool, len(checks))
	for name, check := range checks {
		formats[name] = func(value any) bool {
			text, isString := value.(string)
			return !isString || check(text) // a format says nothing about other kinds of value
		}
	}
	return formats
}

// The library checks the ranges in a time, but allows a sign in place of a
// digit, as in +8:30:06Z. These add RFC 3339's rule that each field is all digits.
var (
	timeSyntax     = anchored(fullTime)
	dateTimeSyntax = anchored(`\d{4}-\d\d-\d\d[Tt]` + fullTime)
)

const fullTime = `\d\d:\d\d:\d\d(?:\.\d+)?(?:[Zz]|[+-]\d\d:\d\d)`

// The grammar of RFC 3986, section 3.
const (
	uriUserInfo  = `(?:[` + plainCharacters + `:]|` + percentEscape + `)*`
	uriHostName  = `(?:[` + plainCharacters + `]|` + percentEscape + `)*`
	uriFutureIP  = `\[[Vv][0-9A-Fa-f]+\.[` + plainCharacters + `:]+\]`
	uriIPv6      = `\[([0-9A-Fa-f:.]+)\]` // isIPv6 checks what this captures
	uriAuthority = `(?:` + uriUserInfo + `@)?(?:` + uriHostName + `|` + uriFutureIP + `|` + uriIPv6 + `)` + optionalPort
	uriCharacter = `(?:[` + plainCharacters + `:@]|` + percentEscape + `)`
	uriSegments  = `(?:/` + uriCharacter + `*)*`
	uriHierarchy = `(?://` + uriAuthority + uriSegments + `|/?(?:` + uriCharacter + `+` + uriSegments + `)?)`
	uriQuery     = `(?:` + uriCharacter + `|[/?])*` // a fragment has the same characters
)

var rfc3986URI = anchored(schemeSyntax + `:` + uriHierarchy + `(?:\?` + uriQuery + `)?(?:#` + uriQuery + `)?`)

func isRFC3986URI(text string) bool {
	match := rfc3986URI.FindStringSubmatch(text)
	return match != nil && (match[1] == "" || isIPv6(match[1]))
}

var (
	namedHost     = anchored(lenientHostCharacter + `*` + optionalPort)
	bracketedHost = anchored(`\[(.*)\]` + optionalPort)
	// pairedBraces matches a path whose braces are closed in the segment that opens them, and do not nest.
	pairedBraces = anchored(`(?:[^{}]|\{[^{}/]*\})*`)
	hexGroups    = anchored(`(?:[0-9A-Fa-f]{1,4}(?::[0-9A-Fa-f]{1,4})*)?`)
	ipv4Address  = anchored(`(?:` + decimalOctet + `\.){3}` + decimalOctet)
)

const decimalOctet = `(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])`

// parseURIFormat is parseLenientURI with the check of the host that the lenient URI formats share.
func parseURIFormat(text string) (lenientURI, bool) {
	uri, ok := parseLenientURI(text)
	if match := bracketedHost.FindStringSubmatch(uri.host); match != nil {
		return uri, ok && isIPv6(match[1])
	}
	return uri, ok && namedHost.MatchString(uri.host)
}

func isLenientURI(text string) bool {
	uri, ok := parseURIFormat(text)
	return ok && uri.scheme != ""
}

func isLenientReference(text string) bool {
	_, ok := parseURIFormat(text)
	return ok && !strings.Contains(text, `\`)
}

func isURITemplate(text string) bool {
	uri, ok := parseURIFormat(text)
	return ok && pairedBraces.MatchString(uri.path)
}

// isIPv6 reports whether text is an IPv6 address as RFC 3986 writes it, which has no zone.
func isIPv6(text string) bool {
	const groupsInAddress = 8
	if last := strings.LastIndexByte(text, ':') + 1; ipv4Address.MatchString(text[last:]) {
		text = text[:last] + "0:0" // an IPv4 address takes the place of the last two groups
	}
	before, after, shortened := strings.Cut(text, "::")
	if !hexGroups.MatchString(before) || !hexGroups.MatchString(after) {
		return false
	}
	groups := len(strings.FieldsFunc(text, func(r rune) bool { return r == ':' }))
	if shortened {
		return groups < groupsInAddress
	}
	return groups == groupsInAddress
}

// isPattern only parses, where the library's own check compiles: a response of
// repeats such as a{1000} would cost a thousand times its size.
func isPattern(text string) bool {
	text, ok := foldWideRanges(text)
	if !ok {
		return false
	}
	_, err := syntax.Parse(text, syntax.Perl)
	return err == nil
}
