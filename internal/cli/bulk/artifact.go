package bulk

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/text/unicode/norm"

	ev "github.com/assize/assize/gen/assize/events/v1"
)

// Locate returns the path as the disk spells it. An accent can be one character or a letter and a
// mark, and most systems take those for different names. A path that is not found is returned as it is.
func Locate(path string) string {
	dir, base := filepath.Dir(path), filepath.Base(path)
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) || dir == path {
		return path
	}
	dir = Locate(dir)
	listed, _ := os.ReadDir(dir) // opening the path reports the error
	for _, entry := range listed {
		if norm.NFC.String(entry.Name()) == norm.NFC.String(base) {
			return filepath.Join(dir, entry.Name())
		}
	}
	return path
}

// Describe fills in an artifact's hash and size from its file, and its key if it has none.
func Describe(artifact *ev.Artifact, name string) error {
	if info, err := os.Stat(name); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a file", name)
	}
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	sum := sha256.New()
	size, err := io.Copy(sum, file)
	if err != nil {
		return err
	}
	hash := hex.EncodeToString(sum.Sum(nil))
	if artifact.Sha256 != "" && artifact.Sha256 != hash {
		return fmt.Errorf("%s does not have the sha256 that is given for it", name)
	}
	if artifact.Sha256, artifact.Size = hash, uint64(size); artifact.Key == "" {
		artifact.Key = norm.NFC.String(filepath.Base(name))
	}
	return nil
}
