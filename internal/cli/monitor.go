package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/audit"
	"github.com/assize/assize/internal/audit/publiclog"
	"github.com/assize/assize/internal/cli/remote"
	"github.com/assize/assize/internal/quote"
	"github.com/assize/assize/internal/store"
)

const (
	// catchUpTime is how long a log that seems to be behind is asked again. An honest one lags by at most two seconds.
	catchUpTime  = 3 * time.Second
	catchUpPause = 250 * time.Millisecond
)

type monitorCmd struct {
	State    nonEmpty   `required:"" placeholder:"FILE" help:"Where to keep the latest checkpoint. The first run creates it."`
	Trust    trustFlags `embed:""`
	Receipts []string   `name:"receipt" sep:"none" placeholder:"FILE" help:"A receipt whose commit must be in the log."`
}

func (*monitorCmd) Help() string {
	return `It needs no token. It proves that the log extends the checkpoint in --state, and then keeps the new one there. Otherwise it exits 1, and keeps both. Without --key, it trusts the key that it meets on its first run.

Example:

	engine monitor --server https://reviews.example.org --state reviews.checkpoint --receipt receipt.json`
}

// monitored is what --json prints.
type monitored struct {
	Valid        bool   `json:"valid"`
	Error        string `json:"error,omitempty"`
	Origin       string `json:"origin,omitempty"`
	Size         int64  `json:"size,omitempty"`
	PreviousSize int64  `json:"previous_size,omitempty"`
	WitnessedAt  string `json:"witnessed_at,omitempty"`
}

// A monitor makes one check of a public log.
type monitor struct {
	log *remote.Log
	// trust has no key if none was given.
	trust    publiclog.Trust
	receipts []namedReceipt
	// kept is nil on a first run. served is nil until the log has given a checkpoint.
	kept, served *publiclog.Checkpoint
}

func (c *monitorCmd) Run(ctx context.Context, a *app) error {
	m, err := c.prepare(a)
	if err != nil {
		return err
	}
	err = m.checkWithRetries(ctx)
	if err == nil {
		err = store.WriteFile(string(c.State), []byte(m.served.Note))
	} else if m.served != nil && !errors.Is(err, remote.ErrCannotRead) {
		err = c.keepEvidence(m, err)
	}
	switch {
	case err != nil && a.flags.JSON:
		a.out.JSON(monitored{Error: err.Error()})
		return errReported
	case err != nil:
		return err
	}
	result := monitored{Valid: true, Origin: m.served.Origin, Size: m.served.N, WitnessedAt: witnessedAt(m.served)}
	summary := fmt.Sprintf("Kept a first checkpoint, of %s. Run this again to prove that the log has only grown.", quote.Count(result.Size, "entry"))
	if m.kept != nil {
		result.PreviousSize, summary = m.kept.N, fmt.Sprintf("The log extends your checkpoint: it had %s, and has %d.", quote.Count(m.kept.N, "entry"), result.Size)
	}
	if a.flags.JSON {
		a.out.JSON(result)
		return nil
	}
	a.out.Linef("%s", summary)
	a.out.Fields("Log", result.Origin, "Signed by", m.served.SignedBy+textIf(m.kept == nil && c.Trust.Key == "", ", trusted from now on"), "Witnessed", witnessed(m.served),
		"Receipts", textIf(len(m.receipts) > 0, quote.Count(len(m.receipts), "commit")+" found in the log; engine verify --receipt also checks what a commit holds"),
		"Warning", textIf(m.kept == nil && c.Trust.Key != "", originWarning(m.served, m.trust.Key)))
	return nil
}

func (c *monitorCmd) prepare(a *app) (m *monitor, err error) {
	m = new(monitor)
	if c.Trust != (trustFlags{}) {
		if m.trust, err = c.Trust.read(a); err != nil {
			return nil, err
		}
	}
	if m.receipts, err = a.readReceipts(c.Receipts); err != nil {
		return nil, err
	}
	if info, err := os.Stat(string(c.State)); !errors.Is(err, fs.ErrNotExist) && (err != nil || info.Size() > 0) {
		if m.kept, err = a.readCheckpoint(c.State, nil); err != nil {
			return nil, err
		}
	}
	m.log, err = a.publicLog()
	return m, err
}

// keepEvidence saves the checkpoint that was refused beside the state, and adds that to the error.
func (c *monitorCmd) keepEvidence(m *monitor, refused error) error {
	path := fmt.Sprintf("%s.refused-%d-%x", c.State, m.served.N, m.served.Hash[:4])
	if err := store.WriteFile(path, []byte(m.served.Note)); err != nil {
		return errors.Join(refused, err)
	}
	return fmt.Errorf("%w\nThe checkpoint that the log gave is in %s.%s", refused, path, textIf(m.kept != nil, fmt.Sprintf(" %s is unchanged. Keep both.", c.State)))
}

var errShorter = errors.New("the log is shorter than it was, so commits were dropped, or this server is far behind")

// checkWithRetries repeats the check for catchUpTime if its failure could mean that the log is only behind.
func (m *monitor) checkWithRetries(ctx context.Context) error {
	for giveUp := time.Now().Add(catchUpTime); ; time.Sleep(catchUpPause) {
		err := m.check(ctx)
		behind := errors.Is(err, errShorter) || errors.Is(err, audit.ErrNotInLog) || errors.Is(err, publiclog.ErrNotWitnessed)
		if !behind || time.Now().After(giveUp) {
			return err
		}
	}
}

func (m *monitor) check(ctx context.Context) error {
	text, err := m.log.Checkpoint(ctx)
	if err != nil {
		return err
	}
	if m.served, err = publiclog.Parse(text, nil); err != nil {
		return fmt.Errorf("the server's answer: %w; is that the address of an Assize engine?", err)
	}
	listed, err := m.log.Keys(ctx)
	if err != nil {
		return err
	}
	keys, trust := directory.Keys(listed.GetKeys()), m.trust
	if trust.Key, err = m.trustedKey(keys); err != nil {
		return err
	}
	opened, err := trust.Open(text, keys)
	if err != nil {
		return err
	}
	if m.served = opened; m.kept != nil && m.kept.Origin == opened.Origin && m.kept.N > opened.N {
		return fmt.Errorf("%w: it had %s, and has %d", errShorter, quote.Count(m.kept.N, "entry"), opened.N)
	}
	if m.kept != nil {
		if err := publiclog.CheckSameHistory(m.kept, opened, m.log.Tiles(ctx)); err != nil {
			return err
		}
	}
	for _, receipt := range m.receipts {
		if err := audit.CheckReceiptInLog(receipt.Receipt, keys, opened, m.log.Tiles(ctx)); err != nil {
			return fmt.Errorf("%s: %w", receipt.path, err)
		}
	}
	return nil
}

// trustedKey returns the key that was given. Without one, a first run trusts the key from which the log's
// endorsements lead to its current one. A later run trusts the key that signed the kept checkpoint, or
// the log's first key if that began the kept origin and leads to it: another engine may still sign with that.
func (m *monitor) trustedKey(keys directory.Keys) (string, error) {
	if m.kept == nil {
		return cmp.Or(m.trust.Key, keys[keys.Root(len(keys)-1)].GetPublicKey()), nil
	}
	kept, err := publiclog.Parse(m.kept.Note, keys)
	switch {
	case err != nil:
		return "", fmt.Errorf("your state: %w", err)
	case m.trust.Key == "" && kept.SignedBy == "":
		return "", errors.New("none of the server's keys signed your checkpoint: this is another log, or it has lost the commit that added that key")
	}
	if first := keys[0].GetPublicKey(); directory.FirstOrigin(first) == kept.Origin && keys.TrustedFrom(first).Index(kept.SignedBy) >= 0 {
		return cmp.Or(m.trust.Key, first), nil
	}
	return cmp.Or(m.trust.Key, kept.SignedBy), nil
}
