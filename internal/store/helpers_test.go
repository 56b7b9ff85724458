package store_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/assize/assize/internal/store"
)

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func wantErr(tb testing.TB, got, want error) {
	tb.Helper()
	if !errors.Is(got, want) {
		tb.Fatalf("got error %v, want %v", got, want)
	}
}

// tryOpen fills in a temporary directory if opts names none.
func tryOpen(tb testing.TB, opts store.Options) (*store.Store, error) {
	tb.Helper()
	if opts.Dir == "" {
		opts.Dir = tb.TempDir()
	}
	if opts.Logger == nil {
		opts.Logger = slog.New(slog.NewTextHandler(tb.Output(), nil))
	}
	s, err := store.Open(tb.Context(), opts)
	if err == nil {
		tb.Cleanup(func() { check(tb, s.Close()) })
	}
	return s, err
}

func open(tb testing.TB, opts store.Options) *store.Store {
	tb.Helper()
	s, err := tryOpen(tb, opts)
	check(tb, err)
	return s
}

// admin reaches a server as its operator would.
func admin(tb testing.TB, url string) jetstream.JetStream {
	tb.Helper()
	conn, err := nats.Connect(url)
	check(tb, err)
	tb.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	check(tb, err)
	return js
}

// fill appends n entries to a new aggregate, each ending in padding, and returns them.
func fill(tb testing.TB, log *store.Log, aggregate string, n, padding int) []store.Entry {
	tb.Helper()
	var entries []store.Entry
	var seq uint64
	for i := range n {
		data := append(fmt.Appendf(nil, "<%s %d>", aggregate, i), make([]byte, padding)...)
		var err error
		if seq, err = log.Append(tb.Context(), aggregate, seq, data); err != nil {
			tb.Errorf("append %d: %v", i, err)
			break
		}
		entries = append(entries, store.Entry{Aggregate: aggregate, Seq: seq, Data: data})
	}
	return entries
}

func together(n int, do func(i int)) {
	var all sync.WaitGroup
	for i := range n {
		all.Go(func() { do(i) })
	}
	all.Wait()
}

func wantEntries(tb testing.TB, got, want []store.Entry) {
	tb.Helper()
	if len(got) != len(want) {
		tb.Fatalf("got %d entries, want %d", len(got), len(want))
	}
	for i, w := range want {
		if g := got[i]; g.Aggregate != w.Aggregate || g.Seq != w.Seq || !bytes.Equal(g.Data, w.Data) {
			tb.Fatalf("got %s %d %.40q, want %s %d %.40q", g.Aggregate, g.Seq, g.Data, w.Aggregate, w.Seq, w.Data)
		}
	}
}

func wantLoad(tb testing.TB, log *store.Log, aggregate string, after uint64, want []store.Entry) {
	tb.Helper()
	got, err := log.Load(tb.Context(), aggregate, after)
	check(tb, err)
	wantEntries(tb, got, want)
}

// follow runs Follow until the test ends. The returned function waits for its next n entries.
func follow(tb testing.TB, log *store.Log, after uint64) func(n int) []store.Entry {
	tb.Helper()
	ctx := tb.Context()
	entries := make(chan store.Entry, 1<<14)
	var running sync.WaitGroup
	tb.Cleanup(running.Wait)
	running.Go(func() {
		defer close(entries)
		err := log.Follow(ctx, after, func(batch []store.Entry) error {
			size := 0
			for _, entry := range batch {
				size += len(entry.Data)
				entries <- entry
			}
			if len(batch) == 0 || len(batch) > 4096 || size > 4<<20 {
				return fmt.Errorf("a batch of %d entries and %d bytes", len(batch), size)
			}
			return nil
		})
		if !errors.Is(err, context.Canceled) {
			tb.Errorf("Follow ended with %v", err)
		}
	})
	return func(n int) (got []store.Entry) {
		for entry := range entries {
			if got = append(got, entry); len(got) == n {
				break
			}
		}
		return got
	}
}
