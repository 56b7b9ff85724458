package store_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/assize/assize/internal/store"
	"github.com/assize/assize/internal/store/storetest"
)

// obstruct fills the log's first file, and puts a directory where the server will create the next.
func obstruct(t *testing.T, log *store.Log, streamsDir string) (entries []store.Entry, obstacle string) {
	entries, obstacle = fill(t, log, "a", 8, store.MaxEntryBytes-100), filepath.Join(streamsDir, "ASSIZE_LOG/msgs/2.blk")
	check(t, os.Mkdir(obstacle, 0o700))
	return entries, obstacle
}

func TestWritesResumeAfterAPassingErrorOfTheDisk(t *testing.T) {
	t.Parallel()
	ctx, dir := t.Context(), t.TempDir()
	s := open(t, store.Options{Dir: dir})
	log, people := s.Log(), bucket(t, s)
	check(t, people.Put(ctx, "ana", []byte("kept")))
	next := follow(t, log, 0)
	entries, obstacle := obstruct(t, log, filepath.Join(dir, "nats/jetstream/ENGINE/streams"))
	entry := store.Entry{Aggregate: "b", Seq: 9, Data: make([]byte, store.MaxEntryBytes)}

	failing, giveUp := context.WithCancel(ctx)
	failed := make(chan error)
	go func() { _, err := log.Append(failing, "b", 0, entry.Data); failed <- err }()
	eventually(t, "bad health", func() bool { return s.Health() != nil })
	giveUp()
	wantErr(t, <-failed, store.ErrUnknownOutcome)

	check(t, os.RemoveAll(obstacle))
	eventually(t, "good health", func() bool { return s.Health() == nil })
	_, err := log.Append(ctx, "b", 0, entry.Data)
	check(t, err)
	wantLoad(t, log, "a", 0, entries)
	wantEntries(t, next(9), append(entries, entry))
	wantValue(t, people, "ana", "kept")
}

func TestHealthTellsOfAnExternalServerThatStoresNothing(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	url := storetest.Serve(t, &server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, JetStream: true, StoreDir: dir, SyncAlways: true}).ClientURL()
	s := open(t, store.Options{URL: url})
	obstruct(t, s.Log(), filepath.Join(dir, "jetstream/$G/streams"))
	check(t, s.Health())
	_, err := s.Log().Append(t.Context(), "b", 0, make([]byte, store.MaxEntryBytes))
	wantErr(t, err, store.ErrUnknownOutcome)
	if said := fmt.Sprint(s.Health()); !strings.Contains(said, "ASSIZE_LOG") {
		t.Errorf("the store's health is %s", said)
	}
}
