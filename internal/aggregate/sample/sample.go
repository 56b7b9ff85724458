// Package sample is the aggregate of one audit sample: which processes could be drawn, and which
// were. The engine and the audit both draw with it. It is pure.
package sample

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/history"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
)

const (
	maxSize       = 1000
	maxSeedLength = 255
)

// Request is what someone asks to have drawn: a SampleDrawn without its results.
type Request struct{ *ev.SampleDrawn }

// Check refuses a request that cannot be drawn. purpose is that of its protocol.
func (r Request) Check(purpose string) error {
	var problems refusal.Problems
	problems.RequiredText("/seed", r.Seed, maxSeedLength)
	if r.Size < 1 || r.Size > maxSize {
		problems.Add("out_of_range", "/size", "is %d, and must be from 1 to %d", r.Size, maxSize)
	}
	if status := r.Filter.GetStatus(); status == aggregate.Running || status == aggregate.Cancelled {
		problems.Add("invalid", "/filter/status", "must be completed or inconclusive: no other process has an outcome to audit")
	}
	if purpose != "audit" {
		problems.Add("wrong_purpose", "/protocol_id", "names a protocol whose purpose is %s, and it must be audit", purpose)
	}
	return problems.Refuse(refusal.InvalidRequest, "no audit was started")
}

// A Candidate is one process, as far as it bears on a draw.
type Candidate struct {
	history.Entry
	ProtocolID, CampaignID, SubjectID, SubmitterID string
	// ReviewerIDs are all who have or had an assignment.
	ReviewerIDs []string
}

// CandidateOf returns a process as a candidate. slugs are all that its protocol has held.
func CandidateOf(progress *v1.Process, slugs []string) Candidate {
	subject := progress.Subject
	c := Candidate{aggregate.EntryOf(progress, slugs), progress.ProtocolId, subject.CampaignId, subject.Id, subject.SubmitterUserId, nil}
	for _, assignment := range progress.Assignments {
		c.ReviewerIDs = append(c.ReviewerIDs, assignment.UserId)
	}
	slices.Sort(c.ReviewerIDs)
	c.ReviewerIDs = slices.Compact(c.ReviewerIDs)
	return c
}

// Suits reports whether a process is of a kind that may be drawn. An audit may be drawn only if the
// filter names a protocol other than the sample's own, so a sample never draws its own audits.
func (r Request) Suits(c Candidate) bool {
	return !c.Audit || (r.Filter.GetProtocolId() != "" && r.Filter.GetProtocolId() != r.ProtocolId)
}

// Selects reports whether a process suits, and matches the filter.
func (r Request) Selects(c Candidate) bool {
	f := r.Filter
	return r.Suits(c) && matches(f.GetStatus(), c.Status) && matches(f.GetOutcome(), c.Outcome) && matches(f.GetProtocolId(), c.ProtocolID) &&
		matches(f.GetCampaignId(), c.CampaignID) && matches(f.GetSubjectId(), c.SubjectID) && matches(f.GetSubmitterUserId(), c.SubmitterID) &&
		(f.GetReviewerUserId() == "" || slices.Contains(c.ReviewerIDs, f.ReviewerUserId))
}

func matches[T comparable](wanted, got T) bool {
	var unset T
	return wanted == unset || wanted == got
}

// Among returns the ids of those that can be drawn among all the processes with one subject id,
// given oldest first: the current ones that have an outcome, and that the request selects.
func (r Request) Among(candidates []Candidate) (ids []string) {
	entries, selected := make([]history.Entry, len(candidates)), map[string]bool{}
	for i, c := range candidates {
		entries[i] = c.Entry
		if r.Selects(c) && (c.Status == aggregate.Completed || c.Status == aggregate.Inconclusive) {
			selected[c.ID] = true
		}
	}
	if len(selected) == 0 {
		return nil
	}
	for _, h := range history.Split(entries) {
		if id := h[h.Current()].ID; selected[id] {
			ids = append(ids, id)
		}
	}
	return ids
}

// Draw draws from the population that the log had at a sequence. It takes the first by the SHA-256
// of the seed, a newline and the id, so a larger sample extends a smaller one.
func (r Request) Draw(population []string, logSequence uint64) *ev.SampleDrawn {
	byRank := make(map[string]string, len(population))
	for _, id := range population {
		rank := sha256.Sum256([]byte(r.Seed + "\n" + id))
		byRank[string(rank[:])] = id
	}
	drawn := proto.CloneOf(r.SampleDrawn)
	drawn.LogSequence, drawn.Population, drawn.ProcessIds = logSequence, uint64(len(population)), nil
	for _, rank := range slices.Sorted(maps.Keys(byRank))[:min(int(r.Size), len(byRank))] {
		drawn.ProcessIds = append(drawn.ProcessIds, byRank[rank])
	}
	return drawn
}

// IDOf derives a sample's id from everything but its log sequence, so a repeated request that draws
// the same processes finds the first sample.
func IDOf(drawn *ev.SampleDrawn) string {
	f := drawn.Filter
	return events.SampleID.Derive(append([]string{
		drawn.ProtocolId, drawn.CampaignId, drawn.Seed, fmt.Sprint(drawn.Size), fmt.Sprint(drawn.Population), fmt.Sprint(drawn.WithoutReports),
		events.Word(f.GetStatus()), events.Word(f.GetOutcome()),
		f.GetProtocolId(), f.GetCampaignId(), f.GetSubjectId(), f.GetSubmitterUserId(), f.GetReviewerUserId(),
	}, drawn.ProcessIds...)...)
}

// State is a sample after some commits. Drawn is nil before the first.
type State struct {
	Drawn    *ev.SampleDrawn
	Finished bool
}

// Record records a draw. A repeat gives no events.
func (s *State) Record(drawn *ev.SampleDrawn) []*ev.Event {
	if s.Drawn != nil {
		return nil
	}
	return events.Wrap(drawn)
}

// Finish records that no more of the audits will be started. A repeat gives no events.
func (s *State) Finish() []*ev.Event {
	if s.Drawn == nil || s.Finished {
		return nil
	}
	return events.Wrap(new(ev.SampleFinished))
}

// Apply updates the state with a commit.
func (s *State) Apply(commit *ev.Commit) error {
	for _, event := range commit.Events {
		switch events.OfSample(event) {
		case events.SampleDrawn:
			s.Drawn = event.GetSampleDrawn()
		case events.SampleFinished:
			s.Finished = true
		default:
			return events.Misplaced(commit, event)
		}
	}
	return nil
}
