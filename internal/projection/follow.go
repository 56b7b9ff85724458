package projection

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/mod/sumdb/tlog"
	"google.golang.org/protobuf/proto"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/descriptors"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/store"
)

const (
	// saveInterval lets a busy process's commits share one write of its row.
	saveInterval = 250 * time.Millisecond
	// retryPause is how long the view waits before it follows the log again after a failure.
	retryPause = 250 * time.Millisecond
	// maxUnsavedBytes is how much may wait in memory before the view stops reading the log until
	// it is saved. A process or a run counts as rowBytes, and partyBytes for each conflicted user.
	maxUnsavedBytes = 32 << 20
	rowBytes        = 4096
	partyBytes      = 32
)

// tracked is a process that has changed since its row was written.
type tracked struct {
	seq      uint64
	head     events.Head
	headSeq  uint64 // set by each commit, and not read back from the row
	plan     *aggregate.Plan
	progress *v1.Process
	votes    []byte
	// The rest describe the rows as written, or being written.
	savedVersion  uint64
	savedScores   []scoreRow
	savedStatuses []v1.AssignmentStatus
}

// bytesOf estimates the memory of a process's progress, from what never changes in it.
func bytesOf(progress *v1.Process) int {
	return rowBytes + partyBytes*len(progress.Subject.GetConflictedUserIds())
}

// Run follows the log until ctx ends. It stops, with an error, at a commit that
// it cannot read: a view with a hole would give wrong answers. It outlasts
// failures of its own file, which Health reports meanwhile.
func (v *View) Run(ctx context.Context) error {
	var saver sync.WaitGroup
	defer saver.Wait()
	running, stop := context.WithCancel(ctx)
	defer stop()
	saver.Go(func() { v.keepSaving(running) })
	if err := v.keepFollowing(running); ctx.Err() == nil {
		return fmt.Errorf("the projector stopped after sequence %d: %w", v.folded.load(), err)
	}
	return nil
}

// keepFollowing follows the log again after each failure that may pass. Any other failure must
// happen twice in a row at one place, because the log looks damaged while no file can be opened,
// and such a shortage may be over by the time it is checked for.
func (v *View) keepFollowing(ctx context.Context) error {
	for suspected, warned := false, false; ; {
		from := v.folded.load()
		var taking error
		err := v.repo.Log.Follow(ctx, from, func(entries []store.Entry) error {
			taking = v.take(ctx, entries)
			return taking
		})
		if v.folded.load() > from {
			suspected, warned = false, false
		}
		switch {
		case ctx.Err() != nil || v.poisoned:
			return err
		case codeOf(taking) != 0:
			suspected = false
			v.health.note(reading, err)
		case descriptors.RanOut(err) || store.Unreachable(taking):
			if !warned {
				v.logger.Warn("the view cannot read the log; it will try again", "cause", err)
			}
			suspected, warned = false, true
		case suspected:
			return err
		default:
			suspected = true
		}
		select {
		case <-ctx.Done():
		case <-time.After(retryPause):
		}
	}
}

func (v *View) take(ctx context.Context, entries []store.Entry) error {
	waiting, err := v.foldAll(ctx, entries)
	if err != nil {
		return err
	}
	v.health.note(reading, nil)
	switch {
	case waiting > maxUnsavedBytes:
		return v.awaitSaved(ctx, v.folded.load())
	case waiting > maxUnsavedBytes/4:
		v.hurry()
	}
	return nil
}

// foldAll applies entries, and returns how many bytes wait to be saved.
// After a failure the position covers exactly the entries that were applied.
func (v *View) foldAll(ctx context.Context, entries []store.Entry) (int, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	changed := map[*tracked]struct{}{}
	seq := v.folded.load()
	defer func() {
		for process := range changed {
			v.Board.update(process.seq, process.progress, process.plan)
		}
		v.folded.raise(seq)
	}()
	for _, entry := range entries {
		if id, ok := events.Processes.ID(entry.Aggregate); ok {
			process, err := v.foldProcess(ctx, id, entry)
			if err != nil {
				return 0, err
			}
			changed[process] = struct{}{}
			v.Tree.add(entry.Data, nil)
		} else if err := v.foldOther(entry); err != nil {
			return 0, err
		}
		seq = entry.Seq
	}
	return v.unsavedBytes + v.queuedTexts.bytes + rowBytes*len(v.unsavedRuns) + tlog.HashSize*int(seq-v.saved.load()), nil
}

// foldOther applies a commit of any aggregate other than a process.
func (v *View) foldOther(entry store.Entry) error {
	commit, err := events.Decode(entry.Data)
	if err != nil {
		return fmt.Errorf("%w of %s: %w", events.ErrUnreadable, entry.Aggregate, err)
	}
	v.repo.Directory.Notice(entry)
	v.repo.Catalog.Notice(entry)
	if id, ok := events.Runs.ID(entry.Aggregate); ok {
		v.unsavedRuns = append(v.unsavedRuns, runChangeOf(entry.Seq, id, commit))
		v.queuedFeed = append(v.queuedFeed, announceRun(entry.Seq, commit, id)...)
	}
	for _, event := range commit.Events {
		if changed := event.GetSlugChanged(); changed != nil {
			v.queuedSlugs = append(v.queuedSlugs, changed.ProtocolId)
		}
	}
	if id, ok := events.Samples.ID(entry.Aggregate); ok {
		v.queuedSamples.noteSample(id, commit)
	}
	v.Tree.add(entry.Data, commit)
	return nil
}

func (v *View) foldProcess(ctx context.Context, id string, entry store.Entry) (*tracked, error) {
	process := v.unsaved[id]
	if process == nil {
		var err error
		if process, err = v.load(ctx, id, entry.Seq); err != nil {
			return nil, err
		}
	}
	commit, head, err := process.head.Open(entry.Aggregate, entry.Data)
	if err != nil {
		return nil, err
	}
	if process.plan == nil {
		if process.plan, err = v.repo.PlanOf(ctx, commit); err != nil {
			return nil, err
		}
	}
	progress, err := aggregate.Track(process.progress, process.plan, commit)
	if err == nil {
		err = v.queuedTexts.take(process, progress, commit)
	}
	if err != nil {
		v.poisoned = true
		return nil, err
	}
	if v.unsaved[id] == nil {
		v.unsavedBytes += bytesOf(progress)
		v.unsavedBySubject[progress.Subject.Id] = append(v.unsavedBySubject[progress.Subject.Id], process)
	}
	process.head, process.headSeq, process.progress, v.unsaved[id] = head, entry.Seq, progress, process
	v.queuedFeed = append(v.queuedFeed, process.announce(commit)...)
	return process, nil
}

// load returns a process from its row or, if it has none, an empty one that starts at seq.
func (v *View) load(ctx context.Context, id string, seq uint64) (*tracked, error) {
	process := &tracked{progress: new(v1.Process)}
	var hash, progress []byte
	err := v.find.QueryRowContext(context.WithoutCancel(ctx), id).Scan(&process.seq, &process.head.Version, &hash, &process.votes, &progress)
	if errors.Is(err, sql.ErrNoRows) {
		return &tracked{seq: seq}, nil
	}
	if err == nil {
		err = proto.Unmarshal(progress, process.progress)
	}
	if err != nil {
		return nil, fmt.Errorf("read %s from the view: %w", id, err)
	}
	copy(process.head.Hash[:], hash)
	process.savedVersion = process.head.Version
	for _, assignment := range process.progress.Assignments {
		process.savedStatuses = append(process.savedStatuses, assignment.Status)
	}
	if process.plan, err = v.repo.Plan(ctx, process.progress.ProtocolId); err == nil {
		process.savedScores, err = process.scoreRows()
	}
	return process, err
}
