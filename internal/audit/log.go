package audit

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"iter"
	"time"

	"filippo.io/torchwood"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/catalog"
	"github.com/assize/assize/internal/aggregate/run"
	"github.com/assize/assize/internal/audit/publiclog"
	"github.com/assize/assize/internal/cache"
	"github.com/assize/assize/internal/events"
)

// Log checks a whole log, one commit at a time in the log's order. It forgets a process once that
// has ended. Of the other aggregates it caches the states, and keeps little more than the heads.
// It keeps a short entry for each process, by which to check later ones' histories and samples.
type Log struct {
	// Processes is how many processes have been started.
	Processes uint64
	// Notices describe valid commits that an auditor should know about. The caller may empty the list.
	Notices []*v1.Finding

	// format is the highest format version so far, and formatSince is the time of the first commit that had it.
	format      uint32
	formatSince time.Time

	// tree holds every commit so far, so its size is the sequence of the one being checked.
	tree    publiclog.Edge
	notes   notes
	samples samples
	past    *past
	catalog *catalog.State
	chains  map[string]*chain
	states  *cache.Cache[string, *state]
	history History
	// finished names the aggregates that can have no more commits. They have no chain.
	finished map[string]struct{}
	// subjects holds every process so far, by its subject's id.
	subjects map[string][]*started
	// ids holds one copy of each id that the entries of many processes share.
	ids map[string]string
	// failure is why a state could not be rebuilt, after which nothing more can be checked.
	failure error
}

// A chain is one aggregate as far as it has been checked.
type chain struct {
	head events.Head
	// reviewed is how the process of a run's stage ended, until the run records that.
	reviewed *ev.StageReviewed
	// answeredWith lists the tokens from someone other than the reviewer that have given answers in a process.
	answeredWith []*othersToken
	// digest is that of a process when its state was last evicted.
	digest Digest
	// hasState is set once the aggregate has a state, whether or not that is still cached.
	hasState bool
	// broken is set after a fault that makes the aggregate's later commits impossible to check.
	broken bool
}

// Checked is a process as far as it has been checked.
type Checked struct {
	ID     string
	Head   events.Head
	Digest func() Digest
}

func checked(p *aggregate.Process, head events.Head) *Checked {
	return &Checked{p.Progress.Id, head, func() Digest { return DigestOf(p) }}
}

// A Digest is a hash by which two copies of a process are compared. It is valid within one run of the program.
type Digest [sha256.Size]byte

// DigestOf returns the digest of as much of a process as aggregate.Recall gives.
func DigestOf(p *aggregate.Process) Digest {
	parts, hash := []proto.Message{p.Progress, &ev.Subject{Metadata: p.Started.Subject.Metadata}}, sha256.New()
	for _, assignment := range p.Progress.Assignments {
		parts = append(parts, p.Answer(assignment.Id), p.Usage(assignment.Id), &ev.ClaimDeclined{Reason: p.DeclineReason(assignment.Id)})
	}
	for _, part := range parts {
		encoded, _ := proto.MarshalOptions{Deterministic: true}.Marshal(part) // it fails only on text that could not have been decoded
		hash.Write(protowire.AppendBytes(nil, encoded))
	}
	return Digest(hash.Sum(nil))
}

// NewLog returns a checker that has seen nothing. It caches up to maxStateBytes of states, and
// rebuilds the others from history when it needs them.
func NewLog(maxStateBytes int, history History) *Log {
	l := &Log{
		notes: newNotes(), samples: newSamples(), past: newPast(), catalog: catalog.New(), chains: map[string]*chain{}, states: cache.New[string, *state](maxStateBytes),
		history: history, finished: map[string]struct{}{}, subjects: map[string][]*started{}, ids: map[string]string{},
	}
	l.states.Evicted = func(evicted *state) {
		if evicted.process != nil {
			evicted.digest = DigestOf(evicted.process)
		}
	}
	return l
}

// Take checks the next commit of the log. It returns the process if the commit ended one, and a
// Difference if the commit is wrong. A broken aggregate is reported once, and its later commits
// are skipped. After an error, which comes from reading the history, the audit cannot go on.
func (l *Log) Take(name string, data []byte) (ended *Checked, wrong *Difference, err error) {
	l.tree.Add(sha256.Sum256(data))
	if l.chains[name] == nil {
		l.chains[name] = new(chain)
		// NATS refuses such a commit, but the operator decides what an export and the public log hold.
		if _, l.chains[name].broken = l.finished[name]; l.chains[name].broken {
			return nil, &Difference{name, 1, fmt.Errorf("the log has a second history for it, from sequence %d, after its first had ended", l.tree.Size)}, nil
		}
	}
	if l.chains[name].broken {
		return nil, nil, nil
	}
	s := l.state(name)
	if l.failure != nil {
		return nil, nil, l.failure
	}
	l.states.Take(name) // so that it is not evicted while it changes
	version := s.head.Version + 1
	commit, head, fault := s.head.Next(name, data)
	if s.head, s.broken = head, fault != nil; fault == nil {
		s.bytes += cache.CommitBytes(len(data))
		fault = cmp.Or(l.check(s, commit), l.checkFormat(commit))
	}
	switch {
	case s.broken && s.plan == nil && s.contract == nil:
		s.hasState = false
	case s.process != nil && s.process.Progress.Status != aggregate.Running:
		ended = checked(s.process, s.head)
		l.finish(name)
		if parent := l.parent(s.process); parent != nil {
			parent.reviewed = run.Reviewed(s.process, s.head)
		}
	// A cancelled run is kept: its process may yet be started, and then cancelled.
	case s.run != nil && s.run.Status != run.Running && s.run.Status != run.Cancelled:
		l.finish(name)
	default:
		l.keep(name, s)
	}
	if fault == nil || l.failure != nil {
		return ended, nil, l.failure
	}
	if difference, ok := errors.AsType[*Difference](fault); ok {
		return ended, difference, nil
	}
	return ended, &Difference{name, version, fault}, nil
}

func (l *Log) finish(name string) {
	delete(l.chains, name)
	l.finished[name] = struct{}{}
}

// Head returns the name, size and root that the public log has after the commits so far.
func (l *Log) Head() torchwood.Checkpoint {
	return torchwood.Checkpoint{Origin: l.past.now.Origin, Tree: l.tree.Tree()}
}

// Running yields the processes that have not ended and whose chains are not broken.
func (l *Log) Running() iter.Seq[*Checked] {
	return func(yield func(*Checked) bool) {
		for name, chain := range l.chains {
			id, isProcess := events.Processes.ID(name)
			if !isProcess || !chain.hasState {
				continue
			}
			process := &Checked{id, chain.head, func() Digest { return chain.digest }}
			if cached, ok := l.states.Get(name); ok {
				process = checked(cached.process, chain.head)
			}
			if !yield(process) {
				return
			}
		}
	}
}

// checkFormat refuses an older format once the log has a newer one. Otherwise a
// writer could choose the version whose rules suit it.
func (l *Log) checkFormat(commit *ev.Commit) error {
	at := commit.Time.AsTime()
	if commit.FormatVersion > l.format {
		l.format, l.formatSince = commit.FormatVersion, at
	}
	if commit.FormatVersion < l.format && at.Sub(l.formatSince).Abs() > staleness {
		return fmt.Errorf("it has format version %d, and the log has had version %d since %s", commit.FormatVersion, l.format, instant(l.formatSince))
	}
	return nil
}

func (l *Log) check(s *state, commit *ev.Commit) error {
	if at := commit.Time.AsTime(); at.After(l.notes.latest) {
		l.notes.latest = at
	}
	if _, ok := events.Processes.ID(commit.Aggregate); ok {
		return l.process(s, commit)
	}
	if id, ok := events.Runs.ID(commit.Aggregate); ok {
		return l.run(s, id, commit)
	}
	if id, ok := events.Documents.ID(commit.Aggregate); ok {
		return cmp.Or(s.takeDocument(id, commit), l.checkPublisher(commit))
	}
	if id, ok := events.Samples.ID(commit.Aggregate); ok {
		return l.sample(id, commit)
	}
	switch commit.Aggregate {
	case events.Directory:
		defer l.noteDirectory(commit)
		return l.past.take(commit)
	case events.Catalog:
		return l.listing(commit)
	}
	return errors.New("there is no such kind of aggregate")
}

func (l *Log) process(s *state, commit *ev.Commit) error {
	if s.process == nil {
		l.Processes++
		id := commit.Events[0].GetProcessStarted().GetProtocolId()
		plan := l.document(id).plan
		if _, err := l.catalog.Protocols().Get(id); err != nil || plan == nil {
			s.broken = true
			return errors.New("it does not start a published protocol")
		}
		s.process = aggregate.New(plan)
	}
	if err := Redecide(s.process, commit); err != nil {
		s.broken = true
		return err
	}
	parent := l.parent(s.process)
	ordered := parent != nil && parent.run.Status == run.Cancelled
	inputs := l.checkInputs(s.process, commit)
	if retried := s.process.Started.Subject.RetriedProcessId; commit.Version == 1 && retried != "" {
		ordered = inputs == nil && s.process.Started.Retry != nil && aggregate.AwaitsSuccessor(l.ended(s.process, retried).process.Progress)
	}
	if subject := s.process.Started.Subject; commit.Version == 1 && subject.AuditedProcessId != "" && subject.RetriedProcessId == "" {
		inputs = cmp.Or(inputs, l.drawn(s.process, commit))
		ordered = access.VersionOf(commit).RecordsSamples
	}
	l.keepProgress(s.process, commit)
	l.noteProcess(s.process, commit)
	return cmp.Or(inputs, l.past.checkAuthority(commit, func(event *ev.Event) access.Authority { return access.ProcessAuthority(event, ordered) }))
}
