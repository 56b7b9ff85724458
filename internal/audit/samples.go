package audit

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/sample"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/quote"
)

// samples is what the audit keeps in order to draw samples again, and to match audits with them.
type samples struct {
	// slugs holds, for each protocol, every slug that it had had at each sequence of the log.
	slugs map[string]timeline[[]string]
	// awaited holds the audits that have been drawn and not started, by their ids.
	awaited map[string]draw
	// undrawn are the audits of a version that recorded no sample.
	undrawn []string
}

// A draw is one process in a sample, and what each sample that drew it asked of its audit.
type draw struct {
	sampleID, processID string
	asked               []*ev.SampleDrawn
}

// maxDrawTime is the longest that an engine takes from reading a population to recording its sample.
const maxDrawTime = 15*time.Minute + staleness

func newSamples() samples {
	return samples{slugs: map[string]timeline[[]string]{}, awaited: map[string]draw{}}
}

// keepSlugs keeps the slugs of the protocols that a commit of the catalog has changed.
func (l *Log) keepSlugs(commit *ev.Commit) {
	for _, event := range commit.Events {
		id := cmp.Or(event.GetProtocolPublished().GetProtocolId(), event.GetSlugChanged().GetProtocolId())
		if slugs, err := l.catalog.SlugsHeld(id); err == nil {
			l.samples.slugs[id] = append(l.samples.slugs[id], moment[[]string]{uint64(l.tree.Size), slugs})
		}
	}
}

// sample checks a commit of a sample. For the first commit, it makes the draw again and compares.
func (l *Log) sample(id string, commit *ev.Commit) error {
	drawn, authority := commit.Events[0].GetSampleDrawn(), l.past.checkAuthority(commit, access.SampleAuthority)
	if commit.Version > 1 {
		return cmp.Or(compare((&sample.State{Drawn: new(ev.SampleDrawn), Finished: commit.Version > 2}).Finish(), commit.Events), authority)
	}
	if drawn == nil || id != sample.IDOf(drawn) || drawn.LogSequence >= uint64(l.tree.Size) {
		return errors.New("it does not record a draw from the log before it, under that draw's id")
	}
	l.note(noteSample, commit, "%s drew %d of %s to audit under %s, with the seed %q of their own choice and the filter {%v}, from the log as it was %s before",
		commit.Actor.GetUserId(), len(drawn.ProcessIds), quote.Count(drawn.Population, "process"), drawn.ProtocolId, drawn.Seed, drawn.Filter, quote.Count(uint64(l.tree.Size)-drawn.LogSequence, "commit"))
	for _, processID := range drawn.ProcessIds {
		auditID := aggregate.AuditID(drawn.ProtocolId, processID)
		if _, ended := l.finished[events.Processes.Aggregate(auditID)]; !ended && l.chains[events.Processes.Aggregate(auditID)] == nil {
			l.samples.awaited[auditID] = draw{id, processID, append(l.samples.awaited[auditID].asked, drawn)}
		}
	}
	request, plan := sample.Request{SampleDrawn: drawn}, l.document(drawn.ProtocolId).plan
	if plan == nil {
		return errors.New("it names no published protocol")
	}
	if err := request.Check(plan.Purpose); err != nil {
		return fmt.Errorf("the rules refuse it: %w", err)
	}
	population, err := l.population(request, commit.Time.AsTime())
	if err != nil {
		return err
	}
	again := request.Draw(population, drawn.LogSequence)
	if !proto.Equal(again, drawn) {
		return fmt.Errorf("it drew %s of %s, and its seed draws %s of %d", some(drawn.ProcessIds), quote.Count(drawn.Population, "process"), some(again.ProcessIds), again.Population)
	}
	return cmp.Or(compare(events.Wrap(again), commit.Events), authority)
}

// population returns the processes that could be drawn at a sample's sequence. It fails if that
// sequence was too old at the sample's time, as one that was chosen to leave a process out would be.
func (l *Log) population(request sample.Request, at time.Time) (ids []string, err error) {
	var then []sample.Candidate
	for _, onSubject := range l.subjects {
		then = then[:0]
		for _, known := range onSubject {
			candidate := known.Candidate
			if candidate.Slugs = l.samples.slugs[known.ProtocolID].at(request.LogSequence); known.endSeq > request.LogSequence {
				if at.Sub(time.Unix(0, known.endRecordedAt)) > maxDrawTime {
					return nil, fmt.Errorf("it was drawn from the log as it stood before %s ended, which was long before", known.ID)
				}
				candidate.Status = aggregate.Running
			}
			if known.startSeq <= request.LogSequence {
				then = append(then, candidate)
			}
		}
		ids = append(ids, request.Among(then)...)
	}
	return ids, nil
}

// drawn checks that a sample drew the process that an audit starts on, and that the audit has its subject.
func (l *Log) drawn(audit *aggregate.Process, commit *ev.Commit) error {
	id, subject := audit.Progress.Id, audit.Started.Subject
	if !access.VersionOf(commit).RecordsSamples {
		l.samples.undrawn = append(l.samples.undrawn, id)
		return nil
	}
	drawn := l.samples.awaited[id]
	if drawn.processID != subject.AuditedProcessId {
		return errors.New("it audits a process that no sample drew")
	}
	delete(l.samples.awaited, id)
	audited := l.ended(audit, subject.AuditedProcessId).process
	if audited == nil || !slices.ContainsFunc(drawn.asked, func(asked *ev.SampleDrawn) bool {
		expected, _ := audit.Plan.AuditOf(audited, asked) // a refusal gives the subject too
		return proto.Equal(expected.Subject, subject)
	}) {
		return errors.New("its subject is not that of the process that it audits, as the sample asked for it")
	}
	return nil
}

// noteUnmatchedAudits notes each sample that lacks audits, and the audits that lack a sample.
func (l *Log) noteUnmatchedAudits() {
	bySample := map[string][]string{}
	for _, missing := range l.samples.awaited {
		bySample[missing.sampleID] = append(bySample[missing.sampleID], missing.processID)
	}
	for _, id := range slices.Sorted(maps.Keys(bySample)) {
		slices.Sort(bySample[id])
		l.note(noteSample, &ev.Commit{Aggregate: events.Samples.Aggregate(id), Version: 1}, "it drew processes whose audits have not started: %s", some(bySample[id]))
	}
	if len(l.samples.undrawn) > 0 {
		l.note(noteSample, nil, "version 1 recorded no seed, so it cannot be checked how these audits were drawn: %s", some(l.samples.undrawn))
	}
}
