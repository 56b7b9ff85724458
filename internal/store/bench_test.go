package store_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/assize/assize/internal/store"
	"github.com/assize/assize/internal/store/storetest"
)

const benchEntryBytes = 600

// fillProcesses has callers append n entries in all, seven to an aggregate.
func fillProcesses(b *testing.B, log *store.Log, callers, n int) {
	b.Helper()
	together(callers, func(caller int) {
		for p := caller; p*7 < n; p += callers {
			fill(b, log, fmt.Sprint("process.p", p), min(7, n-p*7), benchEntryBytes)
		}
	})
}

func BenchmarkAppend(b *testing.B) {
	for _, callers := range []int{1, 64} {
		b.Run(fmt.Sprint(callers, "_callers"), func(b *testing.B) {
			log := storetest.Open(b).Log()
			b.ResetTimer()
			fillProcesses(b, log, callers, b.N)
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "appends/s")
		})
	}
}

// BenchmarkRead reads a log of a million entries, a tenth of them in one aggregate.
func BenchmarkRead(b *testing.B) {
	const total, long = 1_000_000, 100_000
	log := storetest.Open(b).Log()
	directory := fill(b, log, "directory", long, benchEntryBytes)
	fillProcesses(b, log, 256, total-long)
	load := func(name string, aggregate func(i int) string, after uint64, want int) {
		b.Run(name, func(b *testing.B) {
			for i := 0; b.Loop(); i++ {
				if entries, err := log.Load(b.Context(), aggregate(i), after); err != nil || len(entries) != want {
					b.Fatalf("got %d entries, %v, want %d", len(entries), err, want)
				}
			}
		})
	}
	theDirectory := func(int) string { return "directory" }
	load("load_nothing_new", theDirectory, directory[long-1].Seq, 0)
	load("load_one_new", theDirectory, directory[long-2].Seq, 1)
	load("load_7_scattered", func(i int) string { return fmt.Sprint("process.p", i*7919%((total-long)/7)) }, 0, 7)
	load("load_absent", func(int) string { return "absent" }, 0, 0)
	load("load_100000", theDirectory, 0, long)
	b.Run("follow_1000000", func(b *testing.B) {
		done := errors.New("done")
		for b.Loop() {
			wantErr(b, log.Follow(b.Context(), 0, func(batch []store.Entry) error {
				if batch[len(batch)-1].Seq == total {
					return done
				}
				return nil
			}), done)
		}
	})
}
