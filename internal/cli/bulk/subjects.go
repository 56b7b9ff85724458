package bulk

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"
	"google.golang.org/protobuf/encoding/protojson"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/protocol/jsondoc"
)

// An Entry is one subject to import. Line is 0 for a file of a folder.
type Entry struct {
	Line    int
	Subject *v1.Subject
	// Files are the local paths of the subject's artifacts, by their index.
	Files map[int]string
}

// ReadSubjects reads JSON Lines whose artifacts' paths start from dir.
func ReadSubjects(text, dir string, found *Findings) (entries []Entry) {
	if strings.HasPrefix(strings.TrimSpace(text), "[") {
		found.Problemf(1, "this is one JSON array; put each subject on a line of its own, as jq -c '.[]' does")
		return nil
	}
	lines, _ := linesOf(text, found)
	firstLine := map[string]int{}
	for i, line := range lines {
		// Concatenated files can have a byte order mark at the start of any line.
		if line = strings.TrimFunc(line, isInvisible); line == "" {
			continue
		}
		entry, err := readSubject(line, dir)
		if err != nil {
			found.Problemf(i+1, "%v", err)
			continue
		}
		if first, taken := firstLine[entry.Subject.Id]; taken && entry.Subject.Id != "" {
			found.Problemf(i+1, "the id %.80q is on line %d too", entry.Subject.Id, first)
			continue
		}
		entry.Line, firstLine[entry.Subject.Id] = i+1, i+1
		entries = append(entries, entry)
	}
	if len(entries)+len(found.Problems) == 0 {
		found.Problemf(0, "there is no subject in it")
	}
	return entries
}

func readSubject(line, dir string) (Entry, error) {
	const shape = "each line must be one whole JSON object"
	entry := Entry{Subject: new(v1.Subject), Files: map[int]string{}}
	value, problems := jsondoc.ParseJSON([]byte(line))
	if len(problems) > 0 {
		return entry, fmt.Errorf("%s (%s)", problems[0].Message, shape)
	}
	if !value.Is(jsondoc.Object) {
		return entry, fmt.Errorf("%s, such as %s", shape, `{"id": "s-1", "title": "A title"}`)
	}
	if artifacts := value.Get("artifacts"); artifacts != nil {
		for i, artifact := range artifacts.Items {
			if local := artifact.Get("path"); local.Is(jsondoc.String) {
				if entry.Files[i] = filepath.FromSlash(strings.ReplaceAll(local.Text, `\`, "/")); !filepath.IsAbs(entry.Files[i]) {
					entry.Files[i] = filepath.Join(dir, entry.Files[i])
				}
				artifact.Members = slices.DeleteFunc(artifact.Members, func(m jsondoc.Member) bool { return m.Key == "path" })
			}
		}
	}
	if err := protojson.Unmarshal(value.JSON(), entry.Subject); err != nil {
		// Drop the error's position: it refers to the converted JSON, which the user never saw.
		parts := strings.SplitN(err.Error(), "): ", 2)
		return entry, fmt.Errorf("%s", parts[len(parts)-1])
	}
	return entry, nil
}

// systemFiles are what operating systems and archivers leave in a folder.
var systemFiles = []string{"thumbs.db", "ehthumbs.db", "desktop.ini", "__macosx", "$recycle.bin", "system volume information", "lost+found", "icon\r"}

// ReadFolder returns a subject for each file in and below dir.
func ReadFolder(dir string, found *Findings) (entries []Entry) {
	files := os.DirFS(dir)
	_ = fs.WalkDir(files, ".", func(name string, listed fs.DirEntry, err error) error { // every error becomes a problem
		base := strings.ToLower(path.Base(name))
		if name != "." && (strings.HasPrefix(base, ".") || strings.HasPrefix(base, "~$") || slices.Contains(systemFiles, base)) {
			if found.Warningf(0, "passed over %s, which is hidden or the system's", name); listed.IsDir() {
				return fs.SkipDir
			}
			return nil
		}
		var info fs.FileInfo
		if err == nil {
			info, err = fs.Stat(files, name)
		}
		switch {
		case err != nil:
			found.Problemf(0, "%v", err)
		case listed.IsDir():
		case !info.Mode().IsRegular():
			found.Warningf(0, "passed over %s, which is a link to a folder, or not a file", name)
		case info.Size() == 0:
			found.Problemf(0, "%s is empty; replace or remove it", name)
		default:
			id := norm.NFC.String(name) // so that a copy made on a Mac has the same ids
			entries = append(entries, Entry{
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
