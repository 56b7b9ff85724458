package explain

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/assize/assize/internal/protocol"
	"github.com/assize/assize/internal/quote"
)

// Mermaid draws a protocol and its explanation as a flowchart. Nodes go by
// number, because an id such as "end" is a keyword there.
func Mermaid(p *protocol.Protocol, e *Explanation) string {
	var chart strings.Builder
	linef := func(format string, args ...any) { fmt.Fprintf(&chart, "  "+format+"\n", args...) }
	chart.WriteString("flowchart TD\n")
	for _, n := range p.Order {
		lines := []string{n.ID, n.Title}
		if n.Review != nil {
			lines = append(lines, quote.Count(n.Review.Count, "seat"))
		} else {
			lines = append(lines, strings.TrimSpace(n.Reduce.Op+" "+n.Reduce.Aggregate))
		}
		if slices.Contains(e.Unreachable, n.ID) {
			lines = append(lines, "unreachable")
		}
		if n.Review != nil {
			linef(`n%d["%s"]`, n.Index, label(lines...))
			for _, id := range n.Review.PriorNodes {
				linef("n%d -. read by .-> n%d", p.Node(id).Index, n.Index)
			}
		} else {
			linef(`n%d{{"%s"}}`, n.Index, label(lines...))
			for _, id := range n.Reduce.Inputs {
				linef("n%d --> n%d", p.Node(id).Index, n.Index)
			}
		}
		if n.When != nil {
			linef("n%d == if %s ==> n%d", p.Node(n.When.Node).Index, n.When.Outcome, n.Index)
		}
	}
	for _, ending := range e.Endings {
		if ending.PathCount > 0 {
			linef(`n%d --> %s(["%[2]s"])`, p.Node(p.Output).Index, ending.Outcome)
		}
	}
	if !e.Exact {
		linef(`caveat["Not exact: some of this may be impossible"]`)
	}
	return chart.String()
}

// label writes all but letters, digits and spaces as entity codes, so that no
// text can end the label or be read as markup.
func label(lines ...string) string {
	var text strings.Builder
	for _, line := range lines {
		if line != "" && text.Len() > 0 {
			text.WriteString("<br/>")
		}
		for _, r := range line {
			if r == ' ' || unicode.IsLetter(r) || unicode.IsDigit(r) {
				text.WriteRune(r)
			} else {
				fmt.Fprintf(&text, "#%d;", r)
			}
		}
	}
	return text.String()
}
