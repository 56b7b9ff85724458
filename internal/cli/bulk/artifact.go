package bulk

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/store"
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

// Confine adds a problem for each subject's file that is not in one of the folders, is hidden there, or is
// an engine's own. Reviewers get those files, and a list or a link from someone else could name any.
func Confine(entries []Entry, folders []string, found *Findings) {
	var roots []string
	for _, folder := range folders {
		if root, err := realPath(folder); err == nil && root != filepath.Dir(root) { // the top of a disk confines nothing
			roots = append(roots, root)
		}
	}
	for _, entry := range entries {
		for _, i := range slices.Sorted(maps.Keys(entry.Files)) {
			path, err := realPath(entry.Files[i])
			switch {
			case err != nil: // Describe reports that
			case inDataDirectory(path):
				found.Problemf(entry.Line, "%s is in an engine's data directory, and must not go to reviewers; keep the subjects in a folder of their own", entry.Files[i])
			case !slices.ContainsFunc(roots, func(root string) bool { return plainlyUnder(root, path) }):
				found.Problemf(entry.Line, "%s is hidden, or outside both the import's folder and the current one; if reviewers should get it, name its folder with --files-from", path)
			}
		}
	}
}

func realPath(path string) (string, error) {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(absolute)
}

// plainlyUnder reports whether the way from root to path has no name that starts with a dot, such as "..".
func plainlyUnder(root, path string) bool {
	relative, err := filepath.Rel(root, path)
	return err == nil && !strings.Contains("/"+filepath.ToSlash(relative), "/.")
}

func inDataDirectory(path string) bool {
	for dir := filepath.Dir(path); dir != path; dir, path = filepath.Dir(dir), dir {
		if store.IsDataDirectory(dir) {
			return true
		}
	}
	return false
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
