package aggregate

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/protocol"
)

// A retry carries answers in three steps. Its start lists the earlier answers, and drops those that
// can no longer stand. When a node opens, it reserves a seat for each that still can, and drops the
// others. Then the engine carries each reserved answer, in a commit of its own.

// answersFor lists, oldest first, the answers that a retry under the given plan could carry: this
// process's earlier answers that it has not dropped, and then those that were given in it.
func (p *Process) answersFor(plan *Plan) (answers []*ev.EarlierAnswer) {
	for i, earlier := range p.Started.EarlierAnswers {
		if p.Progress.EarlierAnswers[i].DropCause == 0 {
			kept := proto.CloneOf(earlier)
			if p.Answer(kept.AssignmentId) != nil {
				kept.ProcessId = p.Progress.Id
			}
			answers = append(answers, kept)
		}
	}
	own := slices.DeleteFunc(slices.Clone(p.Progress.Assignments), func(a *v1.Assignment) bool { return a.Status != Answered || a.CarriedFromProcessId != "" })
	slices.SortFunc(own, func(a, b *v1.Assignment) int {
		return cmp.Compare(p.records[a.Id].answerCommit, p.records[b.Id].answerCommit)
	})
	settled := p.turn(p.Progress.UpdatedAt.AsTime())
	for _, given := range own {
		answer := &ev.EarlierAnswer{
			AssignmentId: given.Id, ProcessId: p.Progress.Id, NodeId: given.NodeId, UserId: given.UserId, Hosted: given.Hosted,
			ClaimedAt: given.ClaimedAt, SuppliedHash: settled.suppliedHash(p.Plan.Node(given.NodeId).Review),
		}
		for _, id := range p.records[given.Id].claimed.SuppliedReportIds {
			if p.Assignment(id).NodeId == given.NodeId {
				answer.ReportsSeen++
			}
		}
		answers = append(answers, answer)
	}
	changed := map[string]bool{}
	for _, id := range p.Plan.ReviewNodes() {
		changed[id] = plan.Node(id) == nil || !p.Plan.Node(id).Review.AsksSame(plan.Node(id).Review)
	}
	for _, answer := range answers {
		answer.QuestionChanged, answer.Facts = changed[answer.NodeId], nil
		answer.EligibilityChanged = !answer.QuestionChanged && !p.Plan.Node(answer.NodeId).Review.Eligibility.Equal(plan.Node(answer.NodeId).Review.Eligibility)
	}
	return answers
}

// readersOf returns, for each independent node, those who were supplied its reports here or before
// an earlier retry. The authors of the given answers are left out, because each may answer again.
func (p *Process) readersOf(answers []*ev.EarlierAnswer) (readers []*ev.EarlierReaders) {
	byNode := map[string][]string{}
	for _, assignment := range p.Progress.Assignments {
		for _, id := range p.records[assignment.Id].claimed.GetSuppliedReportIds() {
			if nodeID := p.Assignment(id).NodeId; assignment.Hosted == nil {
				byNode[nodeID] = append(byNode[nodeID], assignment.UserId)
			}
		}
	}
	for _, node := range p.Plan.Nodes {
		if node.Review == nil || node.Review.Hosted || !node.Review.Independent {
			continue
		}
		userIDs := slices.DeleteFunc(distinct(slices.Concat(byNode[node.ID], EarlierReaders(p.Progress, p.Progress.Nodes[node.Index]))), func(id string) bool {
			return slices.ContainsFunc(answers, func(answer *ev.EarlierAnswer) bool { return answer.NodeId == node.ID && answer.UserId == id })
		})
		if len(userIDs) > 0 {
			readers = append(readers, &ev.EarlierReaders{NodeId: node.ID, UserIds: userIDs})
		}
	}
	return readers
}

// EarlierReaders returns those who may not sit on a node of a retry, because they have read its
// reports. That is nobody, once all of its earlier answers are dropped.
func EarlierReaders(progress *v1.Process, node *v1.Node) []string {
	if slices.ContainsFunc(progress.EarlierAnswers, func(answer *v1.EarlierAnswer) bool { return answer.NodeId == node.Id && answer.DropCause == 0 }) {
		return node.EarlierReaderUserIds
	}
	return nil
}

// suppliedHash returns a hash of the prior nodes' reports and results that a claim on a node would
// be supplied. An answer is carried only if this hash is unchanged. The prior nodes must have settled.
func (t *turn) suppliedHash(review *protocol.Review) []byte {
	hash := sha256.New()
	for _, id := range distinct(review.PriorNodes) {
		switch state := t.node(id); {
		case state.status == NodeEvaluated && !review.Hides(protocol.HidePriorScores):
			fmt.Fprintf(hash, "result %s %d %s\n", id, state.outcome, state.aggregate)
		case state.status == NodeCompleted:
			var reports []string
			for _, seat := range t.process.seats(t.process.Plan.Node(id)) {
				reports = append(reports, seat.Id)
			}
			for _, report := range distinct(reports) {
				fmt.Fprintf(hash, "report %s %s\n", id, report)
			}
		}
	}
	return hash.Sum(nil)
}

// dropAtStart drops the earlier answers that cannot stand however the process goes. The rest wait
// for their nodes.
func (t *turn) dropAtStart(started *ev.ProcessStarted) {
	subject := Summary(started.Subject, started.SubmitterOrganizationIds...)
	// An author who read the first n reports of their own node needs all n of them to be kept. For
	// each node, listed counts its answers so far, and standing those before its first dropped one.
	listed, standing := map[string]uint32{}, map[string]uint32{}
	for _, answer := range started.EarlierAnswers {
		cause := t.process.Plan.causeToDrop(answer, started.Retry, subject)
		if cause == 0 && answer.ReportsSeen > standing[answer.NodeId] {
			cause = ev.DropCause_DROP_CAUSE_OUTDATED
		}
		if cause != 0 {
			t.drop(answer, cause)
		} else {
			t.waiting = append(t.waiting, answer)
			if standing[answer.NodeId] == listed[answer.NodeId] {
				standing[answer.NodeId]++
			}
		}
		listed[answer.NodeId]++
	}
}

// causeToDrop returns why a retry cannot carry an answer, whatever becomes of the others, or 0.
func (plan *Plan) causeToDrop(answer *ev.EarlierAnswer, retry *ev.Retry, subject *v1.Subject) ev.DropCause {
	node := plan.reviewNode(answer.NodeId)
	switch {
	case retry.Fresh || slices.Contains(retry.DropNodeIds, answer.NodeId) || (answer.Hosted == nil && slices.Contains(retry.DropUserIds, answer.UserId)):
		return ev.DropCause_DROP_CAUSE_REQUESTED
	case answer.QuestionChanged || node == nil || node.Review.Hosted != (answer.Hosted != nil):
		return ev.DropCause_DROP_CAUSE_CHANGED
	case node.Review.Hosted:
		return 0
	case slices.Contains(Conflicted(node.Review, subject), answer.UserId) || (node.Review.ExcludeSubmitterOrganization && answer.Facts.GetInSubjectOrganization()):
		return ev.DropCause_DROP_CAUSE_CONFLICTED
	case answer.EligibilityChanged && !meets(node.Review.Eligibility, answer.UserId, answer.Facts):
		return ev.DropCause_DROP_CAUSE_INELIGIBLE
	}
	return 0
}

func (t *turn) drop(answer *ev.EarlierAnswer, cause ev.DropCause) {
	t.emit(&ev.AnswerDropped{AssignmentId: answer.AssignmentId, Cause: cause})
}

// dropWaiting drops the answers that wait for a node.
func (t *turn) dropWaiting(node *protocol.Node, cause ev.DropCause) {
	for _, answer := range t.waiting {
		if answer.NodeId == node.ID {
			t.drop(answer, cause)
		}
	}
}

// reserve keeps the first seats of a node that has just opened for the answers that wait for it,
// and returns how many it kept.
func (t *turn) reserve(node *protocol.Node) (reserved uint32) {
	if len(t.waiting) == 0 {
		return 0
	}
	supplied := t.suppliedHash(node.Review)
	for _, answer := range t.waiting {
		switch {
		case answer.NodeId != node.ID:
		case !bytes.Equal(answer.SuppliedHash, supplied):
			t.drop(answer, ev.DropCause_DROP_CAUSE_OUTDATED)
		case int(reserved) == node.Review.Count:
			t.drop(answer, ev.DropCause_DROP_CAUSE_SURPLUS)
		default:
			reserved++
			t.emit(&ev.SeatReserved{
				AssignmentId: answer.AssignmentId, NodeId: node.ID, Seat: reserved, UserId: answer.UserId, Hosted: answer.Hosted,
				FromProcessId: answer.ProcessId, ClaimedAt: answer.ClaimedAt,
			})
		}
	}
	return reserved
}

// NextToCarry returns the first assignment whose seat is reserved, or nil.
func NextToCarry(progress *v1.Process) *v1.Assignment {
	for _, assignment := range progress.Assignments {
		if assignment.Status == Reserved {
			return assignment
		}
	}
	return nil
}

// AwaitsCarried reports whether a node takes no claims yet, because a claim must be supplied the
// answers that are still being carried into it.
func AwaitsCarried(progress *v1.Process, node *protocol.Node) bool {
	return !node.Review.Independent && slices.ContainsFunc(progress.Assignments, func(a *v1.Assignment) bool { return a.NodeId == node.ID && a.Status == Reserved })
}

// CarryOf returns the command that carries one of this process's answers to a successor. head
// is that of this process's last commit.
func (p *Process) CarryOf(assignmentID string, head events.Head) (Carry, error) {
	kept := p.records[assignmentID]
	if kept == nil || kept.answer == nil {
		return Carry{}, fmt.Errorf("%s holds no answer for %s", p.Progress.Id, assignmentID)
	}
	origin := kept.origin
	if origin == nil {
		hash := kept.answerHash
		if assignmentID == p.justAnswered {
			hash = head.Hash[:]
		}
		origin = &ev.Origin{
			ProcessId: p.Progress.Id, Commit: kept.answerCommit, CommitHash: hex.EncodeToString(hash),
			AnsweredAt: p.Assignment(assignmentID).EndedAt, RulesVersion: p.Progress.RulesVersion,
		}
	}
	return Carry{assignmentID, kept.answer, origin}, nil
}

// Carry completes the first reserved seat. It does nothing to an assignment that has ended.
type Carry struct {
	AssignmentID string
	Answer       *ev.Answer
	Origin       *ev.Origin
}

func (c Carry) decide(t *turn) error {
	p := t.process
	assignment, version := p.Assignment(c.AssignmentID), c.Origin.GetRulesVersion()
	switch {
	case assignment.GetCarriedFromProcessId() == "":
		return refusal.NoClaim.New("no seat is reserved for %.80q", c.AssignmentID)
	case assignment.Status != Reserved:
		return nil
	case assignment != NextToCarry(p.Progress):
		return refusal.InvalidRequest.New("answers are carried in the order of their seats")
	case version < 1 || version > events.RulesVersion || c.Origin.AnsweredAt == nil:
		return refusal.InvalidRequest.New("a carried answer needs its origin")
	}
	var problems refusal.Problems
	node, text := p.Plan.Node(assignment.NodeId), c.Answer.GetResponseJson()
	checkResponse(&problems, &node.Review.Rubric, versions[version].Dialect, text, Canonicalize(&problems, "/response", &text))
	if err := problems.Refuse(refusal.InvalidResponse, "the answer cannot be carried"); err != nil {
		return err
	}
	t.emit(&ev.AnswerCarried{AssignmentId: assignment.Id, Answer: c.Answer, Origin: c.Origin})
	t.complete(node, assignment.Id, c.Answer)
	return nil
}

// carriedClaim returns the claim from which a carried answer's bundle is built. Of its own node's
// reports, it is supplied only those that its author had read.
func (p *Process) carriedClaim(assignmentID string) *ev.SeatClaimed {
	assignment := p.Assignment(assignmentID)
	claimed := &ev.SeatClaimed{AssignmentId: assignmentID, NodeId: assignment.NodeId, Seat: assignment.Seat, UserId: assignment.UserId, Hosted: assignment.Hosted}
	p.supply(claimed, p.Plan.Node(assignment.NodeId))
	var seen uint32
	for _, earlier := range p.Started.EarlierAnswers {
		if earlier.AssignmentId == assignmentID {
			seen = earlier.ReportsSeen
		}
	}
	claimed.SuppliedReportIds = slices.DeleteFunc(claimed.SuppliedReportIds, func(id string) bool {
		report := p.Assignment(id)
		return report.NodeId == assignment.NodeId && report.Seat > seen
	})
	return claimed
}
