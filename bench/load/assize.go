package main

import (
	_ "embed"
	"fmt"
	"log"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/assize/assize/bench/drive"
	"github.com/assize/assize/bench/panel"
)

//go:embed panel.yaml
var protocol string

// racers is how many reviewers race for the seats of one process.
const racers = 8

// assize drives the engine's Connect API in JSON. Each client has three reviewers of its own.
type assize struct {
	*drive.API
	admin, platform, submitter, outsider string // tokens
	protocolID, campaignID, submitterID  string
	reviewers                            []string // their tokens
	// commits counts the commands on processes that have succeeded.
	commits atomic.Int64
}

const (
	claimRPC  = "ReviewService/ClaimReview"
	submitRPC = "ReviewService/SubmitReview"
	listRPC   = "ProcessService/ListProcesses"
)

func (a *assize) must(token, rpc string, body drive.Request) drive.Reply {
	out := a.Must(token, rpc, body)
	if out.Process.ID != "" || out.Assignment.ID != "" {
		a.commits.Add(1)
	}
	return out
}

func (a *assize) user(role string) (id, token string) {
	id = a.must(a.admin, "DirectoryService/CreateUser", drive.Request{DisplayName: "A " + role, Roles: []string{role}}).User.ID
	return id, a.must(a.admin, "DirectoryService/CreateToken", drive.Request{UserID: id}).Token
}

func (a *assize) first() {
	a.protocolID = a.must(a.admin, "ProtocolService/PublishProtocol", drive.Request{Slug: "panel", Source: protocol}).Protocol.ID
}

func (a *assize) start(id string) string {
	body := drive.Request{ProtocolID: a.protocolID, Subject: &drive.Subject{ID: id, Title: "An extracted record", Submitter: a.submitterID, Campaign: a.campaignID}}
	return a.must(a.platform, "ProcessService/StartProcess", body).Process.ID
}

func answer(processID, assignmentID, word string) drive.Request {
	r := response(0, word)
	return drive.Request{ProcessID: processID, AssignmentID: assignmentID, Response: &drive.Verdict{Verdict: word}, Rationale: r.Rationale, Citations: r.Citations, Confidence: r.Confidence}
}

// prepare makes the people, and shows that the engine refuses. Its shortest hold
// is 15 minutes, so its timers are left to its own tests.
func (a *assize) prepare(clients int) {
	a.submitterID, a.submitter = a.user("reviewer")
	_, a.platform = a.user("platform")
	members := []string{a.submitterID}
	for range max(racers, clients*panel.Seats) {
		id, token := a.user("reviewer")
		members, a.reviewers = append(members, id), append(a.reviewers, token)
	}
	a.campaignID = a.must(a.admin, "DirectoryService/CreateCampaign", drive.Request{Name: "Load", Reviewers: members}).Campaign.ID

	seat := drive.Request{ProcessID: a.start("first"), NodeID: "panel"}
	_, a.outsider = a.user("reviewer")
	a.Refused("unauthenticated", "wrong", claimRPC, seat)
	a.Refused("not_eligible", a.outsider, claimRPC, seat)
	a.Refused("not_eligible", a.submitter, claimRPC, seat)
	held := a.must(a.reviewers[0], claimRPC, seat).Assignment.ID
	a.Refused("no_claim", a.reviewers[1], submitRPC, answer(seat.ProcessID, held, "pass"))
	a.Refused("invalid_response", a.reviewers[0], submitRPC, answer(seat.ProcessID, held, "maybe"))

	seat.ProcessID = a.start("race")
	var won atomic.Int64
	var wg sync.WaitGroup
	for _, token := range a.reviewers[:racers] {
		wg.Go(func() {
			if status, _ := a.Call("/assize.v1."+claimRPC, token, seat); status == yes {
				won.Add(1)
			}
		})
	}
	if wg.Wait(); won.Load() != panel.Seats {
		log.Fatalf("%d of %d racing claims won", won.Load(), racers)
	}
}

func (a *assize) process(client int, n int64, lat []time.Duration) []time.Duration {
	began := time.Now()
	lap := func() {
		now := time.Now()
		lat, began = append(lat, now.Sub(began)), now
	}
	id, reviewers := a.start(fmt.Sprint(n)), a.reviewers[client*panel.Seats:]
	lap()
	var assignments [panel.Seats]string
	for i := range assignments {
		assignments[i] = a.must(reviewers[i], claimRPC, drive.Request{ProcessID: id, NodeID: "panel"}).Assignment.ID
		lap()
	}
	for i, word := range votes[n%int64(len(votes))].verdicts {
		a.must(reviewers[i], submitRPC, answer(id, assignments[i], word))
		lap()
	}
	return lat
}

// settle lists processes, which waits until the view holds every write.
func (a *assize) settle() { a.must(a.platform, listRPC, drive.Request{PageSize: 1}) }

// verify reads every outcome from the view, because a reviewer is not told it.
func (a *assize) verify(processes int64) {
	var found int64
	for page := (drive.Request{PageSize: 1000}); ; {
		listed := a.must(a.platform, listRPC, page)
		for _, process := range listed.Processes {
			n, err := strconv.ParseInt(process.Subject.ID, 10, 64)
			if err != nil {
				continue // one of prepare's
			}
			if want := "OUTCOME_" + strings.ToUpper(votes[n%int64(len(votes))].outcome); process.Outcome != want {
				log.Fatalf("process %d: outcome %q, want %q", n, process.Outcome, want)
			}
			found++
		}
		if page.PageToken = listed.NextPageToken; page.PageToken == "" {
			break
		}
	}
	if found != processes {
		log.Fatalf("the view has %d processes, and %d were started", found, processes)
	}
}
