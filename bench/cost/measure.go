package main

import (
	"fmt"
	"log"
	"time"

	"github.com/assize/assize/bench/drive"
	"github.com/assize/assize/bench/panel"
)

// The engine is quiet when it stays within both of these limits for quietTime.
const (
	quietTime  = time.Second
	quietBytes = 16 << 10
	quietCPU   = 30 * time.Millisecond
)

// A result is what one measured part of a row cost, and is one line of the table.
type result struct {
	// Part names it, if the row has several.
	Part       string
	Written    int64
	PeakKiB    int
	Operations int
	// Operation says what Operations counts, in the singular.
	Operation string
	Figure    string
}

func (r result) cells() string {
	each := ""
	if r.Operations > 0 {
		each = fmt.Sprintf("%s a %s", showBytes(r.Written/int64(r.Operations)), r.Operation)
	}
	return fmt.Sprintf("%s | %s | %d MiB | %s", showBytes(r.Written), each, r.PeakKiB/1024, r.Figure)
}

func showBytes(n int64) string {
	switch x := float64(n); {
	case n >= 1<<30:
		return fmt.Sprintf("%.2f GiB", x/(1<<30))
	case n >= 1<<20:
		return fmt.Sprintf("%.1f MiB", x/(1<<20))
	case n >= 1<<10:
		return fmt.Sprintf("%.1f KiB", x/(1<<10))
	}
	return fmt.Sprintf("%d B", n)
}

func (r result) named(part string) result {
	r.Part = part
	return r
}

func (r result) per(count int, operation string) result {
	r.Operations, r.Operation = count, operation
	return r
}

// report sends the result, with the row's own figure, to the parent process.
func (r result) report(figure string) {
	r.Figure = figure
	fmt.Printf("%s\n", panel.JSON(r))
}

// awaitQuiet waits until the engine has finished its background work.
func (t *trial) awaitQuiet() {
	for {
		written, cpu := drive.BytesWritten(t.PID()), drive.Sample(t.PID()).CPU
		time.Sleep(quietTime)
		if drive.BytesWritten(t.PID())-written <= quietBytes && drive.Sample(t.PID()).CPU-cpu <= quietCPU {
			return
		}
	}
}

// measure returns the cost of work, and of what the engine does after it until it is quiet.
// The duration is that of the work alone.
func (t *trial) measure(work func()) (cost result, took time.Duration) {
	t.awaitQuiet()
	cost = t.measureOnly(func() {
		began := time.Now()
		work()
		took = time.Since(began)
		t.awaitQuiet()
	})
	return cost, took
}

// measureOnly returns the cost of work without waiting before or after it, for an engine that is never quiet.
func (t *trial) measureOnly(work func()) result {
	drive.ResetPeakRSS(t.PID())
	before := drive.BytesWritten(t.PID())
	work()
	cost := t.costSinceLaunch()
	cost.Written -= before
	return cost
}

// measureRestart returns the cost of a new engine until it is quiet, and how long it took to be ready.
func (t *trial) measureRestart() (cost result, ready time.Duration) {
	t.Stop()
	ready = t.launch()
	t.awaitQuiet()
	return t.costSinceLaunch(), ready
}

func (t *trial) costSinceLaunch() result {
	cost := result{Written: drive.BytesWritten(t.PID()), PeakKiB: drive.Sample(t.PID()).RSSKiB}
	if cost.PeakKiB == 0 {
		log.Fatal("the engine's usage could not be read from /proc")
	}
	return cost
}
