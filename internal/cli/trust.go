package cli

import (
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"time"

	assizev1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/audit/publiclog"
)

// trustFlags holds the key and the witnesses that a verifier trusts. They must come from another source than what is checked.
type trustFlags struct {
	Key    nonEmpty `placeholder:"PUBLIC_KEY" help:"The engine's public key, as engine key prints it, or a file that holds it. Get it apart from what you check."`
	Policy nonEmpty `placeholder:"FILE" help:"Require the cosignatures of the witnesses in this tlog-policy file."`
}

func (f *trustFlags) read(a *app) (trust publiclog.Trust, err error) {
	if f.Key == "" {
		return trust, usageErrorf("missing flags: --key=PUBLIC_KEY")
	}
	trust.Key = string(f.Key)
	if in, err := readFile(trust.Key, maxInputBytes); err == nil {
		if trust.Key, err = in.text(); err != nil {
			return trust, err
		}
	}
	trust.Key = strings.TrimSpace(trust.Key)
	if _, err := directory.ParsePublicKey(trust.Key); err != nil {
		return trust, usageErrorf("--key is neither a public key nor a file that holds one: %v", err)
	}
	trust.Policy, err = a.readPolicy(f.Policy)
	return trust, err
}

// readPolicy returns nil if there is no path.
func (a *app) readPolicy(path nonEmpty) (*publiclog.Policy, error) {
	if path == "" {
		return nil, nil
	}
	text, err := a.textOrFile("", string(path))
	if err != nil {
		return nil, err
	}
	policy, err := publiclog.ParsePolicy(text)
	if err != nil {
		return nil, fmt.Errorf("%s is not a witness policy: %.300w", path, err)
	}
	return policy, nil
}

// readCheckpoint reads a checkpoint that the user has kept. It returns nil if there is no path.
func (a *app) readCheckpoint(path nonEmpty, keys directory.Keys) (*publiclog.Checkpoint, error) {
	if path == "" {
		return nil, nil
	}
	text, err := a.textOrFile("", string(path))
	if err != nil {
		return nil, err
	}
	kept, err := publiclog.Parse(strings.TrimSpace(text)+"\n", keys)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return kept, nil
}

// A namedReceipt is a receipt and its file.
type namedReceipt struct {
	*assizev1.Receipt
	path string
}

// readReceipts reads files that each hold either a receipt or the whole response that contained it.
func (a *app) readReceipts(paths []string) (receipts []namedReceipt, err error) {
	for _, path := range paths {
		in, text, err := a.readText(path, math.MaxInt-1) // a response has no size limit
		if err != nil {
			return nil, err
		}
		var response struct{ Receipt json.RawMessage }
		if json.Unmarshal([]byte(text), &response) == nil && response.Receipt != nil {
			in.content = response.Receipt
		}
		receipt := namedReceipt{new(assizev1.Receipt), path}
		if err := a.decode(in, receipt.Receipt); err != nil {
			return nil, err
		}
		receipts = append(receipts, receipt)
	}
	return receipts, nil
}

// witnessed says who cosigned a checkpoint and by when, or returns "".
func witnessed(checkpoint *publiclog.Checkpoint) string {
	return textIf(len(checkpoint.Witnesses) > 0, fmt.Sprintf("by %s, at %s", strings.Join(checkpoint.Witnesses, ", "), witnessedAt(checkpoint)))
}

func witnessedAt(checkpoint *publiclog.Checkpoint) string {
	return textIf(!checkpoint.WitnessedAt.IsZero(), checkpoint.WitnessedAt.Format(time.RFC3339))
}

// originWarning returns a warning if a checkpoint is not of the log that the trusted key began, and otherwise "".
func originWarning(checkpoint *publiclog.Checkpoint, key string) string {
	return textIf(checkpoint.Origin != directory.FirstOrigin(key), "this is not the log that your key began, so its origin or its key was changed")
}
