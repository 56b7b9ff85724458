package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/assize/assize/internal/audit"
	"github.com/assize/assize/internal/audit/publiclog"
	"github.com/assize/assize/internal/cli/remote"
	"github.com/assize/assize/internal/quote"
)

type verifyCmd struct {
	File       string     `arg:"" help:"A record from engine export, or - for standard input."`
	Trust      trustFlags `embed:""`
	Checkpoint nonEmpty   `placeholder:"FILE" help:"A checkpoint that you kept, such as engine monitor's state. The record must be of the same history."`
	Receipts   []string   `name:"receipt" sep:"none" placeholder:"FILE" help:"A receipt whose answer must be in the record, unchanged."`
}

func (*verifyCmd) Help() string {
	return "It needs --key. It checks the signature, the hash chain, the protocol's hash and the proof of inclusion in the public log, and makes every decision again. " +
		"It needs no server, except for the public tiles between --checkpoint and the record's own checkpoint."
}

// verdict is what --json prints.
type verdict struct {
	Valid   bool   `json:"valid"`
	Error   string `json:"error,omitempty"`
	ID      string `json:"id,omitempty"`
	Status  string `json:"status,omitempty"`
	Outcome string `json:"outcome,omitempty"`
	Commits int    `json:"commits,omitempty"`
	// Proved is false for a record of version 1.
	Proved      bool     `json:"proved"`
	Origin      string   `json:"origin,omitempty"`
	WitnessedAt string   `json:"witnessed_at,omitempty"`
	Shown       []string `json:"shown,omitempty"`
	NotShown    []string `json:"not_shown,omitempty"`
	// History says what the record shows of the subject's other processes.
	History []string `json:"history,omitempty"`
}

// A verification is a verified record, and what it was checked against.
type verification struct {
	*audit.Verified
	key      string
	kept     *publiclog.Checkpoint
	receipts []namedReceipt
}

func (c *verifyCmd) Run(ctx context.Context, a *app) error {
	trust, err := c.Trust.read(a)
	if err != nil {
		return err
	}
	verified, err := c.verify(ctx, a, trust)
	switch {
	case err != nil && a.flags.JSON:
		a.out.JSON(verdict{Error: err.Error()})
		return errReported
	case err != nil:
		return fmt.Errorf("not verified: %w", err)
	}
	record, result := verified.Record, verified.verdict()
	if a.flags.JSON {
		a.out.JSON(result)
		return nil
	}
	a.out.Linef("Verified%s: %s%s is %s.", textIf(!result.Proved, ", but unproved"), textIf(verified.Run != nil, "the record is sound, and the run "), result.ID, joinNonEmpty(", ", result.Status, result.Outcome))
	a.out.Fields("Signed by", record.GetHead().GetPublicKey(), "Head", record.GetHead().GetHash(),
		"Decisions", quote.Count(verified.Commits, "commit")+", each made again with the same result",
		"Files", textIf(verified.Materials > 0, fmt.Sprintf("%d of %d included, each with its hash", verified.Files, verified.Materials)),
		"Receipts", textIf(len(c.Receipts) > 0, quote.Count(len(c.Receipts), "answer")+" found unchanged"))
	a.out.Section("History", strings.Join(result.History, "\n"))
	a.out.Section("Shown", strings.Join(result.Shown, "\n"))
	a.out.Section("Not shown", strings.Join(result.NotShown, "\n"))
	return nil
}

func (c *verifyCmd) verify(ctx context.Context, a *app, trust publiclog.Trust) (*verification, error) {
	source, done, err := a.openText(c.File)
	if err != nil {
		return nil, err
	}
	defer func() { _ = done() }()
	parsed, err := audit.ReadRecord(source)
	if err != nil {
		return nil, err
	}
	v := &verification{key: trust.Key}
	if v.Verified, err = audit.Verify(parsed, trust); err != nil {
		return nil, err
	}
	if v.receipts, err = a.readReceipts(c.Receipts); err != nil {
		return nil, err
	}
	for _, receipt := range v.receipts {
		if err := v.CheckReceipt(receipt.Receipt); err != nil {
			return nil, fmt.Errorf("%s: %w", receipt.path, err)
		}
	}
	if v.kept, err = a.readCheckpoint(c.Checkpoint, v.Keys); err != nil || v.kept == nil {
		return v, err
	}
	if v.Included == nil {
		return nil, audit.ErrUnproved
	}
	return v, a.checkSameHistory(ctx, v.kept, v.Included.Checkpoint)
}

// checkSameHistory compares two checkpoints. It looks for the server only if their sizes differ.
func (a *app) checkSameHistory(ctx context.Context, kept, recorded *publiclog.Checkpoint) error {
	connect := sync.OnceValues(a.publicLog)
	err := publiclog.CheckSameHistory(kept, recorded, func(tile tlog.Tile) ([]byte, error) {
		log, err := connect()
		if err != nil {
			return nil, err
		}
		return log.Tiles(ctx)(tile)
	})
	switch {
	case err == nil || errors.Is(err, publiclog.ErrFork):
		return err
	case errors.Is(err, publiclog.ErrWrongTiles) || errors.Is(err, remote.ErrNotServed):
		whose := "the record's checkpoint"
		if kept.N > recorded.N {
			whose = "your checkpoint"
		}
		return fmt.Errorf("the log that %s serves does not hold the %s of %s: it has dropped or changed commits, is far behind, or is another log", a.target.URL, quote.Count(max(kept.N, recorded.N), "entry"), whose)
	}
	return fmt.Errorf("your checkpoint is of %s and the record's of %d, and to compare them takes the log's public tiles: %w", quote.Count(kept.N, "entry"), recorded.N, err)
}

func (v *verification) verdict() verdict {
	result := verdict{Valid: true, ID: v.Record.GetProcessId() + v.Record.GetRunId(), Commits: v.Commits, Proved: v.Included != nil, History: v.History()}
	result.Status, result.Outcome = audit.Ending(v.Record)
	shown := func(format string, args ...any) { result.Shown = append(result.Shown, fmt.Sprintf(format, args...)) }
	notShown := func(format string, args ...any) {
		result.NotShown = append(result.NotShown, fmt.Sprintf(format, args...))
	}

	shown("The engine's key signed this history, and every step of it follows from the rules.")
	if in := v.Included; in == nil {
		notShown("That this is the only history: a record of version 1 has no proof that it is in the public log. Export it again.")
	} else {
		result.Origin, result.WitnessedAt = in.Origin, witnessedAt(in.Checkpoint)
		shown("Its latest commit is entry %d of the public log %s, in a checkpoint of %s.", in.Index, in.Origin, quote.Count(in.N, "entry"))
		if warning := originWarning(in.Checkpoint, v.key); warning != "" {
			notShown("That this log holds all that came before: %s.", warning)
		}
		if by := witnessed(in.Checkpoint); by != "" {
			shown("That checkpoint was witnessed %s. So the record existed by then, in the one log that the witnesses have seen.", by)
		}
		switch {
		case v.kept != nil && v.kept.N > in.Index:
			shown("It is in the log of your checkpoint.")
		case v.kept != nil:
			shown("That log begins with the %s of your checkpoint.", quote.Count(v.kept.N, "entry"))
			if len(in.Witnesses) == 0 {
				notShown("That it is the only log since then: your checkpoint is older than the record. Run engine monitor, and verify again.")
			}
		case len(in.Witnesses) == 0:
			notShown("That everyone is shown this same log. Pass --checkpoint with one that you kept, or --policy with witnesses that you trust.")
		}
	}
	switch {
	case slices.ContainsFunc(v.receipts, func(r namedReceipt) bool { return !audit.BindsCommit(r.Receipt) }):
		notShown("That anything but the answer is as it was at a receipt of version 1, which binds nothing else.")
	case slices.ContainsFunc(v.receipts, func(r namedReceipt) bool { return !v.HoldsCommitOf(r.Receipt) }):
		shown("Each receipt's answer, reviewer, time and subject are as they were when it was given.")
		notShown("That a carried answer was to the same question, or that its first process is as this record says. Verify that process's record with the receipt too.")
	case len(v.receipts) > 0:
		shown("Each receipt's answer, reviewer and time, and all that came before it in its process, are as they were when it was given.")
	}
	notShown("That the log holds no other history or later rerun of this subject, or that the recorded facts were true. engine audit checks those.")
	notShown("That each answer came from the reviewer whom it names. Reviewers hold no keys.")
	return result
}
