package protocol

import (
	"regexp/syntax"
	"strings"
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

// libraryFormat adapts a check to the library, for which a format allows every value that is not a string.
func libraryFormat(check func(text string) bool) func(value any) bool {
	return func(value any) bool {
		text, isString := value.(string)
		return !isString || check(text)
	}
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

// parseURIFormat is parseLenientURI with the check of the host that all the URI formats share.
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
	_, err := syntax.Parse(text, syntax.Perl)
	return err == nil
}
