package audit

import (
	"fmt"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/run"
	"github.com/assize/assize/internal/cache"
	"github.com/assize/assize/internal/events"
)

// History returns an aggregate's commits as they are stored, from its first. They may go beyond
// those that have been checked.
type History func(aggregate string) ([][]byte, error)

// A state is what an aggregate's checked commits add up to. It holds users' texts, so it is only
// cached. At most one of process, run, plan and contract is set.
type state struct {
	*chain
	process  *aggregate.Process
	run      *run.Run
	plan     *aggregate.Plan
	contract *run.Contract
	bytes    int
}

// state returns an aggregate's state, from the cache or from its history. The state is empty if
// the aggregate has none, or if l.failure is set.
func (l *Log) state(name string) *state {
	if cached, ok := l.states.Get(name); ok {
		return cached
	}
	chain := l.chains[name]
	if chain == nil || !chain.hasState || l.failure != nil {
		return &state{chain: chain}
	}
	s := &state{chain: chain}
	stored, err := l.history(name)
	if err == nil {
		err = l.rebuild(name, s, stored)
	}
	if err != nil {
		l.failure = fmt.Errorf("read %s again: %w", name, err)
		return &state{chain: chain}
	}
	l.keep(name, s)
	return s
}

func (l *Log) document(id string) *state { return l.state(events.Documents.Aggregate(id)) }

// keep caches a state, unless it is empty. It then counts the state's document as used, so that a
// document is not evicted while a cached state still holds it in memory.
func (l *Log) keep(name string, s *state) {
	if s.hasState = s.process != nil || s.run != nil || s.plan != nil || s.contract != nil; !s.hasState {
		return
	}
	l.states.Put(name, s, s.bytes)
	if s.process != nil {
		l.states.Get(events.Documents.Aggregate(s.process.Plan.ID))
	} else if s.run != nil {
		l.states.Get(events.Documents.Aggregate(s.run.ContractID))
	}
}

// rebuild applies the commits that have been checked. It does not judge them again, because the
// head's hash proves that they are the same.
func (l *Log) rebuild(name string, s *state, stored [][]byte) (err error) {
	var head events.Head
	commits := make([]*ev.Commit, min(uint64(len(stored)), s.head.Version))
	for i := range commits {
		if commits[i], head, err = head.Open(name, stored[i]); err != nil {
			return err
		}
		s.bytes += cache.CommitBytes(len(stored[i]))
	}
	if head != s.head {
		return fmt.Errorf("%w %d: it is not the one that the audit read before", events.ErrUnreadable, s.head.Version)
	}
	if id, ok := events.Documents.ID(name); ok {
		_ = s.takeDocument(id, commits[0]) // any fault was reported the first time
		return nil
	}
	var apply func(*ev.Commit) error
	if id, ok := events.Runs.ID(name); ok {
		contractID := commits[0].Events[0].GetRunStarted().GetContractId()
		s.run = run.New(id, contractID, l.document(contractID).contract)
		apply = s.run.Apply
	} else {
		s.process = aggregate.New(l.document(commits[0].Events[0].GetProcessStarted().GetProtocolId()).plan)
		s.process.StartsUnder, apply = commits[0].RulesVersion, s.process.Apply
	}
	err = l.failure // of reading the document
	for i := 0; err == nil && i < len(commits); i++ {
		err = apply(commits[i])
	}
	return err
}
