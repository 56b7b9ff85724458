//go:build linux

package faulttest

import (
	"context"
	"flag"
	"maps"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"
)

var (
	faultCount = flag.Int("faults", 0, "inject this many faults of every kind in turn, and hold each to the promised time")
	deposed    = flag.Bool("deposed", false, "with -faults, inject only those after which a deposed leader returns")
	seed       = flag.Uint64("seed", 1, "decides the order of the faults, and the clients' choices")
)

const (
	// promised is how soon after a fault writes resume.
	promised = 15 * time.Second
	// shortestFault is long enough for a hold to lapse.
	shortestFault = 16 * time.Minute / speed
)

// A fault strikes an engine or the log's leader, or others than these, and returns
// how to repair it. Writes must resume before that.
type fault struct {
	name string
	// spares is set if only the other engine can be expected to write before the repair.
	spares bool
	strike func(d *deployment, engine, leader *process) (repair func())
}

func kill(victims ...*process) (repair func()) {
	for _, p := range victims {
		p.signal(syscall.SIGSTOP) // so that none sees another go
	}
	for _, p := range victims {
		p.kill()
	}
	return func() { startAll(victims...) }
}

func pause(victims ...*process) (repair func()) {
	for _, p := range victims {
		p.signal(syscall.SIGSTOP)
	}
	return func() {
		for _, p := range victims {
			p.signal(syscall.SIGCONT)
		}
	}
}

func cut(links ...*link) (repair func()) {
	for _, l := range links {
		l.cut.Store(true)
	}
	return func() {
		for _, l := range links {
			l.mend()
		}
	}
}

// briefly repairs at once a fault that no deployment could work through.
func (d *deployment) briefly(length time.Duration, repair func()) func() {
	d.pass(length)
	repair()
	return func() {}
}

var (
	killEngine = fault{"kill an engine", true, func(_ *deployment, engine, _ *process) func() { return kill(engine) }}
	killAll    = fault{"kill all servers", false, func(d *deployment, _, _ *process) func() { return d.briefly(0, kill(d.servers...)) }}
	pauseOne   = fault{"pause an engine", true, func(_ *deployment, engine, _ *process) func() { return pause(engine) }}
	// Engines can still reach this leader, which for a while believes that it leads.
	cutLeader   = fault{"cut the leader from its peers", false, func(d *deployment, _, leader *process) func() { return cut(d.routes[leader]...) }}
	pauseLeader = fault{"pause the leader", false, func(_ *deployment, _, leader *process) func() { return pause(leader) }}

	shortRun = []fault{killEngine, pauseOne, cutLeader, killAll}
	longRun  = append([]fault{
		{"kill both engines", false, func(d *deployment, _, _ *process) func() { return d.briefly(0, kill(d.engines...)) }},
		{"kill the projector", false, func(d *deployment, _, _ *process) func() { return kill(d.projector) }},
		{"kill the leader", false, func(_ *deployment, _, leader *process) func() { return kill(leader) }},
		pauseLeader,
		{"pause all servers", false, func(d *deployment, _, _ *process) func() { return d.briefly(2*time.Second, pause(d.servers...)) }},
		{"cut an engine off", true, func(d *deployment, engine, _ *process) func() { return cut(d.uplinks[engine]...) }},
	}, shortRun...)
)

func schedule(random *rand.Rand) []fault {
	if *faultCount == 0 {
		return shortRun
	}
	kinds, faults := longRun, []fault(nil)
	if *deposed {
		kinds = []fault{pauseLeader, cutLeader}
	}
	for len(faults) < *faultCount {
		for _, i := range random.Perm(len(kinds)) {
			faults = append(faults, kinds[i])
		}
	}
	return faults[:*faultCount]
}

func TestFaults(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	w := newWorkload(d)
	startAll(d.engines[1], d.projector)
	stop := w.run()
	defer stop()
	published := d.watchCheckpoints()
	defer published()

	random, resumed := rand.New(rand.NewPCG(*seed, 0)), map[string][]time.Duration{}
	w.awaitWrites(time.Now(), d.engines...)
	for i, f := range schedule(random) {
		victim, leader := random.IntN(len(d.engines)), d.leader()
		working := d.engines
		if f.spares {
			working = []*process{d.engines[1-victim]}
		}
		began := time.Now()
		repair := f.strike(d, d.engines[victim], leader)
		if !w.awaitWrites(time.Now(), working...) {
			break
		}
		took := time.Since(began)
		d.pass(shortestFault - took)
		repair()
		if !w.awaitWrites(time.Now(), d.engines...) {
			break
		}
		resumed[f.name] = append(resumed[f.name], took)
		t.Logf("%s fault %d, %s: writes resumed in %.1fs; repaired by %.1fs", began.Format(time.TimeOnly), i+1, f.name, took.Seconds(), time.Since(began).Seconds())
		if *faultCount > 0 && took > promised {
			t.Errorf("fault %d: writes resumed later than %v", i+1, promised)
		}
	}
	stop()
	for _, name := range slices.Sorted(maps.Keys(resumed)) {
		times := slices.Sorted(slices.Values(resumed[name]))
		t.Logf("%-30s %3d times, median %4.1fs, longest %4.1fs", name, len(times), times[len(times)/2].Seconds(), times[len(times)-1].Seconds())
	}

	d.awaitEndings()
	checkpoints := published()
	log, roots := d.readLog()
	checkRecordedOnce(t, log, w.history)
	checkLinearizable(t, log, w.history, d.clock)
	if err := context.Cause(d.sound); err != nil {
		t.Fatal(err)
	}
	d.checkViews(log)
	d.checkRoots(roots, checkpoints)
	w.checkChores()
}
