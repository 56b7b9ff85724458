package audit

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/history"
	"github.com/assize/assize/internal/aggregate/sample"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/quote"
)

// started is what the audit keeps of every process.
type started struct {
	// Candidate lacks its slugs, which can change. It is brought up to date when the process ends.
	sample.Candidate
	// These are in Unix nanoseconds. An ending at a deadline can be recorded long after it.
	startedAt, endedAt, endRecordedAt int64
	// startSeq and endSeq are the log's sequences of its first commit and, once it has ended, its last.
	startSeq, endSeq uint64
}

// keepProgress keeps a process's start and its ending.
func (l *Log) keepProgress(process *aggregate.Process, commit *ev.Commit) {
	progress := process.Progress
	if commit.Version > 1 && progress.Status == aggregate.Running {
		return
	}
	known := l.find(progress, progress.Id)
	if known == nil {
		known = &started{startedAt: progress.StartedAt.AsTime().UnixNano(), startSeq: uint64(l.tree.Size)}
		l.subjects[progress.Subject.Id] = append(l.subjects[progress.Subject.Id], known)
	}
	known.Candidate, known.endedAt = sample.CandidateOf(progress, nil), progress.EndedAt.AsTime().UnixNano()
	known.ProtocolID, known.CampaignID, known.SubmitterID = l.shared(known.ProtocolID), l.shared(known.CampaignID), l.shared(known.SubmitterID)
	for i, id := range known.ReviewerIDs {
		known.ReviewerIDs[i] = l.shared(id)
	}
	if progress.Status != aggregate.Running {
		known.endSeq, known.endRecordedAt = uint64(l.tree.Size), commit.Time.AsTime().UnixNano()
	}
}

// shared interns an id, so that the entries of many processes hold one copy of it.
func (l *Log) shared(id string) string {
	if _, known := l.ids[id]; !known {
		l.ids[id] = id
	}
	return l.ids[id]
}

// find returns the process that has this id and the same subject id as other, or nil.
func (l *Log) find(other *v1.Process, id string) *started {
	for _, known := range slices.Backward(l.subjects[other.Subject.Id]) {
		if known.ID == id {
			return known
		}
	}
	return nil
}

// earlier checks that a start records its subject's history as it stood. Two engines can start at
// once, so a start may have missed the last moment's changes. A process that it missed is noted.
func (l *Log) earlier(process *aggregate.Process, commit *ev.Commit) error {
	progress, recorded := process.Progress, process.Started.EarlierProcesses
	var entries []history.Entry
	byID := map[string]*started{}
	for _, known := range l.subjects[progress.Subject.Id] {
		entry := known.Entry
		entry.Slugs, _ = l.catalog.SlugsHeld(known.ProtocolID) // its start was checked against the catalog
		entries, byID[known.ID] = append(entries, entry), known
	}
	slugs, _ := l.catalog.SlugsHeld(progress.ProtocolId)
	actual, recently := history.Before(entries, aggregate.EntryOf(progress, slugs)), commit.Time.AsTime().Add(-staleness).UnixNano()
	if l.noteRerun(process, commit, actual); !process.Rules().KeepsHistory {
		return nil
	}
	count := int(process.Started.EarlierProcessCount)
	if count > len(actual) {
		return fmt.Errorf("it records %s, and its subject had %d", quote.Count(count, "earlier process"), len(actual))
	}
	for _, missed := range actual[count:] {
		if byID[missed.ID].startedAt < recently {
			return fmt.Errorf("it does not record %s, an earlier process of its subject", missed.ID)
		}
		l.note(noteRerun, commit, "it does not record %s, which started on the same subject at %s", missed.ID, instant(time.Unix(0, byID[missed.ID].startedAt)))
	}
	for i, entry := range actual[count-len(recorded) : count] {
		known, said := byID[entry.ID], recorded[i]
		stillRunning := said.Status == aggregate.Running && said.Outcome == 0 && known.endedAt >= recently
		if said.ProcessId != known.ID || (!stillRunning && (said.Status != known.Status || said.Outcome != known.Outcome)) {
			return fmt.Errorf("it records the earlier process {%v}, and the log has %s, %s %s", said, known.ID, events.Word(known.Status), events.Word(known.Outcome))
		}
	}
	return nil
}

// retry checks that a successor's start is what the retried process and the directory give.
func (l *Log) retry(process *aggregate.Process, commit *ev.Commit) error {
	started := process.Started
	if started.Retry == nil {
		return nil
	}
	earlier := l.ended(process, started.Subject.RetriedProcessId).process
	if earlier == nil {
		return errors.New("it retries a process that had not ended, or that has another subject")
	}
	if aggregate.AwaitsSuccessor(earlier.Progress) && !proto.Equal(earlier.Progress.ReplacingRetry, started.Retry) {
		return errors.New("its retry is not the one that cancelled the process before it")
	}
	dir, err := l.past.at(started.DirectoryVersion, commit)
	if err != nil {
		return err
	}
	expected, err := process.Plan.RetryOf(earlier, started.Retry)
	if err != nil {
		return fmt.Errorf("the rules refuse its retry: %w", err)
	}
	switch expected.Consult(process.Plan, dir); {
	case !proto.Equal(expected.Subject, started.Subject):
		return errors.New("its subject is not that of the process that it retries")
	case !slices.EqualFunc(expected.EarlierAnswers, started.EarlierAnswers, func(a, b *ev.EarlierAnswer) bool { return proto.Equal(a, b) }):
		return errors.New("its earlier answers are not those of the process that it retries")
	case !slices.EqualFunc(expected.EarlierReaders, started.EarlierReaders, func(a, b *ev.EarlierReaders) bool { return proto.Equal(a, b) }):
		return errors.New("its earlier readers are not those of the process that it retries")
	}
	return earlier.CheckChange(commit.Events)
}

// carried checks a carried answer against the process that it came from. That process's own carried
// answers were checked in the same way, so this reaches the commit that first recorded it.
func (l *Log) carried(process *aggregate.Process, carried *ev.AnswerCarried) error {
	from := process.Assignment(carried.AssignmentId).CarriedFromProcessId
	source := l.ended(process, from)
	if source.process == nil {
		return fmt.Errorf("it carries an answer from %s, which had not ended, or which has another subject", from)
	}
	expected, err := source.process.CarryOf(carried.AssignmentId, source.head)
	switch {
	case err != nil:
		return err
	case !proto.Equal(expected.Answer, carried.Answer):
		return fmt.Errorf("the answer that it carries is not the one that %s holds", from)
	case !proto.Equal(expected.Origin, carried.Origin):
		return fmt.Errorf("it gives the answer's origin as {%v}, and the log has {%v}", carried.Origin, expected.Origin)
	}
	return nil
}

// ended reads again a process that has been checked to its end, on the same subject as another. The
// state is empty if there is no such process, or if l.failure is set.
func (l *Log) ended(other *aggregate.Process, id string) *state {
	known, key := l.find(other.Progress, id), "ended "+id
	if known == nil || known.Status == aggregate.Running {
		return new(state)
	}
	if cached, ok := l.states.Get(key); ok {
		return cached
	}
	name, s := events.Processes.Aggregate(id), &state{chain: new(chain)}
	stored, err := l.history(name)
	if err == nil && len(stored) > 0 {
		s.head = events.Head{Version: uint64(len(stored)), Hash: sha256.Sum256(stored[len(stored)-1])}
		err = l.rebuild(name, s, stored)
	}
	if err != nil {
		l.failure = fmt.Errorf("read %s again: %w", name, err)
		return new(state)
	}
	l.states.Put(key, s, s.bytes)
	return s
}
