package bulk

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/gofrs/flock"

	v1 "github.com/assize/assize/gen/assize/v1"
)

// ErrImportRunning means that another process has the journal open.
var ErrImportRunning = errors.New("another import of this file is running; wait for it to end")

// A Journal is a file that says what an unfinished import of people was about to do. Each step is
// written before it is taken, so that the next run can finish the import however this one ended.
// It holds no name, address or secret. It is safe for concurrent use.
type Journal struct {
	mu   sync.Mutex
	lock *flock.Flock
	file *os.File

	userIDs map[string]string // by rowKey
	links   map[string]int    // by user id
	sheet   string
	empty   bool
}

// A step is one line of a journal: a user to create, a link to make, or a sheet to save.
type step struct {
	UserID string `json:"user_id,omitempty"`
	Row    string `json:"row,omitempty"`
	// Link is the index that the link will have among the user's tokens.
	Link  *int   `json:"link,omitempty"`
	Sheet string `json:"sheet,omitempty"`
}

// OpenJournal reads the journal at path, or starts an empty one.
func OpenJournal(path string) (*Journal, error) {
	j := &Journal{lock: flock.New(path + ".lock"), userIDs: map[string]string{}, links: map[string]int{}, empty: true}
	if locked, err := j.lock.TryLock(); !locked {
		return nil, cmp.Or(err, ErrImportRunning)
	}
	var text []byte
	var err error
	if j.file, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600); err == nil {
		text, err = os.ReadFile(path)
	}
	if err != nil {
		return nil, errors.Join(err, j.unlock())
	}
	for line := range bytes.Lines(text) {
		// A line that cannot be read was cut short, so its step was never taken.
		if s := (step{}); json.Unmarshal(line, &s) == nil {
			j.apply(s)
		}
	}
	return j, nil
}

func (j *Journal) apply(s step) {
	switch j.empty = false; {
	case s.Row != "":
		j.userIDs[s.Row] = s.UserID
	case s.Link != nil:
		j.links[s.UserID] = *s.Link
	default:
		j.sheet = s.Sheet
	}
}

// write returns once the steps are on disk.
func (j *Journal) write(steps ...step) error {
	lines := bytes.NewBufferString("\n") // ends a line that was cut short
	j.mu.Lock()
	for _, s := range steps {
		_ = json.NewEncoder(lines).Encode(s) // a step always has a JSON form
		j.apply(s)
	}
	_, err := lines.WriteTo(j.file)
	j.mu.Unlock()
	return cmp.Or(err, j.file.Sync())
}

// rowKey returns a hash of what Recognize matches a person by: the address, or else the name.
func rowKey(name, email string) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(cmp.Or(fold(email), "name "+fold(name)))))
}

// Resume gives each person the id that an earlier run chose for them, unless that user has been
// erased or the person has been added in another way since. Call it before Recognize.
func (j *Journal) Resume(people []*Person, users []*v1.User, found *Findings) {
	ours, left := map[string]bool{}, map[string]bool{} // left holds the chosen ids that no row has taken
	for _, id := range j.userIDs {
		ours[id], left[id] = true, true
	}
	for _, p := range people {
		ours[p.ID] = true
	}
	erased, added := map[string]bool{}, map[string]bool{}
	for _, user := range users {
		if erased[user.Id] = user.ErasedAt != nil; !ours[user.Id] && user.ErasedAt == nil {
			added[rowKey(user.DisplayName, user.Email)], added[rowKey(user.DisplayName, "")] = true, true
		}
	}
	for _, p := range people {
		if key := rowKey(p.Name, p.Email); p.ID == "" && !erased[j.userIDs[key]] && !added[key] {
			p.ID = j.userIDs[key]
		}
		delete(left, p.ID)
	}
	for _, user := range users {
		if left[user.Id] && user.DisplayName == "" {
			found.Warningf(0, "an interrupted import created %s, who has no name and now has no row; give a row that id, or erase the user", user.Id)
		}
	}
}

// ChooseIDs gives an id to each person who has neither an id nor a user, and records it.
func (j *Journal) ChooseIDs(people []*Person, newID func() string) error {
	var steps []step
	for _, p := range people {
		if p.User == nil && p.ID == "" {
			p.ID = newID()
			steps = append(steps, step{UserID: p.ID, Row: rowKey(p.Name, p.Email)})
		}
	}
	return j.write(steps...)
}

// BeginLink records that a link is about to be made for a user who has this many tokens.
func (j *Journal) BeginLink(userID string, tokens int) error {
	return j.write(step{UserID: userID, Link: &tokens})
}

// BegunLink returns the number of tokens that was last given to BeginLink for a user, if any.
func (j *Journal) BegunLink(userID string) (tokens int, begun bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	tokens, begun = j.links[userID]
	return tokens, begun
}

// BeginSheet records that the sheet of links is about to be saved at path.
func (j *Journal) BeginSheet(path string) error { return j.write(step{Sheet: path}) }

// BegunSheet returns the path that was last given to BeginSheet, or "".
func (j *Journal) BegunSheet() string { return j.sheet }

// Close releases the journal. It removes the file if the import is finished, or never began.
func (j *Journal) Close(finished bool) error {
	err := j.file.Close()
	if finished || j.empty {
		err = errors.Join(err, os.Remove(j.file.Name()))
	}
	return errors.Join(err, j.unlock())
}

func (j *Journal) unlock() error {
	_ = os.Remove(j.lock.Path()) // Windows keeps a file that is open, which does no harm
	return j.lock.Unlock()
}
