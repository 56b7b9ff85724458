package jsondoc

import (
	"bytes"
	"regexp"
)

const commentSlip = "a comment starts with #; change this one, or remove it"

// slips are what copying and typing leave in a file, and a parser reports only
// by a later symptom. Each pattern's group is the character at fault.
var slips = []struct {
	pattern *regexp.Regexp
	// linesBack is how far before the parser's error the slip can be.
	linesBack int
	message   string
}{
	{regexp.MustCompile("^\\s*(```)"), 2, "this is a Markdown code fence; remove it, and the one that closes it"},
	{regexp.MustCompile(`(?:^|[,{\[]\s)\s*(//|/\*)`), 2, commentSlip},
	{regexp.MustCompile(`^ *(\t)`), 0, "this line is indented with a tab; use spaces"},
	{regexp.MustCompile(`(?:^ *|[:-])(\x{00A0})`), 2, "this is a no-break space, as text copied from a web page has; type an ordinary space"},
}

// findSlip returns the slip that explains a syntax error, or nil.
func findSlip(text []byte, failure Problem) []Problem {
	offset, number := 0, 0
	for line := range bytes.Lines(text) {
		if number++; number > failure.Line {
			break
		}
		for _, slip := range slips {
			if number < failure.Line-slip.linesBack {
				continue
			}
			// Tabs may indent JSON, so one is blamed only if the parser stopped at it.
			if match := slip.pattern.FindSubmatchIndex(line); match != nil && (slip.linesBack > 0 || match[2] == failure.Column-1) {
				return problemAt(text, offset+match[2], "syntax", slip.message)
			}
		}
		offset += len(line)
	}
	return nil
}
