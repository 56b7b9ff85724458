// Command cost measures what single kinds of work cost a real engine in disk
// writes, memory and time, each at two sizes, and prints a Markdown table.
//
// Each row and size runs in a child process of this program, so that a wrong
// answer can end that run at once and leave the others to go on.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"math"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/assize/assize/bench/drive"
)

// A row is one kind of work. It runs at its size and at a tenth of it.
type row struct {
	name string
	size int
	// unit is what the size counts.
	unit string
	run  func(t *trial, size int)
}

var rows = []row{
	{"drafts", 100, "people", saveDrafts},
	{"sign-in", 20_000, "users", signIn},
	{"sync", 16_000, "users", syncUsers},
	{"sweep", 2_000, "drafts", sweepDrafts},
	{"webhooks", 100, "webhooks", deliverEvents},
	{"idle", 100, "webhooks", standIdle},
	{"downloads", 250, "downloads", downloadAtOnce},
	{"restart-files", 2_000, "files", restartWithFiles},
	{"erase", 20_000, "users", eraseFew},
	{"restart-erased", 200, "erasures", restartAfterErasures},
	{"big-subjects", 16_000, "processes", bigSubjects},
	{"big-protocol", 20_000, "properties", bigProtocol},
	{"big-page", 60_000, "numbers", bigPage},
}

var (
	engineFlag  = flag.String("engine", "", "the engine's binary")
	dirFlag     = flag.String("dir", os.TempDir(), "where to make the data directories, which must be on a real disk")
	scaleFlag   = flag.Float64("scale", 1, "multiply every size by this, which is above 0 and at most 1")
	timeoutFlag = flag.Duration("timeout", 5*time.Minute, "fail a row that takes longer than this at one size")
	childFlag   = flag.Int("child-size", 0, "used by this program itself, to run one row at this size in -dir")
)

func main() {
	log.SetFlags(0)
	flag.Usage = usage
	flag.Parse()
	chosen := choose(flag.Args())
	if *engineFlag == "" || !(*scaleFlag > 0 && *scaleFlag <= 1) || *timeoutFlag <= 0 {
		usage()
		os.Exit(2)
	}
	if *childFlag > 0 {
		t := newTrial(*engineFlag, *dirFlag)
		chosen[0].run(t, *childFlag)
		t.Stop()
		return
	}
	if !printTable(chosen) {
		os.Exit(1)
	}
}

func usage() {
	fmt.Fprintln(os.Stderr, "usage: bench/costs [FLAG...] [ROW...]\n\nThe rows, with their larger sizes:")
	for _, r := range rows {
		fmt.Fprintf(os.Stderr, "  %-15s %d %s\n", r.name, r.size, r.unit)
	}
	fmt.Fprintln(os.Stderr, "\nThe flags:")
	flag.PrintDefaults()
}

// choose returns the rows with these names, or all of them if there are no names.
func choose(names []string) (chosen []row) {
	if len(names) == 0 {
		return rows
	}
	for _, name := range names {
		i := slices.IndexFunc(rows, func(r row) bool { return r.name == name })
		if i < 0 {
			fmt.Fprintf(os.Stderr, "no row is named %q, and flags must come before rows\n", name)
			usage()
			os.Exit(2)
		}
		chosen = append(chosen, rows[i])
	}
	return chosen
}

// printTable runs each row at both sizes, and reports whether all passed.
func printTable(chosen []row) (passed bool) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	fmt.Println("| Row | Size | Written | Written for each | Peak memory | Result |\n|---|---|---|---|---|---|")
	passed = true
	for _, r := range chosen {
		small := max(1, int(math.Round(float64(r.size)**scaleFlag/10)))
		for _, size := range []int{small, 10 * small} {
			results, err := runChild(ctx, r.name, size)
			for _, result := range results {
				fmt.Printf("| %s | %d %s | %s |\n", strings.TrimSuffix(r.name+": "+result.Part, ": "), size, r.unit, result.cells())
			}
			if err != nil {
				passed = false
				fmt.Printf("| %s | %d %s | | | | **Failed:** %.300s |\n", r.name, size, r.unit, strings.ReplaceAll(err.Error(), "|", `\|`))
			}
			if ctx.Err() != nil {
				return false
			}
		}
	}
	return passed
}

// runChild runs one row at one size on fresh data. A run that fails may still have results.
func runChild(ctx context.Context, name string, size int) (results []result, err error) {
	self, err := os.Executable()
	drive.Check(err)
	dir, err := os.MkdirTemp(*dirFlag, "costs.")
	drive.Check(err)
	defer func() { err = errors.Join(err, removeData(dir)) }()
	ctx, cancel := context.WithTimeoutCause(ctx, *timeoutFlag, fmt.Errorf("it did not finish in %v", *timeoutFlag))
	defer cancel()

	var complaints bytes.Buffer
	child := exec.CommandContext(ctx, self, "-engine", *engineFlag, "-dir", dir, "-child-size", fmt.Sprint(size), name)
	child.Stderr = &complaints
	child.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	output, err := child.Output()
	for line := range bytes.Lines(output) {
		var r result
		drive.Check(json.Unmarshal(line, &r))
		results = append(results, r)
	}
	if err == nil {
		return results, nil
	}
	engineLog, _ := os.ReadFile(filepath.Join(dir, engineLogName)) // It is missing if the child failed before it made one.
	log.Printf("%s failed at size %d:\n%sThe engine's log ends:\n%s", name, size, &complaints, engineLog[max(0, len(engineLog)-2000):])
	if ctx.Err() != nil {
		return results, context.Cause(ctx)
	}
	if first, _, _ := strings.Cut(complaints.String(), "\n"); first != "" {
		return results, errors.New(first)
	}
	return results, err
}

// removeData tries more than once, because the engine of a failed run may write for a moment after it.
func removeData(dir string) (err error) {
	for range 20 {
		if err = os.RemoveAll(dir); err == nil {
			break
		}
		time.Sleep(100 * time.Millisecond)
	}
	return err
}
