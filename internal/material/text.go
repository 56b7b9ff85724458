package material

import (
	"slices"
	"strings"
)

// textFormats are the subtypes and suffixes, outside text/, that are text.
var textFormats = []string{"json", "jsonl", "ndjson", "xml", "yaml", "toml", "javascript", "sql", "sh", "tex", "latex"}

// IsText reports whether a model can read a media type, given without parameters, as text.
func IsText(mediaType string) bool {
	format := strings.TrimPrefix(mediaType[strings.LastIndexAny(mediaType, "/+")+1:], "x-")
	return strings.HasPrefix(mediaType, "text/") || slices.Contains(textFormats, format)
}
