package main

import (
	"bytes"
	_ "embed"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/assize/assize/bench/drive"
)

//go:embed chair.yaml
var chairProtocol string

//go:embed wide.yaml
var wideTemplate string

const (
	subjectBytes = 128 << 10
	// panelSeats is the count of the node panel in chair.yaml.
	panelSeats = 25
)

func bigSubjects(t *trial, processes int) {
	first := drive.Subject{Body: randomText(subjectBytes)}
	var firstID string
	cost, took := t.measure(func() {
		firstID = t.start(first)
		each(processes-1, func(int) { t.start(drive.Subject{Body: randomText(subjectBytes)}) })
	})
	if t.process(firstID).Subject.Body != first.Body {
		log.Fatalf("the subject of %s is not the one that was sent", firstID)
	}
	cost.named("start").per(processes, "process").report(fmt.Sprintf("%s of subjects in %.1f s", showBytes(int64(processes)*subjectBytes), took.Seconds()))

	cost, took = t.measure(func() {
		audit := exec.Command(t.Binary, "audit", "--server", t.Base)
		audit.Env = append(os.Environ(), "ASSIZE_TOKEN="+t.admin)
		output, err := audit.CombinedOutput()
		if err != nil || !bytes.Contains(output, fmt.Appendf(nil, " of %d process", processes)) {
			log.Fatalf("engine audit did not pass %d processes (%v): %s", processes, audit.ProcessState, output)
		}
	})
	cost.named("audit").report(fmt.Sprintf("no difference found, in %.1f s", took.Seconds()))
}

// bigProtocol divides the properties between two response schemas, because one may have only 10,000
// subschemas. It uses short names and the schema true, so that the document stays within 256 KiB.
func bigProtocol(t *trial, properties int) {
	var more strings.Builder
	for i := range int64(properties/2 - 2) { // The schema itself and the verdict count too.
		fmt.Fprintf(&more, ",p%s: true", strconv.FormatInt(i, 36))
	}
	source := strings.ReplaceAll(wideTemplate, "MORE_PROPERTIES", more.String())
	reviewers := t.createPeople(2, "reviewer")
	cost, took := t.measure(func() { t.publish("big", source) })
	cost.named("publish").report(fmt.Sprintf("%.2f s", took.Seconds()))

	processID := t.start(drive.Subject{})
	cost, ready := t.measureRestart()
	began := time.Now()
	t.review(t.claim(reviewers[0], processID, "panel"), "SubmitReview", drive.Request{Response: &drive.Verdict{Verdict: "pass"}})
	reviewed := time.Since(began)
	t.pass(t.claim(reviewers[1], processID, "chair"))
	if t.Must(t.admin, "ProtocolService/GetProtocol", drive.Request{ProtocolID: t.protocolID}).Source != source {
		log.Fatal("after a restart the protocol is not the one that was published")
	}
	cost.named("restart").report(fmt.Sprintf("ready in %.2f s; the first review then took %.2f s", ready.Seconds(), reviewed.Seconds()))
}

// bigPage uses numbers of one digit, so that an answer stays within its limit of 128 KiB.
func bigPage(t *trial, numbers int) {
	const rationale = "I took these measurements twice."
	t.publish("chair", chairProtocol)
	reviewers := t.createPeople(panelSeats+1, "reviewer")
	processID := t.start(drive.Subject{})
	for _, reviewer := range reviewers[:panelSeats] {
		digits := make([]string, numbers)
		for i := range digits {
			digits[i] = strconv.Itoa(rand.IntN(10))
		}
		answer := drive.Request{ResponseJSON: `{"numbers":[` + strings.Join(digits, ",") + `]}`, Rationale: rationale}
		t.review(t.claim(reviewer, processID, "panel"), "SubmitReview", answer)
	}
	chair := reviewers[panelSeats]
	held, session := t.claim(chair, processID, "chair"), t.openSession(t.createLink(chair.id))

	var page []byte
	cost, took := t.measure(func() { page = t.page(session, "/reviews/"+processID+"/"+held.assignmentID) })
	cost.report(fmt.Sprintf("a page of %s in %.2f s", showBytes(int64(len(page))), took.Seconds()))
	if shown := bytes.Count(page, []byte(rationale)); shown < panelSeats || !bytes.Contains(page, []byte("</html>")) {
		log.Fatalf("the page is incomplete: it has the rationales of %d of %d answers", shown, panelSeats)
	}
}
