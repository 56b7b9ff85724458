package bulk

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

func folderOf(t *testing.T, names ...string) string {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("other systems refuse or change these names")
	}
	dir := t.TempDir()
	for _, name := range names {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(name), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestSideFilesArePassedOver(t *testing.T) {
	t.Parallel()
	side := []string{
		"a.pdf:Zone.Identifier", "a.pdf\uf03aZone.Identifier", "a.pdf:com.dropbox.attrs", "._a.pdf", "Desktop.ini", "~$b.docx", "~WRL0001.tmp",
		"c.pdf.crdownload", "c.pdf.part", "page_files/logo.png", "@eaDir/a.pdf/thumb.jpg", "#recycle/d.pdf",
	}
	var found Findings
	var ids []string
	for _, entry := range ReadFolder(folderOf(t, append(side, "a.pdf", "my_files/Part 1: Zoe\u0308.pdf", "page.html")...), &found) {
		ids = append(ids, entry.Subject.Id)
	}
	if got := strings.Join(ids, "|"); got != "a.pdf|my_files/Part 1: Zoë.pdf|page.html" || len(found.Warnings) != len(side) || found.Problems != nil {
		t.Errorf("got %s and %+v", got, found)
	}
}

func TestNamesThatCannotBeIDs(t *testing.T) {
	t.Parallel()
	for want, names := range map[string][]string{
		`"Zo\xeb.pdf" is not UTF-8`:   {"Zo\xeb.pdf"},
		`"Zo\xeb" is not UTF-8`:       {"Zo\xeb/a.pdf", "Zo\xeb/b.pdf"},
		"two files are named Zoë.pdf": {"Zoë.pdf", "Zoe\u0308.pdf"},
	} {
		var found Findings
		if ReadFolder(folderOf(t, names...), &found); !isOnly(found.Problems, want) {
			t.Errorf("%q gave %v, want %s", names, found.Problems, want)
		}
	}
}

func TestAPathIsFoundHoweverItsAccentsAreComposed(t *testing.T) {
	t.Parallel()
	const onDisk = "Zoe\u0308/é.pdf"
	dir := folderOf(t, onDisk)
	line := fmt.Appendf(nil, `{"id": "1", "title": "A", "artifacts": [{"path": "%s"}]}`, "Zoë/e\u0301.pdf")
	entries := ReadSubjects(File{Path: filepath.Join(dir, "list.jsonl"), Content: line}, SubjectColumns{}, new(Findings)).Entries
	if len(entries) != 1 || entries[0].Files[0] != filepath.Join(dir, onDisk) {
		t.Errorf("got %v", entries)
	}
}
