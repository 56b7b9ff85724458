package bulk

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
)

// sideFile matches the names of what programs leave in a folder beside people's own files.
var sideFile = regexp.MustCompile(`(?i)` + strings.Join([]string{
	// Hidden files, and those of macOS and Linux.
	`^\.`, `^(__macosx|icon\r|lost\+found)$`,
	// Windows. Another system shows a file's extra streams as files, with a colon or a stand-in for it.
	`^((eh)?thumbs\.db|desktop\.ini|\$recycle\.bin|system volume information)$`, `\.lnk$`,
	`zone\.identifier(.\$data)?$`, `[:\x{f03a}](\$data|encryptable|smartscreen|mshield|sec\.endpointdlp|com\.(apple|dropbox)\..*)$`,
	// Office's locks and temporary copies.
	`^~\$`, `^~.*\.tmp$`,
	// Browsers' unfinished downloads.
	`\.(crdownload|part|partial|download|opdownload)$`,
	// NAS drives.
	`^(@eadir|@recycle|@recently-snapshot|@__thumb|#recycle|#snapshot|network trash folder)$`, `@syno(eastream|resource)$`,
}, "|"))

// isSideFile also knows the folder "X_files" in which a browser saves the pictures of the page "X.html".
func isSideFile(files fs.FS, name string) bool {
	if page, ok := strings.CutSuffix(name, "_files"); ok {
		for _, extension := range []string{".html", ".htm"} {
			if _, err := fs.Stat(files, page+extension); err == nil {
				return true
			}
		}
	}
	return sideFile.MatchString(path.Base(name))
}

// ReadFolder returns a subject for each file in and below dir.
func ReadFolder(dir string, found *Findings) (entries []Entry) {
	files, taken := os.DirFS(dir), map[string]bool{}
	_ = fs.WalkDir(files, ".", func(name string, listed fs.DirEntry, err error) error { // every error becomes a problem
		var skip error
		if listed != nil && listed.IsDir() {
			skip = fs.SkipDir
		}
		if name != "." && isSideFile(files, name) {
			found.Warningf(0, "passed over %s, which is hidden or was left by a program", name)
			return skip
		}
		if !utf8.ValidString(name) {
			found.Problemf(0, "the name %q is not UTF-8, as happens when an archive from Windows is unpacked elsewhere; rename it, or unpack it again with its encoding, as in unzip -O cp850", name)
			return skip
		}
		var info fs.FileInfo
		if err == nil {
			info, err = fs.Stat(files, name)
		}
		switch id := norm.NFC.String(name); { // so that a copy made on a Mac has the same ids
		case err != nil:
			found.Problemf(0, "%v", err)
		case listed.IsDir():
		case !info.Mode().IsRegular():
			found.Warningf(0, "passed over %s, which is a link to a folder, or not a file", name)
		case info.Size() == 0:
			found.Problemf(0, "%s is empty; replace or remove it", name)
		case taken[id]:
			found.Problemf(0, "two files are named %s, with their accents composed in different ways; rename or remove one", id)
		default:
			taken[id], entries = true, append(entries, Entry{
				Subject: &v1.Subject{Id: id, Title: id, Artifacts: []*ev.Artifact{{}}},
				Files:   map[int]string{0: filepath.Join(dir, filepath.FromSlash(name))},
			})
		}
		return nil
	})
	if len(entries)+len(found.Problems) == 0 {
		found.Problemf(0, "there is no file in it")
	}
	return entries
}

// WarnOfCopies warns of each file of a folder that has the bytes of an earlier one. Describe must have run on each.
func WarnOfCopies(entries []Entry, found *Findings) {
	first := map[string]string{}
	for _, entry := range entries {
		hash := entry.Subject.Artifacts[0].Sha256
		if name, taken := first[hash]; taken && hash != "" {
			found.Warningf(0, "%s has the same bytes as %s; each is a subject of its own", entry.Subject.Id, name)
		} else {
			first[hash] = entry.Subject.Id
		}
	}
}
