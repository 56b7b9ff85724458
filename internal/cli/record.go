package cli

import (
	"context"

	assizev1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/cli/remote"
)

type exportCmd struct {
	Process       nonEmpty `arg:"" optional:"" name:"id" help:"A process's id, or a run's."`
	WithMaterials bool     `xor:"log" help:"Include the files that the engine holds."`
	Log           bool     `xor:"log" help:"Write the whole log instead, for engine audit on another machine."`
}

func (*exportCmd) Help() string {
	return `Examples:

    engine export rpr_... > record.json
    engine verify record.json --key engine.pub

    engine export --log > log.jsonl
    engine audit log.jsonl --key engine.pub`
}

func (c *exportCmd) Validate() error {
	if c.Log == (c.Process != "") {
		return usageErrorf("give either an id or --log")
	}
	return nil
}

func (c *exportCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	if c.Log {
		return exportLog(ctx, a, api)
	}
	stream, err := api.Audit.ExportRecord(ctx, &assizev1.ExportRecordRequest{ProcessId: string(c.Process), WithMaterials: c.WithMaterials})
	if err != nil {
		return err
	}
	return copyChunks(stream, rawOutput{a.out})
}

func exportLog(ctx context.Context, a *app, api *remote.Client) error {
	stream, err := api.Audit.ExportLog(ctx, new(assizev1.ExportLogRequest))
	if err != nil {
		return err
	}
	bar := a.notes.Progress("Exporting", 100)
	defer bar.Clear()
	return drain(stream, func(piece *assizev1.ExportLogResponse) error {
		bar.Set(100 * piece.GetCommitsSent() / max(piece.GetCommits(), 1))
		_, err := rawOutput{a.out}.Write(piece.GetChunk())
		return err
	})
}

type attestCmd struct {
	Process nonEmpty `arg:"" help:"The id of a subject's current process, which has an outcome."`
}

func (*attestCmd) Help() string {
	return "It prints an in-toto statement in a DSSE envelope. It names no reviewer, so it can be published. engine key --pem prints the key that verifies it."
}

func (c *attestCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	res, err := api.Audit.AttestProcess(ctx, &assizev1.AttestProcessRequest{ProcessId: string(c.Process)})
	if err == nil {
		a.out.Raw(res.GetEnvelope() + "\n")
	}
	return err
}
