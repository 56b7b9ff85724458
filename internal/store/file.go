package store

import (
	"errors"
	"os"
	"path/filepath"
)

// WriteFile replaces a file of the data directory whole and durably, so that a
// crash leaves the new content or the old. Only the owner can read it.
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
