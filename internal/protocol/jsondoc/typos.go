package jsondoc

import (
	"bytes"
	"regexp"
)

const wrongCommentMessage = "a comment starts with #; change this one, or remove it"

// typos are common mistakes of typing and pasting, for which the parser's own
// error is misleading. Each pattern's group is the character at fault.
var typos = []struct {
	pattern *regexp.Regexp
	// linesBack is how far before the parser's error the typo can be.
	linesBack int
	message   string
}{
	{regexp.MustCompile("^\\s*(```)"), 2, "this is a Markdown code fence; remove it, and the one that closes it"},
	{regexp.MustCompile(`(?:^|[,{\[]\s)\s*(//|/\*)`), 2, wrongCommentMessage},
	{regexp.MustCompile(`^ *(\t)`), 0, "this line is indented with a tab; use spaces"},
	{regexp.MustCompile(`(?:^ *|[:-])(\x{00A0})`), 2, "this is a no-break space, as text copied from a web page has; type an ordinary space"},
}

// findTypo returns the typo that explains a syntax error, or nil.
func findTypo(text []byte, failure Problem) []Problem {
	offset, number := 0, 0
	for line := range bytes.Lines(text) {
		if number++; number > failure.Line {
			break
		}
		for _, typo := range typos {
			if number < failure.Line-typo.linesBack {
				continue
			}
			// Tabs may indent JSON, so one is blamed only if the parser stopped at it.
			if match := typo.pattern.FindSubmatchIndex(line); match != nil && (typo.linesBack > 0 || match[2] == failure.Column-1) {
				return problemAt(text, offset+match[2], "syntax", typo.message)
			}
		}
		offset += len(line)
	}
	return nil
}
