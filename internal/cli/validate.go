package cli

import (
	"github.com/assize/assize/internal/protocol"
	"github.com/assize/assize/internal/protocol/jsondoc"
)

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
		result.ContentHash = parsed.Hash
	}
	return in, result
}

func (v validation) summary() string {
	severities := map[string]int{}
	for _, p := range v.Problems {
		severities[p.Severity]++
	}
	warnings := only(severities[jsondoc.SeverityWarning] > 0, count(severities[jsondoc.SeverityWarning], "warning"))
	if v.Valid {
		return joined(", ", "valid", warnings, v.ContentHash)
	}
	return joined(", ", "invalid", count(severities[jsondoc.SeverityError], "error"), warnings)
}
