package protocol

import (
	"slices"
	"strings"
)

const (
	mediaSpace     = `[\t-\r \x{85}\x{A0}\x{1680}\x{2000}-\x{200A}\x{2028}\x{2029}\x{202F}\x{205F}\x{3000}]*`
	mediaToken     = "[a-z0-9!#$%&'*+.^_`{|}~-]+"
	mediaQuoted    = `"(?:[^"\\\r\n]|\\[^\r\n])*"`
	mediaParameter = mediaToken + mediaSpace + `=` + mediaSpace + `(?:` + mediaToken + `|` + mediaQuoted + `)`
)

var mediaType = anchored(mediaSpace + mediaToken + `/` + mediaToken + mediaSpace +
	`(?:;` + mediaSpace + mediaParameter + mediaSpace + `)*(?:;` + mediaSpace + `)?`)

// IsMediaType reports whether text is a type, a slash and a subtype, with any
// parameters, such as "text/plain; charset=utf-8". Audits run it again on old
// commits, so it does not use package mime and must never become stricter.
func IsMediaType(text string) bool { return mediaType.MatchString(strings.ToLower(text)) }

// BareMediaType returns a media type in lower case, without its parameters.
func BareMediaType(text string) string {
	bare, _, _ := strings.Cut(text, ";")
	return strings.ToLower(strings.TrimSpace(bare))
}

// textFormats are the subtypes and suffixes, outside text/, that are text. Audits decide old starts
// again by this list, so it must never become shorter.
var textFormats = []string{"json", "jsonl", "ndjson", "xml", "yaml", "toml", "javascript", "sql", "sh", "tex", "latex"}

// IsText reports whether a model can read a bare media type as text.
func IsText(mediaType string) bool {
	format := strings.TrimPrefix(mediaType[strings.LastIndexAny(mediaType, "/+")+1:], "x-")
	return strings.HasPrefix(mediaType, "text/") || slices.Contains(textFormats, format)
}
