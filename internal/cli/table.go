package cli

import (
	"context"
	"io"
	"path/filepath"
	"strings"

	assizev1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/cli/remote"
)

// tableFlags holds the flags of a command that writes a table.
type tableFlags struct {
	Output nonEmpty      `short:"o" placeholder:"FILE" help:"A new .csv or .jsonl file to write. Default: standard output."`
	Format *string       `enum:"csv,jsonl" placeholder:"FORMAT" help:"csv or jsonl. Default: as --output ends, else csv, or jsonl with --json."`
	Filter processFilter `embed:""`
}

func (f *tableFlags) toFile() bool { return f.Output != "" && f.Output != "-" }

func (f *tableFlags) format(asJSON bool) (string, error) {
	extension := strings.ToLower(filepath.Ext(string(f.Output)))
	switch {
	case f.Format != nil:
		return *f.Format, nil
	case extension == ".csv", extension == ".jsonl":
		return extension[1:], nil
	case f.toFile():
		return "", usageErrorf("end --output with .csv, which spreadsheets open, or .jsonl; or pass --format")
	case asJSON:
		return "jsonl", nil
	}
	return "csv", nil
}

func (f *tableFlags) write(ctx context.Context, a *app, api *remote.Client, name string) error {
	format, err := f.format(a.flags.JSON)
	if err != nil {
		return err
	}
	filter, err := f.Filter.resolve(ctx, a, api)
	if err != nil {
		return err
	}
	download := func(to io.Writer) error {
		stream, err := api.Reports.ExportTable(ctx, &assizev1.ExportTableRequest{Table: name, Format: format, Filter: filter})
		if err != nil {
			return err
		}
		return drain(stream, func(message *assizev1.ExportTableResponse) error {
			a.noteLeftOut(message.GetLeftOut())
			_, err := to.Write(message.GetChunk())
			return err
		})
	}
	if !f.toFile() {
		return download(rawOutput{a.out})
	}
	if err := saveNew(string(f.Output), download); err != nil {
		return err
	}
	a.notes.Linef("Saved %s.", f.Output)
	return nil
}

type resultsCmd struct {
	Flags tableFlags `embed:""`
}

func (*resultsCmd) Help() string {
	return "A subject's row is its current process: the newest that is not cancelled.\n\n" +
		"Example:\n\n    engine results --protocol scored --output results.csv"
}

func (c *resultsCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	return c.Flags.write(ctx, a, api, "results")
}

type tableCmd struct {
	Table string     `arg:"" enum:"processes,assignments" help:"processes or assignments."`
	Flags tableFlags `embed:""`
}

func (c *tableCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	return c.Flags.write(ctx, a, api, c.Table)
}
