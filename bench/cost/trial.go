package main

import (
	"crypto/rand"
	_ "embed"
	"encoding/base64"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/assize/assize/bench/drive"
)

//go:embed single.yaml
var singleProtocol string

const (
	engineLogName = "engine.log"
	// workers is how many calls are under way at once when a row makes many things.
	workers = 16
	// callTimeout is longer than the engine's own, so that a slow call fails with the engine's reason.
	callTimeout = 2 * time.Minute
)

// A trial is one row at one size, with an engine of its own. Its methods end the program on a wrong answer.
type trial struct {
	*drive.Engine
	admin string
	// protocolID is the protocol that start uses. At first it has one seat.
	protocolID string
}

func newTrial(binary, dir string) *trial {
	engineLog, err := os.Create(filepath.Join(dir, engineLogName))
	drive.Check(err)
	t := &trial{Engine: &drive.Engine{
		Binary: binary, Data: filepath.Join(dir, "data"), Flags: []string{"--webhook-allow", "127.0.0.1/32"}, Clients: 256, Log: engineLog,
	}}
	t.launch()
	t.admin = t.AdminToken()
	t.publish("single", singleProtocol)
	if drive.BytesWritten(t.PID()) == 0 {
		log.Fatalf("the kernel counts no bytes written in %s; set TMPDIR to a directory on a real disk", dir)
	}
	return t
}

func (t *trial) launch() time.Duration {
	took := t.Launch()
	t.HTTP.Timeout = callTimeout
	return took
}

// each calls work with every number below count, from several goroutines.
func each(count int, work func(i int)) {
	var next atomic.Int64
	drive.Together(workers, func(int) {
		for n := int(next.Add(1)); n <= count; n = int(next.Add(1)) {
			work(n - 1)
		}
	})
}

func randomBytes(size int) []byte {
	content := make([]byte, size)
	_, err := rand.Read(content)
	drive.Check(err)
	return content
}

// randomText returns text that cannot be compressed to less than three quarters of its size.
func randomText(size int) string {
	return base64.StdEncoding.EncodeToString(randomBytes(size*3/4 + 3))[:size]
}

func (t *trial) publish(slug, source string) {
	t.protocolID = t.Must(t.admin, "ProtocolService/PublishProtocol", drive.Request{Slug: slug, Source: source}).Protocol.ID
}

// start starts a process, and returns its id. It gives the subject an id and a title.
func (t *trial) start(subject drive.Subject) string {
	subject.ID, subject.Title, subject.NoSubmitter = rand.Text(), subjectTitle, true
	return t.Must(t.admin, "ProcessService/StartProcess", drive.Request{ProtocolID: t.protocolID, Subject: &subject}).Process.ID
}

const subjectTitle = "An extracted record"

// A person is a user with a token.
type person struct{ id, token string }

// details returns the name and address of the person with a number.
func details(number int) drive.Request {
	return drive.Request{DisplayName: fmt.Sprint("Person Number ", number), Email: fmt.Sprintf("person.%d@example.org", number)}
}

func (t *trial) createUser(number int, role string) (id string) {
	request := details(number)
	request.Roles = []string{role}
	return t.Must(t.admin, "DirectoryService/CreateUser", request).User.ID
}

func (t *trial) createPeople(count int, role string) []person {
	people := make([]person, count)
	each(count, func(i int) {
		id := t.createUser(i, role)
		people[i] = person{id, t.Must(t.admin, "DirectoryService/CreateToken", drive.Request{UserID: id}).Token}
	})
	return people
}

// A claim is a seat that a reviewer holds.
type claim struct{ token, processID, assignmentID string }

func (t *trial) claim(reviewer person, processID, nodeID string) claim {
	reply := t.Must(reviewer.token, "ReviewService/ClaimReview", drive.Request{ProcessID: processID, NodeID: nodeID})
	return claim{reviewer.token, processID, reply.Assignment.ID}
}

// claimNew starts a process, and claims its seat.
func (t *trial) claimNew(reviewer person) claim {
	return t.claim(reviewer, t.start(drive.Subject{}), "panel")
}

// review calls a method of ReviewService about a claim.
func (t *trial) review(held claim, method string, request drive.Request) drive.Reply {
	request.ProcessID, request.AssignmentID = held.processID, held.assignmentID
	return t.Must(held.token, "ReviewService/"+method, request)
}

// pass submits the answer that makes a process end as accepted, and checks that it did.
func (t *trial) pass(held claim) {
	t.review(held, "SubmitReview", drive.Request{Response: &drive.Verdict{Verdict: "pass"}})
	if outcome := t.process(held.processID).Outcome; outcome != "OUTCOME_ACCEPT" {
		log.Fatalf("process %s has the outcome %q after a pass", held.processID, outcome)
	}
}

func (t *trial) process(id string) drive.Process {
	return t.Must(t.admin, "ProcessService/GetProcess", drive.Request{ProcessID: id}).Process
}

func (t *trial) user(id string) drive.User {
	return t.Must(t.admin, "DirectoryService/GetUser", drive.Request{UserID: id}).User
}
