package bulk_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/protobuf/types/known/timestamppb"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/cli/bulk"
	. "github.com/assize/assize/internal/server/servertest"
)

func TestAJournalGivesBackTheIDsThatStillApply(t *testing.T) {
	const kept = "name,email\nAna,ana@example.org\nBen,\nCy,\nDee,dee@example.org\n"
	path, ids := filepath.Join(t.TempDir(), "journal"), 0
	var found bulk.Findings
	journal := Must(bulk.OpenJournal(path))(t)
	Must(0, journal.ChooseIDs(bulk.ReadPeople(bulk.File{Content: []byte(kept + "Eli,\n")}, bulk.PeopleColumns{}, &found), func() string { ids++; return fmt.Sprint("usr_", ids) }))(t)
	if _, err := bulk.OpenJournal(path); !errors.Is(err, bulk.ErrImportRunning) {
		t.Errorf("a second import got %v", err)
	}
	Must(0, journal.Close(false))(t)
	Must(0, os.WriteFile(path, append(Must(os.ReadFile(path))(t), `{"user_id":"usr_`...), 0o600))(t)
	journal = Must(bulk.OpenJournal(path))(t)
	Must(0, journal.BeginLink("usr_1", 0))(t)
	Must(0, journal.Close(false))(t)

	journal = Must(bulk.OpenJournal(path))(t)
	if tokens, begun := journal.BegunLink("usr_1"); !begun || tokens != 0 {
		t.Error("the step after a line that was cut short is lost")
	}
	people := bulk.ReadPeople(bulk.File{Content: []byte(kept)}, bulk.PeopleColumns{}, &found)
	journal.Resume(people, []*v1.User{
		{Id: "usr_1"}, {Id: "usr_3", DisplayName: "Erased user", ErasedAt: timestamppb.Now()}, {Id: "usr_5"},
		{Id: "usr_byhand", DisplayName: "D.", Email: "Dee@example.org"},
	}, &found)
	for i, want := range []string{"usr_1", "usr_2", "", ""} {
		if people[i].ID != want {
			t.Errorf("%s has the id %q, want %q", people[i].Name, people[i].ID, want)
		}
	}
	if len(found.Warnings) != 1 || !strings.Contains(found.Warnings[0].Message, "usr_5") {
		t.Errorf("the warnings are %v, want one about the user whose row is gone", found.Warnings)
	}
	Must(0, journal.Close(true))(t)
	if left := Must(os.ReadDir(filepath.Dir(path)))(t); len(left) > 0 {
		t.Errorf("a finished import left %v", left)
	}
}
