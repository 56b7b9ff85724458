//go:build linux

package faulttest

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"connectrpc.com/connect/v2"

	v1 "github.com/assize/assize/gen/assize/v1"
	. "github.com/assize/assize/internal/server/servertest"
)

const (
	clients = 32
	// The clients of one lane compete for the seats of one process after another.
	lanes = 4
	seats = 3
	// callTimeout is when a client gives a call up, and sends it again to either engine.
	callTimeout = 2 * time.Second
)

const panel = `
version: tfp.review/v0.1
purpose: acceptance
title: Three seats
subject_kind: submission
nodes:
  - id: panel
    type: review
    reviewers: {kind: human, count: 3, independent: true, eligibility: {rule: any_participant}}
    visibility: {prior_nodes: [], stage_evidence: false, hidden: []}
    rubric:
      instructions_md: Score it.
      response_schema: {type: object, required: [score], properties: {score: {type: integer}}}
      rationale: optional
      citations: {min_items: 0}
      confidence: optional
  - {id: decision, type: reduce, inputs: [panel], op: threshold, config: {field: score, aggregate: mean, accept_gte: 500, reject_lt: 500}}
output: decision
policy: {assignment_timeout_hours: 1, claim_hold_minutes: 15}
`

type verb string

const (
	start   verb = "start"
	claim   verb = "claim"
	respond verb = "respond"
	look    verb = "look"
)

// A call's result is one of these, or the reason for a refusal.
const (
	ok      = "ok"
	unknown = "unknown"
)

// A call is one request and what its client learned.
type call struct {
	verb                                verb
	process, user, assignment, response string
	// created is set if a start said that it was the first.
	created      bool
	result       string
	began, ended time.Time
}

type workload struct {
	*deployment
	protocolID string
	adminToken string
	reviewers  []*Client
	current    [lanes]atomic.Int64
	chores     chores

	mu      sync.Mutex
	history []call
	// wrote is when the latest call began that an engine acknowledged as a new write.
	wrote map[*process]time.Time
}

func newWorkload(d *deployment) *workload {
	admin, ctx := d.admin(d.engines[0]), d.t.Context()
	w := &workload{deployment: d, adminToken: admin.Token, wrote: map[*process]time.Time{}}
	w.protocolID = Must(admin.PublishProtocol(ctx, &v1.PublishProtocolRequest{Slug: "panel", Source: panel}))(d.t).Protocol.Id
	for i := range clients {
		id := Must(admin.CreateUser(ctx, &v1.CreateUserRequest{DisplayName: fmt.Sprint("Reviewer ", i)}))(d.t).User.Id
		w.reviewers = append(w.reviewers, &Client{ID: id, Token: Must(admin.CreateToken(ctx, &v1.CreateTokenRequest{UserId: id}))(d.t).Token})
	}
	return w
}

func (w *workload) run() (stop func()) {
	ctx, cancel := context.WithCancel(w.sound)
	var running sync.WaitGroup
	for i, reviewer := range w.reviewers {
		c := &client{workload: w, user: reviewer.ID, lane: i % lanes, engine: w.engines[0], random: rand.New(rand.NewPCG(*seed, uint64(i+1)))}
		c.asAdmin, c.asReviewer = NewClient(c.url, w.adminToken), NewClient(c.url, reviewer.Token)
		running.Go(func() {
			for ctx.Err() == nil {
				c.review(ctx)
				rest(ctx, time.Duration(c.random.IntN(800))*time.Millisecond)
			}
		})
	}
	w.runChores(ctx, &running)
	return func() { cancel(); running.Wait() }
}

// awaitWrites waits until each engine has acknowledged a write that was sent after since.
func (w *workload) awaitWrites(since time.Time, engines ...*process) bool {
	return w.await("writes resume", func() bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		return !slices.ContainsFunc(engines, func(engine *process) bool { return w.wrote[engine].Before(since) })
	})
}

type client struct {
	*workload
	user                string
	lane                int
	random              *rand.Rand
	asAdmin, asReviewer *Client
	// engine takes the next call.
	engine *process
}

func (c *client) url() string { return c.engine.url() }

// review tries for a seat. Now and then it goes back to an earlier process, where
// holds are lapsing, or walks away from its seat.
func (c *client) review(ctx context.Context) {
	number := c.current[c.lane].Load()
	if c.random.IntN(5) == 0 {
		number = max(0, number-1-c.random.Int64N(8))
	}
	key := fmt.Sprint(c.lane, "-", number)
	started := c.insist(ctx, call{verb: start}, func(ctx context.Context, made *call) error {
		response, err := c.asAdmin.StartProcess(ctx, &v1.StartProcessRequest{
			ProtocolId: c.protocolID, IdempotencyKey: key, Subject: &v1.Subject{Id: key, Title: key, NoSubmitter: true},
		})
		made.process, made.created = response.GetProcess().GetId(), response.GetCreated()
		return err
	})
	if started.result != ok {
		return
	}
	claimed := c.insist(ctx, call{verb: claim, process: started.process}, func(ctx context.Context, made *call) error {
		response, err := c.asReviewer.ClaimReview(ctx, &v1.ClaimReviewRequest{ProcessId: made.process, NodeId: "panel"})
		made.assignment = response.GetAssignment().GetId()
		return err
	})
	if claimed.result != ok {
		c.current[c.lane].CompareAndSwap(number, number+1)
		return
	}
	if c.random.IntN(3) == 0 {
		c.draft(ctx, claimed)
	}
	if c.random.IntN(8) == 0 {
		return
	}
	answer := call{verb: respond, process: claimed.process, assignment: claimed.assignment, response: fmt.Sprintf(`{"score":%d}`, c.random.IntN(1000))}
	answered := c.insist(ctx, answer, func(ctx context.Context, _ *call) error {
		_, err := c.asReviewer.SubmitReview(ctx, &v1.SubmitReviewRequest{ProcessId: answer.process, AssignmentId: answer.assignment, ResponseJson: answer.response})
		return err
	})
	if answered.result == ok {
		c.readBack(ctx, answer)
	}
}

// draft saves a draft, and checks that either engine, if it answers, then has it.
func (c *client) draft(ctx context.Context, claimed call) {
	text := c.user + " on " + claimed.process
	saved := c.send(ctx, call{verb: look}, func(ctx context.Context, _ *call) error {
		_, err := c.asReviewer.SaveDraft(ctx, &v1.SaveDraftRequest{ProcessId: claimed.process, AssignmentId: claimed.assignment, Draft: &v1.Draft{RationaleMd: text}})
		return err
	})
	if saved.result == "no_claim" {
		c.t.Errorf("%s does not know %s, which was acknowledged", c.engine.name, claimed.assignment)
	}
	if saved.result != ok {
		return
	}
	c.send(ctx, call{verb: look}, func(ctx context.Context, _ *call) error {
		held, err := c.asReviewer.GetAssignment(ctx, &v1.GetAssignmentRequest{ProcessId: claimed.process, AssignmentId: claimed.assignment})
		if err == nil && held.Draft.GetRationaleMd() != text {
			c.t.Errorf("%s has the draft %v for %s", c.engine.name, held.Draft, claimed.assignment)
		}
		if err == nil {
			c.chores.drafts.Add(1)
		}
		return err
	})
}

// readBack checks that the view of either engine, if it answers, has an acknowledged response.
func (c *client) readBack(ctx context.Context, answer call) {
	c.send(ctx, call{verb: look}, func(ctx context.Context, _ *call) error {
		listed, err := c.asReviewer.ListMyAssignments(ctx, &v1.ListMyAssignmentsRequest{PageSize: 20})
		if err == nil && !slices.ContainsFunc(listed.Assignments, func(row *v1.MyAssignment) bool {
			return row.Assignment.Id == answer.assignment && row.Assignment.Status == v1.AssignmentStatus_ASSIGNMENT_STATUS_COMPLETED
		}) {
			c.t.Errorf("%s lists no response to %s, which was acknowledged", c.engine.name, answer.assignment)
		}
		return err
	})
}

// insist repeats a call until its outcome is known.
func (c *client) insist(ctx context.Context, request call, do func(context.Context, *call) error) call {
	for first := true; ; first = false {
		made := c.send(ctx, request, do)
		c.mu.Lock()
		c.history = append(c.history, made)
		if isNew := made.created || (made.verb == respond && first); isNew && made.result == ok && made.began.After(c.wrote[c.engine]) {
			c.wrote[c.engine] = made.began
		}
		c.mu.Unlock()
		if made.result != unknown || ctx.Err() != nil {
			return made
		}
		rest(ctx, 100*time.Millisecond)
	}
}

func (c *client) send(ctx context.Context, made call, do func(context.Context, *call) error) call {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	c.engine = c.engines[c.random.IntN(len(c.engines))]
	made.user, made.began = c.user, time.Now()
	err := do(ctx, &made)
	made.ended, made.result = time.Now(), unknown
	failure, _ := errors.AsType[*connect.Error](err)
	switch {
	case err == nil:
		made.result = ok
	case failure == nil || !failure.IsRemote():
	case failure.Code() == connect.CodeFailedPrecondition:
		made.result, _, _ = strings.Cut(failure.Message(), ":")
	case !slices.Contains([]connect.Code{connect.CodeUnavailable, connect.CodeDeadlineExceeded, connect.CodeCanceled}, failure.Code()):
		c.t.Errorf("%s answered a %s with %v", c.engine.name, made.verb, err)
	}
	return made
}
