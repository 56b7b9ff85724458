package main

import (
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/assize/assize/bench/drive"
	"github.com/assize/assize/bench/panel"
)

const (
	yes = http.StatusOK
	no  = http.StatusConflict
)

var standard = panel.Start{HoldMS: (120 * time.Minute).Milliseconds(), DeadlineMS: (72 * time.Hour).Milliseconds()}

// peer drives the API that the Temporal and PostgreSQL applications share.
type peer struct{ *drive.API }

func (a peer) first() { a.want(yes, "first", standard) }

// A peer has finished a command, and told its outcome, when it answers.
func (peer) settle()      {}
func (peer) verify(int64) {}

func (a peer) process(_ int, n int64, lat []time.Duration) []time.Duration {
	id, vote := fmt.Sprint("p", n), votes[n%int64(len(votes))]
	var last panel.Reply
	timed := func(path string, body any) {
		began := time.Now()
		last = a.want(yes, path, body)
		lat = append(lat, time.Since(began))
	}
	timed(id, standard)
	for i := range panel.Seats {
		timed(id+"/claims", claim(i))
	}
	for i, v := range vote.verdicts {
		timed(id+"/responses", response(i, v))
	}
	if last.Outcome != vote.outcome {
		log.Fatalf("%s: outcome %q, want %q", id, last.Outcome, vote.outcome)
	}
	return lat
}

// prepare shows that the peer refuses and that its timers fire.
func (a peer) prepare(int) {
	a.want(no, "first", standard)
	a.want(no, "absent/claims", claim(0))
	for i := range panel.Seats {
		a.want(yes, "first/claims", claim(i))
		a.want(no, "first/claims", claim(i))
	}
	a.want(no, "first/claims", claim(3))
	a.want(no, "first/responses", response(3, "pass"))
	a.want(no, "first/responses", response(0, "maybe"))
	for i := range panel.Seats {
		a.want(yes, "first/responses", response(i, "pass"))
		a.want(no, "first/responses", response(i, "pass"))
	}

	a.want(yes, "race", standard)
	var won atomic.Int64
	var wg sync.WaitGroup
	for i := range 8 {
		wg.Go(func() {
			if status, _ := a.Call("/processes/race/claims", "", claim(i)); status == yes {
				won.Add(1)
			}
		})
	}
	if wg.Wait(); won.Load() != panel.Seats {
		log.Fatalf("%d of 8 racing claims won", won.Load())
	}

	a.want(yes, "lapse", panel.Start{HoldMS: 200, DeadlineMS: standard.DeadlineMS})
	a.want(yes, "lapse/claims", claim(0))
	a.want(yes, "late", panel.Start{HoldMS: 100, DeadlineMS: 200})
	time.Sleep(2500 * time.Millisecond)
	a.want(no, "lapse/responses", response(0, "pass"))
	a.want(yes, "lapse/claims", claim(0))
	if got := a.want(yes, "late", nil).Outcome; got != "inconclusive" {
		log.Fatalf("outcome after the deadline is %q", got)
	}
}

// want ends the run unless the answer has the given status.
func (a peer) want(status int, path string, body any) (out panel.Reply) {
	got, b := a.Call("/processes/"+path, "", body)
	if got != status || (got == yes && json.Unmarshal(b, &out) != nil) {
		log.Fatalf("%s: status %d, want %d: %s", path, got, status, b)
	}
	return out
}
