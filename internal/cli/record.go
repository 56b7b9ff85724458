package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	assizev1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/audit"
	"github.com/assize/assize/internal/cli/console"
	"github.com/assize/assize/internal/cli/remote"
	"github.com/assize/assize/internal/events"
)

type exportCmd struct {
	Process       nonEmpty `arg:"" name:"id" help:"A process's id, or a run's."`
	WithMaterials bool     `help:"Include the files that the engine holds."`
}

func (*exportCmd) Help() string {
	return "Example:\n\n    engine export rpr_... > record.json\n    engine verify record.json --key $$(engine key)"
}

func (c *exportCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	stream, err := api.Audit.ExportRecord(ctx, &assizev1.ExportRecordRequest{ProcessId: string(c.Process), WithMaterials: c.WithMaterials})
	if err != nil {
		return err
	}
	return copyChunks(stream, rawOutput{a.out})
}

type verifyCmd struct {
	File     string   `arg:"" help:"A record from engine export, or - for standard input."`
	Key      nonEmpty `required:"" placeholder:"PUBLIC_KEY" help:"The engine's public key, or a file that holds it. Get it apart from the record."`
	Receipts []string `name:"receipt" sep:"none" placeholder:"FILE" help:"A receipt whose answer must be in the record, unchanged."`
}

func (*verifyCmd) Help() string {
	return "It checks the signature, the hash chain and the protocol's hash, and makes every decision again. It needs no server."
}

// verdict is what --json prints.
type verdict struct {
	Valid   bool   `json:"valid"`
	Error   string `json:"error,omitempty"`
	ID      string `json:"id,omitempty"`
	Status  string `json:"status,omitempty"`
	Outcome string `json:"outcome,omitempty"`
	Commits int    `json:"commits,omitempty"`
	// History says what the record shows of the subject's other processes.
	History []string `json:"history,omitempty"`
}

func (c *verifyCmd) Run(a *app) error {
	key, err := c.publicKey()
	if err != nil {
		return err
	}
	verified, err := c.verify(a, key)
	switch {
	case err != nil && a.flags.JSON:
		a.out.JSON(verdict{Error: err.Error()})
		return errReported
	case err != nil:
		return fmt.Errorf("not verified: %w", err)
	}
	record := verified.Record
	result := verdict{Valid: true, ID: record.GetProcessId() + record.GetRunId(), Status: events.Word(record.GetStatus()) + events.Word(record.GetRunStatus()), Outcome: events.Word(record.GetOutcome()), Commits: verified.Commits, History: verified.History()}
	if a.flags.JSON {
		a.out.JSON(result)
		return nil
	}
	a.out.Linef("Verified: %s%s is %s.", textIf(verified.Run != nil, "the record is sound, and the run "), result.ID, joinNonEmpty(", ", result.Status, result.Outcome))
	a.out.Fields("Signed by", record.GetHead().GetPublicKey(), "Head", record.GetHead().GetHash(),
		"Decisions", count(verified.Commits, "commit")+", each made again with the same result",
		"Files", textIf(verified.Materials > 0, fmt.Sprintf("%d of %d included, each with its hash", verified.Files, verified.Materials)),
		"Receipts", textIf(len(c.Receipts) > 0, count(len(c.Receipts), "answer")+" found unchanged"))
	a.out.Section("History", strings.Join(result.History, "\n"))
	return nil
}

func (c *verifyCmd) publicKey() (string, error) {
	key := string(c.Key)
	if in, err := readFile(key, maxInputBytes); err == nil {
		if key, err = in.text(); err != nil {
			return "", err
		}
	}
	key = strings.TrimSpace(key)
	if _, err := directory.ParsePublicKey(key); err != nil {
		return "", usageErrorf("--key is neither a public key nor a file that holds one: %v", err)
	}
	return key, nil
}

func (c *verifyCmd) verify(a *app, key string) (*audit.Verified, error) {
	var source io.Reader = os.Stdin
	if c.File != "-" {
		file, err := os.Open(c.File)
		if err != nil {
			return nil, cannotRead(c.File, err)
		}
		defer file.Close()
		source = file
	}
	parsed, err := audit.ReadRecord(transform.NewReader(source, unicode.BOMOverride(transform.Nop)))
	if err != nil {
		return nil, err
	}
	verified, err := audit.Verify(parsed, key)
	if err != nil {
		return nil, err
	}
	for _, path := range c.Receipts {
		receipt, err := a.readReceipt(path)
		if err != nil {
			return nil, err
		}
		if err := verified.CheckReceipt(receipt); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
	}
	return verified, nil
}

// readReceipt reads a file that holds either a receipt or the whole response that contained it.
func (a *app) readReceipt(path string) (*assizev1.Receipt, error) {
	in, text, err := a.readText(path, math.MaxInt-1) // a response has no size limit
	if err != nil {
		return nil, err
	}
	var response struct{ Receipt json.RawMessage }
	if json.Unmarshal([]byte(text), &response) == nil && response.Receipt != nil {
		in.content = response.Receipt
	}
	receipt := new(assizev1.Receipt)
	return receipt, a.decode(in, receipt)
}

type keyCmd struct {
	Show   keyShowCmd   `cmd:"" default:"1" help:"Print the public key that verifies the engine's records."`
	List   keyListCmd   `cmd:"" help:"List every key that the engine has signed with."`
	Rotate keyRotateCmd `cmd:"" help:"Sign with a new key from now on. Old records, and the key that auditors keep, stay good."`
}

type keyShowCmd struct{}

func (*keyShowCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	res, err := api.Audit.ListKeys(ctx, new(assizev1.ListKeysRequest))
	return a.show(res, err, func() { a.out.Linef("%s", res.GetPublicKey()) })
}

type keyListCmd struct{}

func (*keyListCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	res, err := api.Audit.ListKeys(ctx, new(assizev1.ListKeysRequest))
	return a.show(res, err, func() {
		table := console.NewTable("PUBLIC KEY", "STATUS")
		for i, key := range res.GetKeys() {
			table.Add(key.GetPublicKey(), joinNonEmpty(", ",
				textIf(key.GetEndorsement() == "", "starts a chain"), textIf(key.GetEndorsement() != "", "endorsed"), textIf(i == len(res.GetKeys())-1, "signs now")))
		}
		a.list(table, "There are no keys.")
	})
}

type keyRotateCmd struct{}

func (*keyRotateCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	res, err := api.Audit.RotateKey(ctx, new(assizev1.RotateKeyRequest))
	return a.show(res, err, func() {
		a.created(res.GetKey().GetPublicKey(), "This key signs from now on. Back up signing.key again, and copy it to any other engines.")
	})
}
