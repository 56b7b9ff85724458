package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	assizev1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/backup"
	"github.com/assize/assize/internal/cli/remote"
	"github.com/assize/assize/internal/quote"
	"github.com/assize/assize/internal/store"
)

type backupCmd struct {
	File nonEmpty `arg:"" help:"The file to write, which must not exist."`
}

func (*backupCmd) Help() string {
	return "It needs an admin's token. The file holds every answer, the signing key and the admin token, unencrypted."
}

func (c *backupCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	path := string(c.File)
	if err := checkUnused(path); err != nil {
		return err
	}
	partial, err := os.CreateTemp(filepath.Dir(path), ".assize-backup-*.partial")
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, errors.Unwrap(err))
	}
	defer os.Remove(partial.Name())
	if err := errors.Join(a.download(ctx, api, partial), partial.Sync(), partial.Close()); err != nil {
		return err
	}
	summary, err := a.readBackup(ctx, "Checking", partial.Name(), backup.Check)
	if err != nil {
		return err
	}
	// A hard link never overwrites an existing file. Some file systems, such as those of USB
	// drives, have no hard links, so fall back to a rename.
	if os.Link(partial.Name(), path) != nil {
		if err := checkUnused(path); err != nil {
			return err
		}
		if err := os.Rename(partial.Name(), path); err != nil {
			return err
		}
	}
	a.showBackup("Saved "+path, summary)
	return nil
}

func checkUnused(path string) error {
	if _, err := os.Lstat(path); err == nil {
		return fmt.Errorf("%s exists, and a backup overwrites nothing; name another file", path)
	}
	return nil
}

func (a *app) download(ctx context.Context, api *remote.Client, to io.Writer) error {
	stream, err := api.Audit.Backup(ctx, new(assizev1.BackupRequest))
	if err != nil {
		return err
	}
	bar := a.notes.Progress("Saving", 100)
	defer bar.Clear()
	return drain(stream, func(piece *assizev1.BackupResponse) error {
		bar.Set(100 * piece.GetBytesRead() / max(piece.GetBytesTotal(), 1))
		_, err := to.Write(piece.GetChunk())
		return err
	})
}

// readBackup makes one pass over an archive, with a progress bar.
func (a *app) readBackup(ctx context.Context, label, path string, pass func(context.Context, io.Reader) (backup.Summary, error)) (backup.Summary, error) {
	info, err := os.Stat(path)
	if err != nil {
		return backup.Summary{}, cannotRead(path, err)
	}
	if !info.Mode().IsRegular() {
		return backup.Summary{}, fmt.Errorf("%s is not a regular file; name one that engine backup wrote", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return backup.Summary{}, cannotRead(path, err)
	}
	defer file.Close()
	bar := a.notes.Progress(label, uint64(info.Size()))
	defer bar.Clear()
	return pass(ctx, io.TeeReader(file, bar))
}

func (a *app) showBackup(done string, summary backup.Summary) {
	if a.flags.JSON {
		a.out.JSON(summary)
		return
	}
	a.out.Linef("%s: %s, %s and %s, as of %s.", done, quote.Count(summary.Commits, "commit"), quote.Count(summary.Values, "bucket value"),
		quote.Count(summary.Files, "file"), summary.TakenAt.Format(time.RFC3339))
}

type restoreCmd struct {
	File   nonEmpty   `arg:"" help:"A file that engine backup wrote."`
	NATS   nonEmpty   `name:"nats" placeholder:"URL" help:"Restore into this NATS server or cluster, which must hold no engine's data. Default: an embedded one."`
	Access natsWriter `embed:""`
	Check  bool       `help:"Only check the file."`
}

func (*restoreCmd) Help() string {
	return "It needs no running engine. --data (default: ./assize-data) must be empty or not exist, with --nats too."
}

func (c *restoreCmd) Run(ctx context.Context, a *app) error {
	path := string(c.File)
	target := store.Options{Dir: a.dataDir(), URL: string(c.NATS), Access: c.Access.access(), Logger: logger(slog.LevelWarn)}
	if !c.Check {
		if err := store.CheckEmpty(target.Dir); err != nil {
			return err
		}
	}
	summary, err := a.readBackup(ctx, "Checking", path, backup.Check)
	if err != nil {
		return err
	}
	if c.Check {
		a.showBackup(path+" is whole", summary)
		return nil
	}
	summary, err = a.readBackup(ctx, "Restoring", path, func(ctx context.Context, from io.Reader) (backup.Summary, error) {
		return backup.Restore(ctx, from, target)
	})
	if err != nil {
		return fmt.Errorf("nothing was restored: %w", err)
	}
	a.showBackup("Restored", summary)
	if !summary.AdminToken {
		a.notes.Linef("The engine that was backed up had no %s, so give commands a token with --token.", backup.AdminTokenFile)
	}
	a.notes.Linef("If the log had commits after this backup, its witnesses and monitors will refuse it. To go on as a new log, run `engine new-origin` once it is served.")
	if target.URL != "" {
		a.hint("Serve it", "serve", "--nats", "URL") // the URL may hold a password
	} else {
		a.hint("Serve it", "serve")
	}
	return nil
}
