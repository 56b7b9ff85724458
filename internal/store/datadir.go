package store

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
)

// Names within the data directory.
const (
	lockFile = "lock"
	markFile = "log.mark"
	natsDir  = "nats"
)

// lock keeps other processes out of the data directory. NATS takes no lock of its own,
// so two servers on one directory would both acknowledge writes and overwrite each
// other's.
func (s *Store) lock(dir string) error {
	if dir == "" {
		return errors.New("no data directory was given")
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return fmt.Errorf("create the data directory: %w", err)
	}
	lock := flock.New(filepath.Join(dir, lockFile))
	held, err := lock.TryLock()
	if err != nil {
		return fmt.Errorf("lock the data directory: %w", err)
	}
	if !held {
		return fmt.Errorf("%s: %w; stop that process first", dir, ErrLocked)
	}
	s.closers = append(s.closers, lock.Unlock)
	return nil
}

// WriteFile replaces a file atomically and durably, so that a
// crash leaves either the new content or the old. Only the owner can read it.
func WriteFile(path string, data []byte) error {
	file, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	_ = dir.Sync() // not every system can sync a directory
	return dir.Close()
}

// CheckEmpty returns ErrNotEmpty unless a directory is empty or does not exist.
func CheckEmpty(dir string) error {
	return eachInDir(dir, func(path string) error {
		return fmt.Errorf("%w, and %s exists; choose a new data directory", ErrNotEmpty, path)
	})
}

// eachInDir visits the entries of a directory, if it exists. It skips lost+found,
// which a newly made file system already has.
func eachInDir(dir string, visit func(path string) error) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if err == nil && entry.Name() != "lost+found" {
			err = visit(filepath.Join(dir, entry.Name()))
		}
	}
	return err
}

// IsDataDirectory reports whether a server has kept its data in dir.
func IsDataDirectory(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, markFile))
	return err == nil
}
