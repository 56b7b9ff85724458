package cli

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	assizev1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/cli/remote"
	"github.com/assize/assize/internal/protocol"
	"github.com/assize/assize/internal/quote"
	"github.com/assize/assize/internal/report/letter"
)

type feedbackCmd struct {
	Output nonEmpty      `short:"o" required:"" placeholder:"DIR" help:"A new or empty folder for the letters."`
	Field  []string      `sep:"none" placeholder:"NAME" help:"One more response field to give. Repeat it for several."`
	Filter processFilter `embed:""`
}

func (*feedbackCmd) Help() string {
	return "A letter is the submitter's version of a subject's current process, in Markdown: the outcome, and each report's rationale and the fields that reducers read. " +
		"It names no reviewer, unless one signed their own text. Audits get letters only if --protocol names theirs.\n\n" +
		"Example:\n\n    engine feedback --protocol scored --field to_authors --output letters"
}

func (c *feedbackCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	dir := string(c.Output)
	if entries, err := os.ReadDir(dir); len(entries) > 0 {
		return usageErrorf("%s is not empty; name a new folder, so that no old letter is taken for a new one", dir)
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	filter, err := c.Filter.resolve(ctx, a, api)
	if err != nil {
		return err
	}
	filter.CurrentOnly = true
	all, err := allProcesses(ctx, api, filter)
	if err != nil {
		return err
	}
	all = slices.DeleteFunc(all, func(p *assizev1.Process) bool {
		return p.GetSubject().GetAuditedProcessId() != "" && filter.ProtocolId == ""
	})
	decided := slices.DeleteFunc(slices.Clone(all), func(p *assizev1.Process) bool { return !aggregate.HasOutcome(p) })
	if slices.Reverse(decided); len(decided) < len(all) {
		defer a.notes.Linef("Left out: %s, running or cancelled.", quote.Count(len(all)-len(decided), "process"))
	}
	documents, err := c.protocolsOf(ctx, api, decided)
	if err == nil && len(decided) > 0 {
		err = os.MkdirAll(dir, 0o700)
	}
	if err != nil {
		return err
	}
	names := letter.FileNames(decided)
	err = a.inParallel(ctx, "Writing", len(decided), func(ctx context.Context, i int) error {
		res, err := api.Processes.ReplayProcess(ctx, &assizev1.ReplayProcessRequest{ProcessId: decided[i].GetId(), ForSubmitter: true, Fields: c.Field})
		if err != nil {
			return err
		}
		return os.WriteFile(filepath.Join(dir, names[i]), []byte(letter.Write(documents[decided[i].GetProtocolId()], res.GetProcess())), 0o600)
	})
	for i, process := range decided {
		if path := filepath.Join(dir, names[i]); err != nil {
			_ = os.Remove(path) // some were never written
		} else if a.flags.JSON {
			a.out.JSON(writtenLetter{path, process.GetSubject().GetId(), process.GetId(), process.GetSubject().GetSubmitterUserId()})
		}
	}
	if err == nil {
		a.notes.Linef("Wrote %s in %s.", quote.Count(len(decided), "letter"), dir)
	}
	return err
}

type writtenLetter struct {
	File        string `json:"file"`
	SubjectID   string `json:"subject_id"`
	ProcessID   string `json:"process_id"`
	SubmitterID string `json:"submitter_user_id,omitempty"`
}

// protocolsOf returns the processes' protocols, by id. It refuses a --field that none of them has.
func (c *feedbackCmd) protocolsOf(ctx context.Context, api *remote.Client, processes []*assizev1.Process) (map[string]*protocol.Protocol, error) {
	documents := map[string]*protocol.Protocol{}
	var fields []string
	for _, process := range processes {
		id := process.GetProtocolId()
		if documents[id] != nil {
			continue
		}
		res, err := api.Protocols.GetProtocol(ctx, &assizev1.GetProtocolRequest{ProtocolId: id})
		if err != nil {
			return nil, err
		}
		if documents[id], err = protocol.Load([]byte(res.GetDocumentJson())); err != nil {
			return nil, err
		}
		for _, node := range documents[id].Nodes {
			if node.Review != nil {
				fields = append(fields, node.Review.Rubric.Fields()...)
			}
		}
	}
	slices.Sort(fields)
	for _, field := range c.Field {
		if len(processes) > 0 && !slices.Contains(fields, field) {
			return nil, usageErrorf("no rubric has the field %q; they have %q", field, slices.Compact(fields))
		}
	}
	return documents, nil
}
