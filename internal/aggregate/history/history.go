// Package history says which processes make up a subject's history, and which of them is current.
// Every list, report and record takes those words from here. It is pure.
package history

import (
	"cmp"
	"slices"
	"strconv"

	ev "github.com/assize/assize/gen/assize/events/v1"
)

// MaxListed is how many of a process's earlier processes are recorded and shown.
const MaxListed = 100

// An Entry is one process, as far as it bears on a history.
type Entry struct {
	ID string
	// Slugs are all that its protocol has held, each with its publisher.
	Slugs []string
	// Retries names the process that it is the retry of, if any.
	Retries string
	// Audit is set if it audits another process, which it must not replace even if their protocols share a slug.
	Audit   bool
	Status  ev.ProcessStatus
	Outcome ev.Outcome
}

// A History is processes with one subject id, oldest first, whose protocols have held one slug or
// that retry each other.
type History []Entry

// Split returns the histories of the processes that have one subject id, given oldest first.
func Split(entries []Entry) (histories []History) {
	sets := Sets{}
	for _, entry := range entries {
		sets.Join(entry.ID, entry.Retries)
		for _, slug := range entry.Slugs {
			sets.Join(entry.ID, strconv.FormatBool(entry.Audit)+slug)
		}
	}
	places := map[string]int{}
	for _, entry := range entries {
		set := sets.Find(entry.ID)
		if _, known := places[set]; !known {
			places[set], histories = len(histories), append(histories, nil)
		}
		histories[places[set]] = append(histories[places[set]], entry)
	}
	return histories
}

// Before returns the history that a new process joins. entries are as for Split. If they hold the
// process already, it and those after it are left out.
func Before(entries []Entry, next Entry) History {
	if at := slices.IndexFunc(entries, func(entry Entry) bool { return entry.ID == next.ID }); at >= 0 {
		entries = entries[:at]
	}
	for _, h := range Split(append(slices.Clip(entries), next)) {
		if last := len(h) - 1; h[last].ID == next.ID {
			return h[:last]
		}
	}
	return nil
}

// Current returns the place of the newest process that is not cancelled or, if all are, of the
// newest. It returns -1 for an empty history.
func (h History) Current() int {
	for i, entry := range slices.Backward(h) {
		if entry.Status != ev.ProcessStatus_PROCESS_STATUS_CANCELLED {
			return i
		}
	}
	return len(h) - 1
}

// A Place is how one process stands in its history.
type Place struct {
	// Earlier is the latest MaxListed of the processes before it.
	Earlier History
	// ReplacedBy is "" for the current process. For any other it is the next process or, if
	// there is none, the current one.
	ReplacedBy string
	// Newest is the id of the history's newest process.
	Newest string
}

// Places returns the place of each process.
func (h History) Places() []Place {
	places, current := make([]Place, len(h)), h.Current()
	for i := range h {
		places[i] = Place{Earlier: h[:i].latest(), Newest: h[len(h)-1].ID}
		switch i {
		case current:
		case len(h) - 1:
			places[i].ReplacedBy = h[current].ID
		default:
			places[i].ReplacedBy = h[i+1].ID
		}
	}
	return places
}

func (h History) latest() History { return h[max(0, len(h)-MaxListed):] }

// Recorded returns the history as the start of its next process records it.
func (h History) Recorded() (earlier []*ev.EarlierProcess) {
	for _, entry := range h.latest() {
		earlier = append(earlier, &ev.EarlierProcess{ProcessId: entry.ID, Status: entry.Status, Outcome: entry.Outcome})
	}
	return earlier
}

// Sets groups names into sets: a union-find, from each name to its parent.
type Sets map[string]string

// Find returns the name that stands for a name's set.
func (s Sets) Find(name string) string {
	for s[name] != "" {
		parent := s[name]
		s[name] = cmp.Or(s[parent], parent) // shortens the path for the next call
		name = parent
	}
	return name
}

// Join merges the sets of two names, unless the second is empty.
func (s Sets) Join(a, b string) {
	if a, b = s.Find(a), s.Find(b); b != "" && a != b {
		s[a] = b
	}
}
