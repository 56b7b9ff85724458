package access

import (
	"cmp"
	"slices"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
)

// A Case is one process or run, as far as it bears on what a reader sees of the
// others about the same subject.
type Case struct {
	ID string
	// Running is set for a process that runs, and for a run that has a review yet to start.
	Running bool
	// Slugs are all that its protocol has held, each with its publisher. A run
	// has those of its review stages' protocols.
	Slugs []string
	// Retries and Audits name a process, and RunID the run that it is or is a stage of.
	Retries, Audits, RunID string
	// Party is set if the reader is its submitter or named as conflicted, and
	// Reviewed if they have or had an assignment in it.
	Party, Reviewed bool
}

// CaseOf returns a process's case for the caller. slugs are its protocol's.
func (c Caller) CaseOf(progress *v1.Process, slugs []string) Case {
	subject := progress.Subject
	return Case{
		ID: progress.Id, Running: progress.Status == aggregate.Running, Slugs: slugs,
		Retries: subject.GetRetriedProcessId(), Audits: subject.GetAuditedProcessId(), RunID: progress.RunId,
		Party:    subject.GetSubmitterUserId() == c.UserID || slices.Contains(subject.GetConflictedUserIds(), c.UserID),
		Reviewed: slices.ContainsFunc(progress.Assignments, c.holds),
	}
}

// Standing is how a reader stands to a process or a run, given all that is related to it.
type Standing struct {
	// Running is set while it, or anything related to it, runs.
	Running bool
	// Party is set if the reader is a party to its history, or to what it audits.
	Party bool
	// Reviewed is set if the reader has or had an assignment in its history, or
	// in a related history that still runs.
	Reviewed bool
}

// Standings returns the reader's standing to each case, by id. The cases are all
// of those with one subject id, oldest first.
//
// A history is the processes whose protocols have held one slug, with their
// retries. Related are the histories that audits and runs join. Being related is
// transitive, because each of them holds a copy of the same subject.
func Standings(cases []Case) map[string]Standing {
	histories, related := partition{}, partition{}
	for _, c := range cases {
		for _, link := range append(slices.Clip(c.Slugs), c.Retries) {
			if related.join(c.ID, link); c.ID != c.RunID {
				histories.join(c.ID, link)
			}
		}
		related.join(c.ID, c.Audits)
		related.join(c.ID, c.RunID)
	}
	ofHistory := map[string]Standing{}
	for _, c := range cases {
		known := ofHistory[histories.find(c.ID)]
		ofHistory[histories.find(c.ID)] = Standing{known.Running || c.Running, known.Party || c.Party, known.Reviewed || c.Reviewed}
	}
	ofRelated := map[string]Standing{}
	for _, c := range cases {
		if history := ofHistory[histories.find(c.ID)]; history.Running {
			ofRelated[related.find(c.ID)] = Standing{Running: true, Reviewed: history.Reviewed || ofRelated[related.find(c.ID)].Reviewed}
		}
	}
	standings := make(map[string]Standing, len(cases))
	for _, c := range cases {
		history, all := ofHistory[histories.find(c.ID)], ofRelated[related.find(c.ID)]
		// An audit names the reviewers of what it audits, as conflicted.
		standings[c.ID] = Standing{all.Running, history.Party || standings[c.Audits].Party, history.Reviewed || all.Reviewed}
	}
	return standings
}

// A partition groups names into sets: a union-find, from each name to its parent.
type partition map[string]string

// find returns the name that stands for a name's set.
func (p partition) find(name string) string {
	for p[name] != "" {
		parent := p[name]
		p[name] = cmp.Or(p[parent], parent) // shortens the path for the next call
		name = parent
	}
	return name
}

// join merges the sets of two names, unless the second is empty.
func (p partition) join(a, b string) {
	if a, b = p.find(a), p.find(b); b != "" && a != b {
		p[a] = b
	}
}
