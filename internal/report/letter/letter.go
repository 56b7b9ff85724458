// Package letter writes the submitter's version of a process as a letter in Markdown.
package letter

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
	"google.golang.org/protobuf/types/known/structpb"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/protocol"
)

var decisions = map[ev.Outcome]string{ev.Outcome_OUTCOME_ACCEPT: "Accepted", ev.Outcome_OUTCOME_REJECT: "Rejected", ev.Outcome_OUTCOME_UNRESOLVED: "No decision was reached"}

// Write returns the letter for a process that has an outcome. It gives every answer that it is shown,
// so shown must be the submitter's version.
func Write(document *protocol.Protocol, shown *v1.Process) string {
	var letter strings.Builder
	fmt.Fprintf(&letter, "# %s\n\n- Subject: %s\n- Review: %s\n- Outcome: **%s**\n", line(shown.Subject.Title), line(shown.Subject.Id), line(document.Title), decisions[shown.Outcome])
	if shown.Status == aggregate.Inconclusive {
		letter.WriteString("\nThe review did not finish.\n")
	}
	reports := 0
	for _, node := range shown.Nodes {
		for _, given := range aggregate.Seats(shown, node) {
			if given.GetAnswer() == nil {
				continue
			}
			planned := document.Node(node.Id)
			reports++
			fmt.Fprintf(&letter, "\n## Report %d: %s\n", reports, line(cmp.Or(planned.Title, planned.ID)))
			writeAnswer(&letter, &planned.Review.Rubric, given.Answer)
		}
	}
	return letter.String()
}

func writeAnswer(letter *strings.Builder, rubric *protocol.Rubric, answer *v1.Answer) {
	response := answer.Response.GetFields()
	written := map[string]bool{}
	for _, name := range append(rubric.Fields(), slices.Sorted(maps.Keys(response))...) {
		if response[name] == nil || written[name] {
			continue
		}
		written[name] = true
		value := textOf(response[name])
		if fmt.Fprintf(letter, "\n**%s:**", line(rubric.Question(name))); strings.ContainsAny(value, "\r\n") {
			fmt.Fprintf(letter, "\n\n%s", quoted(value))
		} else {
			fmt.Fprintf(letter, " %s\n", line(value))
		}
	}
	if answer.RationaleMd != "" {
		fmt.Fprintf(letter, "\n%s", quoted(answer.RationaleMd))
	}
}

// textOf returns a value in words: a list as its items, and an object as its names and values.
func textOf(value *structpb.Value) string {
	var parts []string
	switch kind := value.Kind.(type) {
	case *structpb.Value_StringValue:
		return kind.StringValue
	case *structpb.Value_NumberValue:
		return strconv.FormatFloat(kind.NumberValue, 'f', -1, 64)
	case *structpb.Value_BoolValue:
		return map[bool]string{true: "yes", false: "no"}[kind.BoolValue]
	case *structpb.Value_ListValue:
		for _, item := range kind.ListValue.Values {
			parts = append(parts, "- "+textOf(item)+"\n")
		}
		return strings.Join(parts, "")
	case *structpb.Value_StructValue:
		for _, name := range slices.Sorted(maps.Keys(kind.StructValue.Fields)) {
			parts = append(parts, name+": "+textOf(kind.StructValue.Fields[name]))
		}
	}
	return strings.Join(parts, "; ")
}

var (
	marks  = regexp.MustCompile("[\\\\`*_\\[\\]<>#&|~]")
	tag    = regexp.MustCompile(`<([A-Za-z/!?])`)
	breaks = strings.NewReplacer("\r\n", "\n> ", "\r", "\n> ", "\n", "\n> ")
)

// line returns plain text as one line of Markdown.
func line(text string) string {
	return marks.ReplaceAllString(strings.Join(strings.Fields(text), " "), `\$0`)
}

// quoted returns Markdown as a quotation, so that it cannot pass for a part of the letter. HTML and
// images, which a viewer might run or fetch, become text.
func quoted(source string) string {
	source = tag.ReplaceAllString(strings.TrimRight(source, "\r\n"), "&lt;$1")
	return "> " + breaks.Replace(strings.ReplaceAll(source, "![", "!&#91;")) + "\n"
}

// maxNameBytes leaves room for a number and the extension in every file system's limit.
const maxNameBytes = 100

var (
	unsafeInName = regexp.MustCompile(`[^\pL\pN._-]+`)
	deviceName   = regexp.MustCompile(`(?i)^(con|prn|aux|nul|com\d|lpt\d)(\.|$)`)
)

// FileNames returns a name for each process's letter, from its subject's id. They differ even where case is ignored.
func FileNames(processes []*v1.Process) []string {
	names, taken := make([]string, len(processes)), map[string]int{}
	for i, process := range processes {
		stem := unsafeInName.ReplaceAllString(norm.NFC.String(process.Subject.Id), "-")
		stem = strings.Trim(strings.ToValidUTF8(stem[:min(len(stem), maxNameBytes)], ""), ".-")
		if stem == "" || deviceName.MatchString(stem) {
			stem = strings.TrimSuffix("subject-"+stem, "-")
		}
		key := cases.Fold().String(stem)
		if taken[key]++; taken[key] > 1 {
			stem += fmt.Sprintf(" (%d)", taken[key]) // no stem has a space
		}
		names[i] = stem + ".md"
	}
	return names
}
