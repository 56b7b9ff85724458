package store_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/assize/assize/internal/store"
	"github.com/assize/assize/internal/store/storetest"
)

func TestAppendChecksTheSequence(t *testing.T) {
	log := storetest.Open(t).Log()
	entries := fill(t, log, "process.a", 2, 0)
	for _, expected := range []uint64{0, 1, 3} {
		_, err := log.Append(t.Context(), "process.a", expected, []byte("late"))
		wantErr(t, err, store.ErrConflict)
	}
	wantLoad(t, log, "process.a", 0, entries)
	wantLoad(t, log, "process", 0, nil)
	if head, err := log.Head(t.Context()); head != 2 || err != nil {
		t.Errorf("Head = %d, %v, want 2", head, err)
	}
}

func TestBadAppendsStoreNothing(t *testing.T) {
	log := storetest.Open(t).Log()
	for _, name := range []string{"", ">", "process.*", "a.b.c", "A", "a b", "a.", ".a", "a\n", strings.Repeat("a", 5000)} {
		_, err := log.Append(t.Context(), name, 0, nil)
		wantErr(t, err, store.ErrInvalidName)
		_, err = log.Load(t.Context(), name, 0)
		wantErr(t, err, store.ErrInvalidName)
	}
	_, err := log.Append(t.Context(), "a", 0, make([]byte, store.MaxEntryBytes+1))
	wantErr(t, err, store.ErrTooLarge)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = log.Append(ended, "a", 0, nil)
	wantErr(t, err, context.Canceled)
	if head, err := log.Head(t.Context()); head != 0 || err != nil {
		t.Errorf("Head = %d, %v, want 0", head, err)
	}
}

func TestLargestAndSmallestEntries(t *testing.T) {
	log := storetest.Open(t).Log()
	want := make([]store.Entry, 20)
	together(len(want), func(i int) {
		entry := store.Entry{Aggregate: fmt.Sprint("a", i), Data: make([]byte, min(i, 1)*store.MaxEntryBytes)}
		var err error
		if entry.Seq, err = log.Append(t.Context(), entry.Aggregate, 0, entry.Data); err != nil {
			t.Error(err)
		}
		want[i] = entry
	})
	for i, entry := range want {
		wantLoad(t, log, entry.Aggregate, 0, want[i:i+1])
	}
	wantEntries(t, follow(t, log, 0)(len(want)), inOrder(want))
}

func TestLoadFromAnyPosition(t *testing.T) {
	log := storetest.Open(t).Log()
	sizes := [][2]int{{60, 0}, {40, 200_000}} // the second is more than one bulk read
	all := make([][]store.Entry, len(sizes))
	together(len(sizes), func(i int) { all[i] = fill(t, log, fmt.Sprint("a", i), sizes[i][0], sizes[i][1]) })
	for _, entries := range all {
		name := entries[0].Aggregate
		wantLoad(t, log, name, 0, entries)
		for _, left := range []int{0, 1, 15, 16, 17, len(entries) - 1} {
			from := len(entries) - left
			wantLoad(t, log, name, entries[from-1].Seq, entries[from:])
		}
	}
	wantEntries(t, follow(t, log, 0)(100), inOrder(slices.Concat(all...)))
}

func inOrder(entries []store.Entry) []store.Entry {
	return slices.SortedFunc(slices.Values(entries), func(a, b store.Entry) int { return cmp.Compare(a.Seq, b.Seq) })
}

func TestConcurrentAppendsAreBatchedAndGetTheirOwnSequences(t *testing.T) {
	url := storetest.Server(t)
	s := open(t, store.Options{URL: url})
	all := make([][]store.Entry, 64)
	together(len(all), func(i int) { all[i] = fill(t, s.Log(), fmt.Sprint("process.p", i), 70, 0) })
	for _, entries := range all {
		wantLoad(t, s.Log(), entries[0].Aggregate, 0, entries)
	}
	wantEntries(t, follow(t, s.Log(), 0)(64*70), inOrder(slices.Concat(all...)))
	stream, err := admin(t, url).Stream(t.Context(), "ASSIZE_LOG")
	check(t, err)
	for seq := uint64(1); ; seq++ {
		msg, err := stream.GetMsg(t.Context(), seq)
		if err != nil {
			t.Fatalf("no append was part of a batch: %v", err)
		}
		if msg.Header.Get("Nats-Batch-Id") != "" {
			return
		}
	}
}

// race has four callers, spread over the logs, try for each place in 30
// aggregates, and checks that what is stored is just what was acknowledged.
func race(t *testing.T, logs ...*store.Log) {
	t.Helper()
	const aggregates, rivals = 30, 4
	won := make([][]store.Entry, aggregates)
	for range 5 {
		results := make([]store.Entry, aggregates*rivals)
		together(len(results), func(i int) {
			entry := store.Entry{Aggregate: fmt.Sprint("race.a", i/rivals), Data: fmt.Append(nil, i)}
			var expected uint64
			if before := won[i/rivals]; len(before) > 0 {
				expected = before[len(before)-1].Seq
			}
			var err error
			entry.Seq, err = logs[i%len(logs)].Append(t.Context(), entry.Aggregate, expected, entry.Data)
			if err != nil && !errors.Is(err, store.ErrConflict) {
				t.Error(err)
			}
			results[i] = entry
		})
		for a := range won {
			winners := slices.DeleteFunc(results[a*rivals:(a+1)*rivals], func(e store.Entry) bool { return e.Seq == 0 })
			if len(winners) != 1 {
				t.Fatalf("%d callers won one place", len(winners))
			}
			won[a] = append(won[a], winners[0])
			wantLoad(t, logs[a%len(logs)], winners[0].Aggregate, 0, won[a])
		}
	}
}

func TestOneRivalWins(t *testing.T) {
	t.Run("one engine", func(t *testing.T) { race(t, storetest.Open(t).Log()) })
	t.Run("two engines", func(t *testing.T) {
		opts := store.Options{URL: storetest.Server(t)}
		race(t, open(t, opts).Log(), open(t, opts).Log())
	})
}

func TestFollowCatchesUpThenKeepsUp(t *testing.T) {
	log := storetest.Open(t).Log()
	old := fill(t, log, "old", 5, 0)
	next := follow(t, log, 2)
	wantEntries(t, next(3), old[2:])
	for i := range 3 {
		live := fill(t, log, fmt.Sprint("live", i), 1, 0)
		wantEntries(t, next(1), live)
	}
}

func TestFollowEnds(t *testing.T) {
	s := storetest.Open(t)
	fill(t, s.Log(), "a", 1, 0)
	refusal := errors.New("cannot read it")
	refuse := func([]store.Entry) error { return refusal }
	wantErr(t, s.Log().Follow(t.Context(), 0, refuse), refusal)
	wantErr(t, s.Log().Follow(t.Context(), 2, refuse), store.ErrDamaged)
	err := s.Log().Follow(t.Context(), 0, func([]store.Entry) error { return s.Close() })
	if err == nil || !strings.Contains(err.Error(), "closed") {
		t.Errorf("after Close, Follow returned %v", err)
	}
}

func TestFullStoreRefusesWritesAndServesReads(t *testing.T) {
	opts := store.Options{Dir: t.TempDir(), MaxBytes: 1 << 20}
	s := open(t, opts)
	people := bucket(t, s)
	check(t, people.Put(t.Context(), "ana", []byte("Ana")))
	entries := fill(t, s.Log(), "a", 2, 600_000)
	var full atomic.Int32
	together(64, func(i int) {
		if _, err := s.Log().Append(t.Context(), fmt.Sprint("b", i), 0, nil); errors.Is(err, store.ErrFull) {
			full.Add(1)
		}
	})
	if full.Load() != 64 {
		t.Errorf("%d of 64 appends got ErrFull", full.Load())
	}
	wantErr(t, people.Put(t.Context(), "ben", nil), store.ErrFull)
	check(t, s.Close())

	log := open(t, opts).Log()
	wantLoad(t, log, "a", 0, entries)
	wantEntries(t, follow(t, log, 0)(2), entries)
}
