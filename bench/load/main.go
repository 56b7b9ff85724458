// Command load drives the panel workload against one product's HTTP API, checks
// every answer, and prints one JSON line.
package main

import (
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/assize/assize/bench/drive"
	"github.com/assize/assize/bench/panel"
)

const maxProcesses = 1_000_000

// A product is one way to run the panel. Its methods end the run on a wrong answer.
type product interface {
	// first gives the first command.
	first()
	// prepare sets up and checks, outside the timed part.
	prepare(clients int)
	// process runs process n from start to decision, appending to lat.
	process(client int, n int64, lat []time.Duration) []time.Duration
	// settle waits, inside the timed part, for work that follows an acknowledgement.
	settle()
	// verify checks what process could not, outside the timed part.
	verify(processes int64)
}

func main() {
	name := flag.String("peer", "", "the name to report")
	addrFile := flag.String("addr-file", "", "the file in which the API's address will appear")
	tokenFile := flag.String("token-file", "", "for Assize, the file that holds the admin's token")
	clients := flag.Int("clients", 1, "concurrent clients")
	seconds := flag.Int("seconds", 15, "how long to start new processes for")
	launched := flag.Int64("launched", 0, "when the server was launched, in Unix nanoseconds")
	serverPID := flag.Int("server-pid", 0, "the engine, the database or the Temporal server")
	app := flag.Int("app-pid", 0, "the application, if it is a separate process")
	engine := flag.String("scale", "", "measure this Assize engine binary at scale, instead")
	data := flag.String("data", "", "with -scale, an empty directory")
	processes := flag.Int("processes", 200_000, "with -scale, how many to start")
	flag.Parse()
	if *engine != "" {
		if *processes < 20_000 || *processes > maxProcesses {
			log.Fatal("processes must be 20,000 to 1,000,000")
		}
		runScale(*engine, *data, *processes)
		return
	}
	if *clients < 1 || *clients > 1024 || *seconds < 1 || *seconds > 600 {
		log.Fatal("clients must be 1 to 1024, and seconds 1 to 600")
	}

	server := drive.Connect(*addrFile, *clients)
	var a product = peer{server}
	if *name == "assize" {
		a = &assize{API: server, admin: drive.AwaitLine(*tokenFile)}
	}
	a.first()
	first := time.Since(time.Unix(0, *launched))
	a.prepare(*clients)

	var next atomic.Int64
	loop(a, &next, *clients, 2*time.Second) // warm-up
	stop := map[string]func() drive.Usage{"server": drive.Watch(*serverPID), "app": drive.Watch(*app), "load": drive.Watch(os.Getpid())}
	began := time.Now()
	lat := loop(a, &next, *clients, time.Duration(*seconds)*time.Second)
	elapsed := time.Since(began).Seconds()

	slices.Sort(lat)
	n := float64(len(lat))
	ms := func(q float64) float64 { return drive.QuantileMS(lat, q) }
	out := map[string]any{ // one line of JSON, whose keys depend on what was watched
		"peer": *name, "clients": *clients, "seconds": drive.Round(elapsed), "commands": len(lat),
		"commands_per_s": drive.Round(n / elapsed), "processes_per_s": drive.Round(n / commandsPerProcess / elapsed),
		"p50_ms": ms(0.5), "p99_ms": ms(0.99), "max_ms": ms(1),
		"first_command_s": drive.Round(first.Seconds()),
	}
	for _, name := range slices.Sorted(maps.Keys(stop)) {
		u := stop[name]()
		out[name+"_cpu_ms_per_command"] = drive.Round(u.CPU.Seconds() * 1e3 / n)
		if name != "load" {
			out[name+"_peak_rss_mib"], out[name+"_peak_pss_mib"] = u.RSSKiB/1024, u.PSSKiB/1024
		}
	}
	a.verify(min(next.Load(), maxProcesses))
	fmt.Printf("%s\n", panel.JSON(out))
}

// loop runs whole processes in a closed loop and returns each command's latency.
func loop(a product, next *atomic.Int64, clients int, d time.Duration) []time.Duration {
	end := time.Now().Add(d)
	each := make([][]time.Duration, clients)
	drive.Together(clients, func(c int) {
		for time.Now().Before(end) {
			n := next.Add(1)
			if n > maxProcesses {
				return
			}
			each[c] = a.process(c, n, each[c])
		}
	})
	a.settle()
	return slices.Concat(each...)
}
