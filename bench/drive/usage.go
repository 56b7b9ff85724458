package drive

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// Usage is summed over a process and its children. RSS counts shared pages once
// per process, so PSS is the one to read for PostgreSQL.
type Usage struct {
	CPU            time.Duration
	RSSKiB, PSSKiB int
}

// Watch samples pid every second. The function it returns gives the CPU time
// used since the call and the memory peaks. Linux only.
func Watch(pid int) func() Usage {
	base := Sample(pid)
	stop, result := make(chan struct{}), make(chan Usage)
	go func() {
		peak, tick := base, time.Tick(time.Second)
		for done := false; !done; {
			select {
			case <-tick:
			case <-stop:
				done = true
			}
			u := Sample(pid)
			peak = Usage{u.CPU - base.CPU, max(peak.RSSKiB, u.RSSKiB), max(peak.PSSKiB, u.PSSKiB)}
		}
		result <- peak
	}()
	return func() Usage { close(stop); return <-result }
}

// Sample returns the CPU time that pid has used, its peak RSS and its present PSS.
func Sample(pid int) (u Usage) {
	dir := fmt.Sprint("/proc/", pid)
	stat := read(dir + "/stat")
	if f := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:]); len(f) > 14 {
		for _, ticks := range f[11:15] { // utime, stime, cutime, cstime
			u.CPU += time.Duration(atoi(ticks)) * 10 * time.Millisecond
		}
	}
	u.RSSKiB, u.PSSKiB = field(dir+"/status", "VmHWM"), field(dir+"/smaps_rollup", "Pss")
	lists, _ := filepath.Glob(dir + "/task/*/children")
	for _, list := range lists {
		for child := range strings.FieldsSeq(read(list)) {
			c := Sample(atoi(child))
			u = Usage{u.CPU + c.CPU, u.RSSKiB + c.RSSKiB, u.PSSKiB + c.PSSKiB}
		}
	}
	return u
}

func field(file, name string) (n int) {
	_, rest, _ := strings.Cut(read(file), "\n"+name+":")
	_, _ = fmt.Sscan(rest, &n) // 0 for a process that has gone
	return n
}

// read returns "" for a process that has gone.
func read(file string) string {
	b, _ := os.ReadFile(file)
	return string(b)
}

func atoi(s string) int {
	n, _ := strconv.Atoi(s)
	return n
}

// BytesWritten returns how many bytes pid has caused to be written to a disk, in whole pages.
func BytesWritten(pid int) int64 {
	return int64(field(fmt.Sprintf("/proc/%d/io", pid), "write_bytes"))
}

// ResidentKiB returns the present RSS of pid.
func ResidentKiB(pid int) int { return field(fmt.Sprintf("/proc/%d/status", pid), "VmRSS") }

// ResetPeakRSS lowers the kernel's record of the peak RSS of pid to its present RSS.
func ResetPeakRSS(pid int) {
	Check(os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", pid), []byte("5"), 0))
}
