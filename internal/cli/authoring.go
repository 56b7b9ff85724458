package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/assize/assize/internal/cli/console"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/protocol"
	"github.com/assize/assize/internal/protocol/jsondoc"
	"github.com/assize/assize/internal/protocol/template"
	"github.com/assize/assize/internal/query"
	"github.com/assize/assize/internal/quote"
	"github.com/assize/assize/internal/web/form"
	"github.com/assize/assize/schemas"
)

type newCmd struct {
	Template *nonEmpty `arg:"" optional:"" help:"The template to expand. Without it, they are listed."`

	Title             nonEmpty `placeholder:"TEXT" help:"The protocol's title."`
	Instructions      nonEmpty `placeholder:"TEXT" help:"What reviewers are asked, in Markdown."`
	Seats             []int    `placeholder:"N" help:"The seats of each tier or node, such as 3,1."`
	Accept            []int    `placeholder:"K" help:"The passes that accept, for each panel from the first. Default: a majority. For scored_panel, the least mean that accepts."`
	Reject            []int    `placeholder:"K" help:"The fails that reject. Default: enough to rule out accept, and on a tier no fewer than --accept. For scored_panel, a mean below this rejects."`
	Eligibility       []string `sep:"none" placeholder:"WHO" help:"any (the default), campaign, org:ID-OR-NAME or users:USER,USER. Once for all nodes, or repeated for each. A user who is not given by id is looked up on the server."`
	DeadlineHours     *int     `placeholder:"N" help:"How long each node may take. Default 72."`
	HoldMinutes       *int     `placeholder:"N" help:"How long a claim keeps its seat. Default 120, or half of a shorter deadline."`
	Blind             bool     `help:"Hide the submitter, their organization and their attempt notes."`
	Decisive          bool     `help:"The last tier or node must answer pass or fail, not uncertain."`
	OptionalRationale bool     `help:"Let reviewers answer without giving reasons."`
	Model             nonEmpty `placeholder:"MODEL" help:"The model of hosted_judge. Default: claude-opus-5."`
}

func (*newCmd) Help() string {
	return `Example:

	engine new sequential_escalation --seats 3,1 --eligibility campaign --eligibility org:Experts > screening.yaml`
}

func (c *newCmd) Run(ctx context.Context, a *app) error {
	if c.Template == nil {
		listed := query.Templates()
		return a.show(listed, nil, func() {
			table := console.NewTable("TEMPLATE", "DESCRIPTION")
			for _, t := range listed.GetTemplates() {
				table.Add(t.GetName(), t.GetDescription())
			}
			a.out.Table(table)
			a.hint("Start from one", "new", "TEMPLATE")
		})
	}
	if err := c.findNamedUsers(ctx, a); err != nil {
		return err
	}
	source, err := template.Expand(string(*c.Template), template.Options{
		Title: string(c.Title), Instructions: string(c.Instructions), Seats: c.Seats, Accept: c.Accept, Reject: c.Reject,
		Eligibility: c.Eligibility, DeadlineHours: c.DeadlineHours, HoldMinutes: c.HoldMinutes, Blind: c.Blind, Decisive: c.Decisive,
		OptionalRationale: c.OptionalRationale, Model: string(c.Model),
	}, events.OrganizationID.OrNamed)
	badOption, _ := errors.AsType[*template.OptionError](err)
	switch {
	case err == nil && a.flags.JSON:
		a.out.JSON(map[string]string{"source": source})
	case err == nil:
		a.out.Raw(source)
	case badOption.Option == "name":
		return usageErrorf("%s", badOption.Message)
	default:
		return usageErrorf("--%s: %s", strings.ReplaceAll(badOption.Option, "_", "-"), badOption.Message)
	}
	return nil
}

// findNamedUsers replaces each name and email address in --eligibility users:... with its user's id.
func (c *newCmd) findNamedUsers(ctx context.Context, a *app) error {
	connect := sync.OnceValues(a.connect)
	for i, value := range c.Eligibility {
		list, ok := strings.CutPrefix(strings.TrimSpace(value), "users:")
		if !ok {
			continue
		}
		var ids []string
		for given := range strings.SplitSeq(list, ",") {
			given = strings.TrimSpace(given)
			id, err := findUserIfNamed(ctx, connect, given)
			if err != nil {
				a.notes.Linef("--eligibility: could not look up %.80q. A name or an address needs a running engine that knows it; a user's id needs none.", given)
				return err
			}
			ids = append(ids, id)
		}
		c.Eligibility[i] = "users:" + strings.Join(ids, ",")
	}
	return nil
}

type schemaCmd struct{}

func (schemaCmd) Run(a *app) error {
	a.out.Raw(schemas.ReviewProtocol)
	return nil
}

type validateCmd struct {
	Files []string `arg:"" name:"file" help:"Protocols in YAML or JSON, or - for standard input."`
}

func (*validateCmd) Help() string {
	return "It reports every problem at once. Warnings alone leave a protocol valid. With --json it prints one line for each file, in the order given."
}

type validation struct {
	Valid       bool              `json:"valid"`
	ContentHash string            `json:"content_hash"`
	Problems    []jsondoc.Problem `json:"problems"`
}

func (c *validateCmd) Run(a *app) error {
	var failed error
	for _, path := range c.Files {
		in, result := a.validate(path)
		if !result.Valid {
			failed = errReported
		}
		if a.flags.JSON {
			a.out.JSON(result)
			continue
		}
		printProblems(a.out, in, result.Problems)
		a.out.Linef("%s: %s", in.name, result.summary())
	}
	return failed
}

func (a *app) validate(path string) (input, validation) {
	in, err := a.read(path, protocol.MaxDocumentBytes)
	if err != nil {
		return in, validation{Problems: []jsondoc.Problem{{Severity: jsondoc.SeverityError, Code: "unreadable", Message: err.Error()}}}
	}
	parsed, found := protocol.Validate(in.content)
	result := validation{Valid: parsed != nil, Problems: append([]jsondoc.Problem{}, found...)}
	if result.Valid {
		result.ContentHash, result.Problems = parsed.Hash, append(result.Problems, jsonBoxes(parsed, in.content)...)
	}
	return in, result
}

// jsonBoxes warns of each response field for which the review page can offer only a box for raw JSON.
func jsonBoxes(parsed *protocol.Protocol, source []byte) (warnings []jsondoc.Problem) {
	const listed = 10
	document, _ := jsondoc.Parse(source) // it was valid
	nodes := "/nodes"
	if document.Get("nodes") == nil { // a published record
		nodes = "/document/nodes"
	}
	for i, node := range parsed.Nodes {
		review := node.Review
		if review == nil || review.Hosted {
			continue
		}
		boxes := form.ShapeOf(string(review.Rubric.ResponseSchema)).Boxes()
		if len(boxes) > listed {
			boxes = append(boxes[:listed], fmt.Sprint(len(boxes)-listed, " more"))
		}
		if boxes != nil {
			warning := jsondoc.Problem{
				Severity: jsondoc.SeverityWarning, Code: "json_box", Path: fmt.Sprintf("%s/%d/rubric/response_schema", nodes, i),
				Message: "the review page can only offer a box for JSON for " + strings.Join(boxes, ", ") + "; give each one type or a list of choices",
			}
			warning.Line, warning.Column = document.Position(warning.Path)
			warnings = append(warnings, warning)
		}
	}
	return warnings
}

func (v validation) summary() string {
	severities := map[string]int{}
	for _, p := range v.Problems {
		severities[p.Severity]++
	}
	warnings := textIf(severities[jsondoc.SeverityWarning] > 0, quote.Count(severities[jsondoc.SeverityWarning], "warning"))
	if v.Valid {
		return joinNonEmpty(", ", "valid", warnings, v.ContentHash)
	}
	return joinNonEmpty(", ", "invalid", quote.Count(severities[jsondoc.SeverityError], "error"), warnings)
}
