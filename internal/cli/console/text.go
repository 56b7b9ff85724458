package console

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/rivo/uniseg"
)

// isControl reports whether r could move the cursor, start an escape sequence or reorder a line.
func isControl(r rune) bool {
	return r != '\n' && r != '\t' && unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

func clean(text string) string {
	return strings.Map(func(r rune) rune {
		if isControl(r) {
			return -1
		}
		return r
	}, text)
}

var breaks = strings.NewReplacer("\n", " ", "\t", " ")

func oneLine(text string) string { return breaks.Replace(clean(text)) }

// escapeControls escapes the control characters that JSON allows unescaped in a string.
// The decoded data is unchanged.
func escapeControls(jsonText string) string {
	var out strings.Builder
	for _, r := range jsonText {
		if isControl(r) {
			fmt.Fprintf(&out, `\u%04x`, r)
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// Shorten cuts text to at most width columns, marking the cut.
func Shorten(text string, width int) string {
	text = oneLine(text)
	if uniseg.StringWidth(text) <= width {
		return text
	}
	end, used := 0, 0
	for clusters := uniseg.NewGraphemes(text); clusters.Next() && used+clusters.Width() < width; {
		used += clusters.Width()
		_, end = clusters.Positions()
	}
	return text[:end] + "…"
}

// excerptReach is how many characters an excerpt shows on each side of its caret.
const excerptReach = 70

// Excerpt prints a line of source with a caret under a column, which counts characters from 1.
func (c *Console) Excerpt(number int, line string, column int) {
	runes := []rune(line)
	at := min(max(column-1, 0), len(runes))
	before := oneLine(string(runes[max(at-excerptReach, 0):at]))
	after := oneLine(string(runes[at:min(at+excerptReach, len(runes))]))
	if at > excerptReach {
		before = "…" + before
	}
	if at+excerptReach < len(runes) {
		after += "…"
	}
	gutter := fmt.Sprintf("%5d", number)
	c.Linef("%s | %s%s", gutter, before, after)
	c.Linef("%*s | %*s^", len(gutter), "", uniseg.StringWidth(before), "")
}
