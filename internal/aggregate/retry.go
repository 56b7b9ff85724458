package aggregate

import (
	"slices"

	"google.golang.org/protobuf/proto"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate/history"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
)

// maxDropped bounds each of a retry's lists of what to drop. No process has more answers.
const maxDropped = 400

// maxReaders bounds a start's earlier readers, so that it fits in a commit.
const maxReaders = 4000

// The codes of the problems that make a bulk retry skip a process, and not fail.
const (
	NoChange  = "no_change"
	NotNewest = "not_newest"
)

// SuccessorID returns the id of a process's retry. It is derived from that process's id alone, so a
// process has at most one.
func SuccessorID(processID string) string { return events.ProcessID.Derive("retry", processID) }

// NewRetry returns a user's request in the form in which it is recorded.
func NewRetry(userID, protocolID string, request *v1.RetryProcessRequest) *ev.Retry {
	return &ev.Retry{
		UserId: userID, Reason: request.Reason, ProtocolId: protocolID, ConflictedUserIds: distinct(request.ConflictedUserIds),
		DropUserIds: distinct(request.DropUserIds), DropNodeIds: distinct(request.DropNodeIds), Fresh: request.Fresh,
	}
}

// SameRetry reports whether two retries ask for the same successor, whoever asks and why.
func SameRetry(a, b *ev.Retry) bool {
	return a.GetProtocolId() == b.GetProtocolId() && a.GetFresh() == b.GetFresh() && slices.Equal(a.GetConflictedUserIds(), b.GetConflictedUserIds()) &&
		slices.Equal(a.GetDropUserIds(), b.GetDropUserIds()) && slices.Equal(a.GetDropNodeIds(), b.GetDropNodeIds())
}

// ErrRetriedDifferently refuses a second, different retry of a process.
func ErrRetriedDifferently(processID string) error {
	return refusal.IdempotencyConflict.New("%s was already retried in another way, as %s; retry that one instead", processID, SuccessorID(processID))
}

// ErrNotNewest refuses to retry a process that has a later one in its history.
func ErrNotNewest(processID, newestID string) error {
	var problems refusal.Problems
	problems.Add(NotNewest, "/process_id", "is not the newest process of its subject; retry %s instead", newestID)
	return problems.Refuse(refusal.InvalidRequest, processID+" was not retried")
}

// RetryOf returns the command that starts the successor of a process under this plan. If the
// process is running, the command is only good for checking: cancel the process with the retry,
// and ask again.
func (plan *Plan) RetryOf(earlier *Process, retry *ev.Retry) (Start, error) {
	id := earlier.Progress.Id
	switch {
	case earlier.Started.RunId != "":
		return Start{}, refusal.InvalidRequest.New("%s is a stage of %s; start a new run instead", id, earlier.Started.RunId)
	case plan.Purpose != earlier.Plan.Purpose:
		// Otherwise the reports in an audit's bundle could reach reviewers who are meant to judge afresh.
		return Start{}, refusal.InvalidRequest.New("the purpose of %s is %s, so it cannot be retried under a protocol for %s", id, earlier.Plan.Purpose, plan.Purpose)
	}
	subject := proto.CloneOf(earlier.Started.Subject)
	subject.RetriedProcessId, subject.ConflictedUserIds = id, distinct(slices.Concat(subject.ConflictedUserIds, retry.ConflictedUserIds))
	start := Start{Subject: subject, Retry: retry, EarlierAnswers: earlier.answersFor(plan)}
	if !retry.Fresh {
		start.EarlierReaders = earlier.readersOf(start.EarlierAnswers)
	}
	return start, earlier.checkRetry(retry, start.EarlierReaders)
}

// checkRetry refuses a retry of this process that is malformed, or too large.
func (p *Process) checkRetry(retry *ev.Retry, readers []*ev.EarlierReaders) error {
	var problems refusal.Problems
	count := 0
	for _, ofNode := range readers {
		count += len(ofNode.UserIds)
	}
	if count > maxReaders {
		problems.Add("too_many", "/fresh", "is required, because the reports have had %d readers, and a retry can keep track of %d", count, maxReaders)
	}
	if p.Progress.Status == Inconclusive {
		problems.Text("/reason", retry.Reason, MaxReasonLength)
	} else {
		problems.RequiredText("/reason", retry.Reason, MaxReasonLength)
	}
	if len(retry.DropUserIds) > maxDropped {
		problems.Add("too_many", "/drop_user_ids", "has %d users, and the limit is %d", len(retry.DropUserIds), maxDropped)
	}
	for _, id := range retry.DropNodeIds[:min(len(retry.DropNodeIds), maxDropped)] {
		if p.Plan.reviewNode(id) == nil {
			problems.Add("unknown_node", "/drop_node_ids", "has %.80q, and the process's review nodes are %q", id, p.Plan.ReviewNodes())
		}
	}
	return problems.Refuse(refusal.InvalidRequest, p.Progress.Id+" was not retried")
}

// CheckChange refuses to retry a process that is running or completed, unless its successor has
// another protocol or conflict, or lacks an answer. decided is the successor's first commit.
func (p *Process) CheckChange(decided []*ev.Event) error {
	started := decided[0].GetProcessStarted()
	if status := p.Progress.Status; status == Inconclusive || status == Cancelled || started.ProtocolHash != p.Plan.Hash ||
		len(started.Subject.ConflictedUserIds) > len(p.Started.Subject.ConflictedUserIds) ||
		slices.ContainsFunc(decided, func(event *ev.Event) bool { return event.GetAnswerDropped() != nil }) {
		return nil
	}
	var problems refusal.Problems
	problems.Add(NoChange, "", "the retry would change nothing; name another protocol, a new conflict, or an answer to drop")
	return problems.Refuse(refusal.InvalidRequest, p.Progress.Id+" was not retried")
}

// AwaitsSuccessor reports whether a retry cancelled a process. Its successor then exists, or is about to.
func AwaitsSuccessor(progress *v1.Process) bool { return progress.ReplacingRetry != nil }

// EntryOf returns a process as an entry of its subject's history. slugs are its protocol's.
func EntryOf(progress *v1.Process, slugs []string) history.Entry {
	return history.Entry{
		ID: progress.Id, Slugs: slugs, Retries: progress.Subject.GetRetriedProcessId(), Audit: progress.Subject.GetAuditedProcessId() != "",
		Status: progress.Status, Outcome: progress.Outcome,
	}
}

// ClosedByRetry reports whether an assignment was still held when a retry cancelled its process.
func ClosedByRetry(progress *v1.Process, assignment *v1.Assignment) bool {
	return AwaitsSuccessor(progress) && assignment.Status == Closed && proto.Equal(assignment.EndedAt, progress.EndedAt)
}

// HasLater reports whether a process, as the API shows it, was replaced by a later one. It is false
// for a cancelled process that is the newest of its history, which an earlier process may replace.
func HasLater(shown *v1.Process) bool {
	return shown.ReplacedByProcessId != "" && !slices.Contains(shown.EarlierProcessIds, shown.ReplacedByProcessId)
}
