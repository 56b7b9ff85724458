package main

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"log"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/assize/assize/bench/panel"
)

//go:embed panel.yaml
var protocol string

// racers is how many reviewers race for the seats of one process.
const racers = 8

// assize drives the engine's Connect API in JSON. Each client has three reviewers of its own.
type assize struct {
	*api
	admin, platform, submitter, outsider string // tokens
	protocolID, campaignID, submitterID  string
	reviewers                            []string // their tokens
	// commits counts the commands on processes that have succeeded.
	commits atomic.Int64
}

// request has the fields of every request that the driver sends.
type request struct {
	DisplayName  string           `json:"display_name,omitempty"`
	Roles        []string         `json:"roles,omitempty"`
	UserID       string           `json:"user_id,omitempty"`
	Name         string           `json:"name,omitempty"`
	Reviewers    []string         `json:"reviewer_user_ids,omitempty"`
	Slug         string           `json:"slug,omitempty"`
	Source       string           `json:"source,omitempty"`
	ProtocolID   string           `json:"protocol_id,omitempty"`
	Subject      *subject         `json:"subject,omitempty"`
	ProcessID    string           `json:"process_id,omitempty"`
	NodeID       string           `json:"node_id,omitempty"`
	AssignmentID string           `json:"assignment_id,omitempty"`
	Response     *verdict         `json:"response,omitempty"`
	Rationale    string           `json:"rationale_md,omitempty"`
	Citations    []panel.Citation `json:"citations,omitempty"`
	Confidence   float64          `json:"confidence,omitempty"`
	PageSize     int              `json:"page_size,omitempty"`
	PageToken    string           `json:"page_token,omitempty"`
}

type subject struct {
	ID        string `json:"id"`
	Title     string `json:"title"`
	Submitter string `json:"submitter_user_id"`
	Campaign  string `json:"campaign_id"`
}

type seat struct {
	ProcessID string `json:"process_id"`
	Open      int    `json:"open_seats"`
}

type verdict struct {
	Verdict string `json:"verdict"`
}

// reply has the fields of every response that the driver reads.
type reply struct {
	User, Campaign, Protocol, Process, Assignment struct{ ID string }
	Token                                         string
	Processes                                     []struct {
		Outcome string
		Subject subject
	}
	Seats         []seat
	NextPageToken string `json:"next_page_token"`
}

const (
	claimRPC  = "ReviewService/ClaimReview"
	submitRPC = "ReviewService/SubmitReview"
	listRPC   = "ProcessService/ListProcesses"
)

func (a *assize) must(token, rpc string, body request) (out reply) {
	if status, text := a.call("/assize.v1."+rpc, token, body); status != yes || json.Unmarshal(text, &out) != nil {
		log.Fatalf("%s: status %d: %s", rpc, status, text)
	}
	if out.Process.ID != "" || out.Assignment.ID != "" {
		a.commits.Add(1)
	}
	return out
}

func (a *assize) refused(reason, token, rpc string, body request) {
	if _, text := a.call("/assize.v1."+rpc, token, body); !strings.Contains(string(text), `"`+reason+": ") {
		log.Fatalf("%s: got %s, want %s", rpc, text, reason)
	}
}

func (a *assize) user(role string) (id, token string) {
	id = a.must(a.admin, "DirectoryService/CreateUser", request{DisplayName: "A " + role, Roles: []string{role}}).User.ID
	return id, a.must(a.admin, "DirectoryService/CreateToken", request{UserID: id}).Token
}

func (a *assize) first() {
	a.protocolID = a.must(a.admin, "ProtocolService/PublishProtocol", request{Slug: "panel", Source: protocol}).Protocol.ID
}

func (a *assize) start(id string) string {
	body := request{ProtocolID: a.protocolID, Subject: &subject{id, "An extracted record", a.submitterID, a.campaignID}}
	return a.must(a.platform, "ProcessService/StartProcess", body).Process.ID
}

func answer(processID, assignmentID, word string) request {
	r := response(0, word)
	return request{ProcessID: processID, AssignmentID: assignmentID, Response: &verdict{word}, Rationale: r.Rationale, Citations: r.Citations, Confidence: r.Confidence}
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
	a.campaignID = a.must(a.admin, "DirectoryService/CreateCampaign", request{Name: "Load", Reviewers: members}).Campaign.ID

	seat := request{ProcessID: a.start("first"), NodeID: "panel"}
	_, a.outsider = a.user("reviewer")
	a.refused("unauthenticated", "wrong", claimRPC, seat)
	a.refused("not_eligible", a.outsider, claimRPC, seat)
	a.refused("not_eligible", a.submitter, claimRPC, seat)
	held := a.must(a.reviewers[0], claimRPC, seat).Assignment.ID
	a.refused("no_claim", a.reviewers[1], submitRPC, answer(seat.ProcessID, held, "pass"))
	a.refused("invalid_response", a.reviewers[0], submitRPC, answer(seat.ProcessID, held, "maybe"))

	seat.ProcessID = a.start("race")
	var won atomic.Int64
	var wg sync.WaitGroup
	for _, token := range a.reviewers[:racers] {
		wg.Go(func() {
			if status, _ := a.call("/assize.v1."+claimRPC, token, seat); status == yes {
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
		assignments[i] = a.must(reviewers[i], claimRPC, request{ProcessID: id, NodeID: "panel"}).Assignment.ID
		lap()
	}
	for i, word := range votes[n%int64(len(votes))].verdicts {
		a.must(reviewers[i], submitRPC, answer(id, assignments[i], word))
		lap()
	}
	return lat
}

// settle lists processes, which waits until the view holds every write.
func (a *assize) settle() { a.must(a.platform, listRPC, request{PageSize: 1}) }

// verify reads every outcome from the view, because a reviewer is not told it.
func (a *assize) verify(processes int64) {
	var found int64
	for page := (request{PageSize: 1000}); ; {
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
