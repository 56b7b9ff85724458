package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"log"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/assize/assize/bench/drive"
	"github.com/assize/assize/bench/panel"
)

const scaleClients = 64

// A scale run fills one engine with processes, half of them running, and
// measures it small and large. It starts and stops the engine itself.
type scale struct {
	*assize
	engine *drive.Engine
	next   atomic.Int64
	// running holds processes that nobody has claimed a seat of.
	running []string
}

func runScale(binary, data string, processes int) {
	s := &scale{assize: new(assize), engine: &drive.Engine{Binary: binary, Data: data, Clients: scaleClients}}
	s.launch()
	s.admin = s.engine.AdminToken()
	s.first()
	s.prepare(scaleClients)
	for _, size := range []int{processes / 10, processes} {
		s.grow(size)
		s.latencies(size)
	}
	s.picks()
	s.claims()
	s.settle()
	fmt.Printf("peak resident memory: %d MiB\n", drive.Sample(s.engine.PID()).RSSKiB/1024)
	commits := s.commits.Load()
	s.engine.Stop()
	fmt.Printf("stored: %d bytes of log and %d of view for each process\n", s.bytes("nats")/int64(processes), s.bytes("view.db")/int64(processes))

	fmt.Printf("ready after a restart: %.2f s\n", s.launch().Seconds())
	s.grow(processes + 1000)
	s.engine.Kill()
	fmt.Printf("ready after kill -9: %.2f s\n", s.launch().Seconds())
	s.engine.Stop()
	drive.Check(os.Remove(filepath.Join(data, "view.db")))
	took := s.launch()
	fmt.Printf("rebuilding the view: %.0f commits/s, %d MiB resident\n", float64(commits)/took.Seconds(), drive.Sample(s.engine.PID()).RSSKiB/1024)
	s.auditOffline()
	s.engine.Stop()
}

// auditOffline exports the log, and audits the file as an auditor would on their own machine.
func (s *scale) auditOffline() {
	run := func(output io.Writer, args ...string) (took time.Duration, peakKiB int64) {
		command, began := exec.Command(s.engine.Binary, append(args, "--data", s.engine.Data)...), time.Now()
		command.Stdout, command.Stderr = output, os.Stderr
		drive.Check(command.Run())
		return time.Since(began), command.ProcessState.SysUsage().(*syscall.Rusage).Maxrss
	}
	file, err := os.Create(filepath.Join(s.engine.Data, "log.jsonl"))
	drive.Check(err)
	var key, report bytes.Buffer
	run(&key, "key")
	exporting, _ := run(file, "export", "--log")
	drive.Check(file.Close())
	took, peakKiB := run(&report, "audit", file.Name(), "--key", key.String(), "--json")
	var result struct {
		Commits float64 `json:"commits,string"`
	}
	drive.Check(json.Unmarshal(report.Bytes(), &result))
	fmt.Printf("exporting %.0f commits: %.1f s, %d MiB\n", result.Commits, exporting.Seconds(), s.bytes("log.jsonl")>>20)
	fmt.Printf("auditing that file: %.0f commits/s, %d MiB resident\n", result.Commits/took.Seconds(), peakKiB/1024)
}

// launch starts the engine, and returns how long it took to be ready.
func (s *scale) launch() time.Duration {
	took := s.engine.Launch()
	s.API = s.engine.API
	return took
}

func (s *scale) bytes(name string) (total int64) {
	drive.Check(filepath.Walk(filepath.Join(s.engine.Data, name), func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			total += info.Size()
		}
		return err
	}))
	return total
}

// grow adds processes up to a total. Every other one is left running.
func (s *scale) grow(total int) {
	started := make([][]string, scaleClients)
	drive.Together(scaleClients, func(client int) {
		for n := s.next.Add(1); n <= int64(total); n = s.next.Add(1) {
			if n%2 == 0 {
				s.process(client, n, nil)
			} else {
				started[client] = append(started[client], s.start(fmt.Sprint(n)))
			}
		}
	})
	s.running = append(s.running, slices.Concat(started...)...)
	s.settle()
}

// takeRunning removes so many of the running processes, at random, and returns them.
func (s *scale) takeRunning(count int) []string {
	rand.Shuffle(len(s.running), func(i, j int) { s.running[i], s.running[j] = s.running[j], s.running[i] })
	taken := s.running[:count]
	s.running = s.running[count:]
	return taken
}

func timeEach(count int, call func(i int)) (lat []time.Duration) {
	for i := range count {
		began := time.Now()
		call(i)
		lat = append(lat, time.Since(began))
	}
	return lat
}

func report(what string, lat []time.Duration) {
	slices.Sort(lat)
	fmt.Printf("%s: p50 %.2f ms, p99 %.2f ms\n", what, drive.QuantileMS(lat, 0.5), drive.QuantileMS(lat, 0.99))
}

// latencies times one client: on new processes, and on old ones anywhere in the log.
func (s *scale) latencies(size int) {
	var lat []time.Duration
	for range 300 {
		lat = s.process(0, s.next.Add(1), lat)
	}
	report(fmt.Sprintf("at %d processes, a command on a new one", size), lat)
	old := s.takeRunning(600)
	report(fmt.Sprintf("at %d processes, a claim on a random old one", size), timeEach(len(old), func(i int) {
		s.must(s.reviewers[i%len(s.reviewers)], claimRPC, drive.Request{ProcessID: old[i], NodeID: "panel"})
	}))
}

func (s *scale) picks() {
	// The submitter of all the others may claim only these, which are the least urgent.
	other, _ := s.user("submitter")
	for _, who := range []struct{ name, token string }{
		{"a reviewer who may claim them all", s.reviewers[0]}, {"one outside the campaign", s.outsider},
		{"their submitter, who may claim none", s.submitter}, {"their submitter, who may claim five", s.submitter},
	} {
		report(fmt.Sprintf("pick among %d open nodes, for %s", len(s.running), who.name), timeEach(1000, func(int) {
			s.must(who.token, "ReviewService/PickReview", drive.Request{})
		}))
		for i := 0; who.token == s.submitter && i < 5; i++ {
			s.must(s.platform, "ProcessService/StartProcess", drive.Request{ProtocolID: s.protocolID, Subject: &drive.Subject{ID: fmt.Sprint("other-", i), Title: "Another", Submitter: other, Campaign: s.campaignID}})
		}
	}
}

// claims compares the two ways to claim, each by every client at once, with the
// same share of claims that have to read their process from the log.
func (s *scale) claims() {
	const each = 12 // within the limit on claims held at once
	reviewer := func(client, set int) string { return s.reviewers[client*panel.Seats+set] }
	next := drive.Together(scaleClients, func(client int) {
		for range each {
			if s.must(reviewer(client, 0), "ReviewService/ClaimNextReview", drive.Request{}).Assignment.ID == "" {
				log.Fatal("claim-next found no seat")
			}
		}
	})
	seats := s.must(reviewer(0, 1), "ReviewService/PickReview", drive.Request{PageSize: 1000}).Seats
	seats = slices.DeleteFunc(seats, func(seat drive.Seat) bool { return seat.Open < panel.Seats })
	direct := drive.Together(scaleClients, func(client int) {
		for i := range each {
			seat := seats[(i*scaleClients+client)/panel.Seats]
			s.must(reviewer(client, 1), claimRPC, drive.Request{ProcessID: seat.ProcessID, NodeID: "panel"})
		}
	})
	fmt.Printf("%d reviewers on one queue: claim-next %.0f/s, direct claims %.0f/s\n", scaleClients, scaleClients*each/next.Seconds(), scaleClients*each/direct.Seconds())
}
