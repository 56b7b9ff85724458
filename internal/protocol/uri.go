package protocol

import (
	"regexp"
	"strings"
)

// The checks in this file decide whether a command is accepted, and audits run
// them again on old commits. They do not use net/url, because what it accepts
// changes with the Go release and with GODEBUG. Never make one of them stricter.

const (
	schemeSyntax  = `[A-Za-z][A-Za-z0-9+.-]*`
	percentEscape = `%[0-9A-Fa-f]{2}`
	// plainCharacters are RFC 3986's unreserved characters and sub-delimiters, for use in a class.
	plainCharacters = `A-Za-z0-9._~!$&'()*+,;=\-`
	// lenientHostCharacter leaves out the colon and the opening bracket, which have rules of their own.
	lenientHostCharacter = `(?:[` + plainCharacters + `\]<>"[:^ascii:]]|%25|%[89A-Fa-f][0-9A-Fa-f])`
	optionalPort         = `(?::[0-9]*)?`
)

// anchored compiles a pattern that must match the whole of a text.
func anchored(pattern string) *regexp.Regexp { return regexp.MustCompile(`^(?s:` + pattern + `)$`) }

var (
	schemePrefix    = regexp.MustCompile(`^` + schemeSyntax + `:`)
	wellEscaped     = anchored(`(?:[^%]|` + percentEscape + `)*`)
	lenientUserInfo = anchored(`(?:[` + plainCharacters + `:@]|` + percentEscape + `)*`)
	// Go releases differ on extra colons and on brackets in a host, so
	// anyReleaseHost allows both wherever one of them does.
	anyReleaseHost = anchored(`(?:` + lenientHostCharacter + `(?:` + lenientHostCharacter + `|\[)*)?` +
		`(?::(?:(?:` + lenientHostCharacter + `|[:\[])*:)?[0-9]*)?` +
		`|.*\[(?:` + lenientHostCharacter + `|:|` + percentEscape + `)*\]` + optionalPort)
)

// URIScheme returns the scheme of a URI in lower case, or "" if it has none.
func URIScheme(text string) string {
	return strings.ToLower(strings.TrimSuffix(schemePrefix.FindString(text), ":"))
}

// IsAbsoluteURI reports whether text is a scheme, a colon and something that can
// follow them. It is lenient: a path or a query may have spaces, for example.
func IsAbsoluteURI(text string) bool {
	uri, ok := parseLenientURI(text)
	return ok && uri.scheme != "" && len(text) > len(uri.scheme)+1 && anyReleaseHost.MatchString(uri.host)
}

// lenientURI is the parts of a URI or a relative reference that callers check further.
type lenientURI struct {
	scheme string
	host   string // with its port
	path   string // empty if a scheme is not followed by a slash, as in mailto:a@example.org
}

// parseLenientURI splits a URI or a relative reference, and checks everything but its host.
func parseLenientURI(text string) (uri lenientURI, ok bool) {
	text, fragment, _ := strings.Cut(text, "#")
	if strings.ContainsFunc(text, isASCIIControl) || !wellEscaped.MatchString(fragment) {
		return uri, false
	}
	text, _, _ = strings.Cut(text, "?")
	if uri.scheme = URIScheme(text); uri.scheme != "" {
		if text = text[len(uri.scheme)+1:]; !strings.HasPrefix(text, "/") {
			return uri, true
		}
	}
	if firstSegment, _, _ := strings.Cut(text, "/"); strings.Contains(firstSegment, ":") {
		return uri, false // it starts with something that is not a valid scheme
	}
	uri.path = text
	userInfo := ""
	if rest, hasAuthority := strings.CutPrefix(text, "//"); hasAuthority {
		authority, _, _ := strings.Cut(rest, "/")
		hostStart := strings.LastIndexByte(authority, '@') + 1
		userInfo, uri.host, uri.path = authority[:hostStart], authority[hostStart:], rest[len(authority):]
	}
	return uri, lenientUserInfo.MatchString(userInfo) && wellEscaped.MatchString(uri.path)
}

func isASCIIControl(r rune) bool { return r < ' ' || r == 0x7f }
