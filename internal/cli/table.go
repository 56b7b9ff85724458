package cli

import (
	"context"
	"io"
	"path/filepath"
	"strings"

	assizev1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/cli/remote"
)

// sheetFlags holds the flags that say where a table goes, and in what format.
type sheetFlags struct {
	Output nonEmpty `short:"o" placeholder:"FILE" help:"A new .csv, .xlsx or .jsonl file to write. Default: standard output."`
	Format *string  `enum:"csv,xlsx,jsonl" placeholder:"FORMAT" help:"csv, xlsx or jsonl. Default: as --output ends, else csv, or jsonl with --json."`
}

func (f *sheetFlags) toFile() bool { return f.Output != "" && f.Output != "-" }

func (f *sheetFlags) format(a *app) (string, error) {
	extension := strings.ToLower(filepath.Ext(string(f.Output)))
	switch {
	case f.Format != nil && *f.Format == "xlsx" && !f.toFile() && a.out.IsTerminal():
		return "", usageErrorf("a workbook cannot be shown in a terminal; name a file with --output")
	case f.Format != nil:
		return *f.Format, nil
	case extension == ".csv", extension == ".xlsx", extension == ".jsonl":
		return extension[1:], nil
	case f.toFile():
		return "", usageErrorf("end --output with .csv or .xlsx, which spreadsheets open, or .jsonl; or pass --format")
	case a.flags.JSON:
		return "jsonl", nil
	}
	return "csv", nil
}

// save calls write with the file or the standard output that the flags name, and with the format.
func (f *sheetFlags) save(a *app, write func(to io.Writer, format string) error) error {
	format, err := f.format(a)
	if err != nil {
		return err
	}
	if !f.toFile() {
		return write(rawOutput{a.out}, format)
	}
	if err := saveNew(string(f.Output), func(to io.Writer) error { return write(to, format) }); err != nil {
		return err
	}
	a.notes.Linef("Saved %s.", f.Output)
	return nil
}

// tableFlags holds the flags of a command that writes a table of processes.
type tableFlags struct {
	Sheet  sheetFlags    `embed:""`
	Filter processFilter `embed:""`
}

func (f *tableFlags) write(ctx context.Context, a *app, api *remote.Client, name string) error {
	return f.Sheet.save(a, func(to io.Writer, format string) error {
		filter, err := f.Filter.resolve(ctx, a, api)
		if err != nil {
			return err
		}
		stream, err := api.Reports.ExportTable(ctx, &assizev1.ExportTableRequest{Table: name, Format: format, Filter: filter})
		if err != nil {
			return err
		}
		return drain(stream, func(message *assizev1.ExportTableResponse) error {
			a.noteLeftOut(message.GetLeftOut())
			_, err := to.Write(message.GetChunk())
			return err
		})
	})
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
