package report

import (
	"context"
	"errors"
	"time"

	"filippo.io/torchwood"
	"golang.org/x/sync/semaphore"
	"google.golang.org/protobuf/proto"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/audit"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/projection"
	"github.com/assize/assize/internal/store"
)

const (
	auditReportInterval = 200 * time.Millisecond
	findingsPerReport   = 200
	// maxAuditBytes bounds the states that an audit caches. Audits take turns, so it bounds them all.
	maxAuditBytes = 256 << 20
)

// A logAudit is one pass over the whole log.
type logAudit struct {
	*Service
	lens    *projection.Lens
	checker *audit.Log
	// tree is the view's own, as of the last commit that is audited.
	tree torchwood.Checkpoint
	// seesEverything is set if no process is closed to the reader.
	seesEverything bool
	progress       *v1.AuditLogResponse
	report         func(*v1.AuditLogResponse) error
	reported       time.Time
}

// CheckLog checks every commit so far, and the view against them. It reports
// its progress and what it finds as it goes. It first waits for any other audit to end.
func (s *Service) CheckLog(ctx context.Context, report func(*v1.AuditLogResponse) error) error {
	caller, err := identity.Authorize(ctx, access.AuditLog)
	if err != nil {
		return err
	}
	s.makeAuditing.Do(func() { s.auditing = semaphore.NewWeighted(1) })
	if err := s.auditing.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.auditing.Release(1)
	if err := s.View.SyncBoard(ctx); err != nil {
		return err
	}
	tree, lens := s.View.Tree.Head(), s.View.For(caller)
	seesEverything, err := lens.SeesEverything(ctx) // it also waits until the view's file has that tree
	if err != nil {
		return err
	}
	head := uint64(tree.N)
	checker := audit.NewLog(maxAuditBytes, func(name string) (commits [][]byte, err error) {
		entries, err := s.Repository.Log.Load(ctx, name, 0)
		for _, entry := range entries {
			commits = append(commits, entry.Data)
		}
		return commits, err
	})
	a := &logAudit{Service: s, lens: lens, checker: checker, tree: tree, seesEverything: seesEverything, progress: &v1.AuditLogResponse{Commits: head}, report: report}
	err = s.Repository.Log.Scan(ctx, head, func(entry store.Entry) error { return a.take(ctx, entry) })
	switch {
	case err == nil:
		err = a.finish(ctx, head)
	case errors.Is(err, store.ErrDamaged):
		err = a.find(&v1.Finding{Message: err.Error()})
	}
	if err != nil {
		return err
	}
	a.progress.Done = true
	return a.send()
}

func (a *logAudit) take(ctx context.Context, entry store.Entry) error {
	ended, wrong, err := a.checker.Take(entry.Aggregate, entry.Data)
	if err != nil {
		return err
	}
	a.progress.CommitsChecked, a.progress.Processes = entry.Seq, a.checker.Processes
	if wrong != nil {
		if err := a.find(a.finding(ctx, wrong)); err != nil {
			return err
		}
	}
	if ended != nil {
		if err := a.compareView(ctx, ended, false); err != nil {
			return err
		}
	}
	if entry.Seq%256 == 0 && time.Since(a.reported) > auditReportInterval {
		return a.send()
	}
	return nil
}

// finding converts a difference to a finding. The detail can quote a subject or an answer, so it
// is withheld from a reader who may not see those.
func (a *logAudit) finding(ctx context.Context, wrong *audit.Difference) *v1.Finding {
	found := wrong.Finding()
	if sight, err := a.sightOf(ctx, wrong.Aggregate); err != nil || sight.Level != access.Everything {
		found.Message = "it does not follow from the rules, and is closed to you; ask an auditor who neither reviews nor is a party to it for the detail"
	}
	return found
}

// sightOf returns what the reader may see of the named aggregate.
func (a *logAudit) sightOf(ctx context.Context, name string) (access.Sight, error) {
	if id, ok := events.Processes.ID(name); ok {
		if process, _, err := a.View.Process(ctx, id); err != nil {
			return access.Sight{}, err
		} else if process != nil {
			return a.lens.Sight(ctx, process.Progress)
		}
	}
	if id, ok := events.Runs.ID(name); ok {
		read, err := a.Repository.Run(ctx, id, nil)
		if err != nil {
			return access.Sight{}, err
		}
		return a.lens.RunSight(ctx, read.Run)
	}
	if _, ok := events.Samples.ID(name); ok && !a.seesEverything {
		return access.Sight{Level: access.Outline}, nil
	}
	return access.Sight{Level: access.Everything}, nil
}

func (a *logAudit) find(found *v1.Finding) error {
	if a.progress.Findings = append(a.progress.Findings, found); len(a.progress.Findings) < findingsPerReport {
		return nil
	}
	return a.send()
}

func (a *logAudit) send() error {
	a.progress.Notices, a.checker.Notices = a.checker.Notices, nil
	if !a.seesEverything {
		a.progress.Notices = audit.Withhold(a.progress.Notices, a.progress.Done)
	}
	err := a.report(proto.CloneOf(a.progress))
	a.progress.Findings, a.reported = nil, time.Now()
	return err
}

// compareView checks a process's row, unless the process has moved on since the audit began.
func (a *logAudit) compareView(ctx context.Context, process *audit.Checked, running bool) error {
	shown, head, err := a.View.Process(ctx, process.ID)
	if err != nil {
		return err
	}
	if (running && head.Version > process.Head.Version) || (head == process.Head && audit.DigestOf(shown) == process.Digest()) {
		return nil
	}
	return a.find(&v1.Finding{Aggregate: events.Processes.Aggregate(process.ID), Commit: process.Head.Version, Message: "the view differs from the log" + viewAdvice})
}

const viewAdvice = "; stop the server and delete view.db to have it rebuilt"

func (a *logAudit) finish(ctx context.Context, head uint64) error {
	for process := range a.checker.Running() {
		if err := a.compareView(ctx, process, true); err != nil {
			return err
		}
	}
	a.checker.Finish()
	faults, err := a.View.Check(ctx, head, a.checker.Processes)
	if a.checker.Head() != a.tree {
		faults = append(faults, "the view's Merkle tree differs from the log")
	}
	for _, fault := range faults {
		a.progress.Findings = append(a.progress.Findings, &v1.Finding{Message: fault + viewAdvice})
	}
	return err
}
