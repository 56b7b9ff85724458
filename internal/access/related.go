package access

import (
	"cmp"
	"slices"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/history"
)

// A Case is one process or run, as far as it bears on what a reader sees of the
// others about the same subject. A run has only the ID and the Slugs of an Entry: those of its
// review stages' protocols.
type Case struct {
	history.Entry
	// Running is set for a process that runs, and for a run that has a review yet to start.
	Running bool
	// AwaitsSuccessor is set for a process that a retry cancelled. Retry is the one that started it.
	AwaitsSuccessor bool
	Retry           *ev.Retry
	// Audits names a process, and RunID the run that it is or is a stage of.
	Audits, RunID string
	// Party is set if the reader is its submitter or named as conflicted, and
	// Reviewed if they have or had an assignment in it.
	Party, Reviewed bool
}

// CaseOf returns a process's case for the caller. slugs are its protocol's.
func (c Caller) CaseOf(progress *v1.Process, slugs []string) Case {
	subject := progress.Subject
	return Case{
		Entry: aggregate.EntryOf(progress, slugs), Running: progress.Status == aggregate.Running,
		AwaitsSuccessor: aggregate.AwaitsSuccessor(progress), Retry: progress.Retry, Audits: subject.GetAuditedProcessId(), RunID: progress.RunId,
		Party:    subject.GetSubmitterUserId() == c.UserID || slices.Contains(subject.GetConflictedUserIds(), c.UserID),
		Reviewed: slices.ContainsFunc(progress.Assignments, c.holds),
	}
}

// Standing is how a reader stands to a process or a run, given all that is related to it.
type Standing struct {
	// Running is set while it, or anything related to it, runs or is about to.
	Running bool
	// Party is set if the reader is a party to its history, or to what it audits.
	Party bool
	// Reviewed is set if the reader has or had an assignment in its history, or
	// in a related history that still runs.
	Reviewed bool

	// Place is a process's place in its history, and Successor the retry that replaced it, if one did.
	history.Place
	Successor *ev.Retry
}

// Standings returns the reader's standing to each case, by id. The cases are all
// of those with one subject id, oldest first.
//
// Related are the histories that audits and runs join. Being related is transitive,
// because each of them holds a copy of the same subject.
func Standings(cases []Case) map[string]Standing {
	related, successors := history.Sets{}, map[string]*Case{}
	var processes []history.Entry
	for i, c := range cases {
		for _, link := range append(slices.Clip(c.Slugs), c.Retries, c.Audits, c.RunID) {
			related.Join(c.ID, link)
		}
		if c.ID != c.RunID {
			processes, successors[c.Retries] = append(processes, c.Entry), &cases[i]
		}
	}
	// A history is known by its newest process. A run is a history of its own.
	places := map[string]history.Place{}
	for _, h := range history.Split(processes) {
		for i, place := range h.Places() {
			places[h[i].ID] = place
		}
	}
	historyOf := func(c Case) string { return cmp.Or(places[c.ID].Newest, c.ID) }
	ofHistory := map[string]Standing{}
	for _, c := range cases {
		known, running := ofHistory[historyOf(c)], c.Running || (c.AwaitsSuccessor && successors[c.ID] == nil)
		ofHistory[historyOf(c)] = Standing{Running: known.Running || running, Party: known.Party || c.Party, Reviewed: known.Reviewed || c.Reviewed}
	}
	ofRelated := map[string]Standing{}
	for _, c := range cases {
		if own := ofHistory[historyOf(c)]; own.Running {
			ofRelated[related.Find(c.ID)] = Standing{Running: true, Reviewed: own.Reviewed || ofRelated[related.Find(c.ID)].Reviewed}
		}
	}
	standings := make(map[string]Standing, len(cases))
	for _, c := range cases {
		own, all := ofHistory[historyOf(c)], ofRelated[related.Find(c.ID)]
		// An audit names the reviewers of what it audits, as conflicted.
		standing := Standing{Running: all.Running, Party: own.Party || standings[c.Audits].Party, Reviewed: own.Reviewed || all.Reviewed, Place: places[c.ID]}
		if successor := successors[c.ID]; successor != nil && successor.ID == standing.ReplacedBy {
			standing.Successor = successor.Retry
		}
		standings[c.ID] = standing
	}
	return standings
}
