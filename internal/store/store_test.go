package store_test

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/assize/assize/internal/store"
	"github.com/assize/assize/internal/store/storetest"
)

func TestReopenKeepsEverythingQuietly(t *testing.T) {
	var logged bytes.Buffer
	opts := store.Options{Dir: filepath.Join(t.TempDir(), "new", "data"), Logger: slog.New(slog.NewTextHandler(&logged, nil))}
	first := open(t, opts)
	entries := fill(t, first.Log(), "directory", 3, 0)
	check(t, first.Close())
	second := open(t, opts)
	wantLoad(t, second.Log(), "directory", 0, entries)
	check(t, second.Close())
	if id := second.Log().ID(); id != first.Log().ID() || id == storetest.Open(t).Log().ID() {
		t.Errorf("the identity %q is not this log's own", id)
	}
	if info, err := os.Stat(opts.Dir); err != nil || info.Mode().Perm() != 0o700 {
		t.Errorf("the data directory is not private: %v, %v", info, err)
	}
	if logged.Len() > 0 {
		t.Errorf("a healthy store logged %s", &logged)
	}
}

func TestDirectoryIsLocked(t *testing.T) {
	for _, url := range []string{"", storetest.Server(t)} {
		opts := store.Options{Dir: t.TempDir(), URL: url}
		open(t, opts)
		_, err := tryOpen(t, opts)
		wantErr(t, err, store.ErrLocked)
	}
}

func TestMalformedURLKeepsItsPassword(t *testing.T) {
	_, err := tryOpen(t, store.Options{URL: "nats://ana:hunter2@127.0.0.1:port"})
	if err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}

func TestReadOnlyCreatesNothing(t *testing.T) {
	url := storetest.Server(t)
	for _, url := range []string{"", url} {
		_, err := tryOpen(t, store.Options{URL: url, ReadOnly: true})
		wantErr(t, err, store.ErrNotCreated)
	}
	writer := open(t, store.Options{URL: url})
	reader := open(t, store.Options{URL: url, ReadOnly: true})
	_, err := reader.Bucket(t.Context(), "people")
	wantErr(t, err, store.ErrNotCreated)
	_, err = reader.Log().Append(t.Context(), "a", 0, nil)
	wantErr(t, err, store.ErrReadOnly)

	check(t, bucket(t, writer).Put(t.Context(), "ana", []byte("Ana")))
	people := bucket(t, reader)
	wantErr(t, people.Delete(t.Context(), "ana"), store.ErrReadOnly)
	wantValue(t, people, "ana", "Ana")
	entries := fill(t, writer.Log(), "a", 2, 0)
	wantEntries(t, follow(t, reader.Log(), 0)(2), entries)
}

func TestUnsafeConfigurationIsRefused(t *testing.T) {
	url := storetest.Server(t)
	js := admin(t, url)
	open(t, store.Options{URL: url})
	safe, err := js.Stream(t.Context(), "ASSIZE_LOG")
	check(t, err)
	type config = jetstream.StreamConfig
	for setting, change := range map[string]func(*config){
		"max_msgs":             func(c *config) { c.MaxMsgs = 10 },
		"max_bytes":            func(c *config) { c.MaxBytes = 1 << 20 },
		"max_age":              func(c *config) { c.MaxAge = time.Hour },
		"max_msgs_per_subject": func(c *config) { c.MaxMsgsPerSubject = 10 },
		"retention":            func(c *config) { c.Retention = jetstream.InterestPolicy },
		"storage":              func(c *config) { c.Storage = jetstream.MemoryStorage },
		"persist_mode":         func(c *config) { c.PersistMode, c.AllowAtomicPublish = jetstream.AsyncPersistMode, false },
		"allow_rollup_hdrs":    func(c *config) { c.AllowRollup, c.DenyPurge = true, false },
		"allow_msg_ttl":        func(c *config) { c.AllowMsgTTL = true },
		"deny_delete":          func(c *config) { c.DenyDelete = false },
		"deny_purge":           func(c *config) { c.DenyPurge = false },
		"metadata":             func(c *config) { c.Metadata = nil },
	} {
		unsafe := safe.CachedInfo().Config
		change(&unsafe)
		check(t, js.DeleteStream(t.Context(), unsafe.Name))
		_, err := js.CreateStream(t.Context(), unsafe)
		check(t, err)
		if _, err := tryOpen(t, store.Options{URL: url}); err == nil || !strings.Contains(err.Error(), setting+" ") {
			t.Errorf("with a bad %s, got %v", setting, err)
		}
	}
}

func TestAnotherLogIsRefused(t *testing.T) {
	opts := store.Options{Dir: t.TempDir()}
	check(t, open(t, opts).Close())
	opts.URL = storetest.Server(t)
	_, err := tryOpen(t, opts)
	wantErr(t, err, store.ErrDamaged)
	open(t, store.Options{URL: opts.URL})
	_, err = tryOpen(t, opts)
	wantErr(t, err, store.ErrDamaged)
	check(t, os.Remove(filepath.Join(opts.Dir, "log.mark")))
	open(t, opts)
}

func TestDamageOnDiskIsNoticed(t *testing.T) {
	flip := func(text string) func([]byte) []byte {
		return func(block []byte) []byte {
			block[bytes.Index(block, []byte(text))] ^= 1
			return block
		}
	}
	for name, damage := range map[string]func([]byte) []byte{
		"cut short":          func(block []byte) []byte { return block[:len(block)/2] },
		"emptied":            func([]byte) []byte { return nil },
		"first entry's bit":  flip("<a 0>"),
		"middle entry's bit": flip("<a 5>"),
		"last entry's bit":   flip("<a 9>"),
	} {
		t.Run(name, func(t *testing.T) {
			opts := store.Options{Dir: t.TempDir()}
			s := open(t, opts)
			fill(t, s.Log(), "a", 10, 0)
			check(t, s.Close())
			for path, block := range storetest.FilesHolding(t, opts.Dir, "<a 5>") {
				check(t, os.WriteFile(path, damage(block), 0o600))
			}
			// After a clean stop the server trusts its index, and finds damage only on reading.
			s, err := tryOpen(t, opts)
			if err == nil {
				_, err = s.Log().Load(t.Context(), "a", 0)
				wantErr(t, err, store.ErrDamaged)
				for _, expected := range []uint64{0, 9} {
					_, err = s.Log().Append(t.Context(), "a", expected, nil)
					wantErr(t, err, store.ErrConflict)
				}
				err = s.Log().Follow(t.Context(), 0, func([]store.Entry) error { return nil })
			}
			wantErr(t, err, store.ErrDamaged)
		})
	}
}

func TestFollowNamesAGap(t *testing.T) {
	url := storetest.Server(t)
	log := open(t, store.Options{URL: url}).Log()
	js := admin(t, url)
	// The log denies deletes, so a look-alike that allows them takes its place.
	stream, err := js.Stream(t.Context(), "ASSIZE_LOG")
	check(t, err)
	config := stream.CachedInfo().Config
	config.DenyDelete = false
	check(t, js.DeleteStream(t.Context(), config.Name))
	stream, err = js.CreateStream(t.Context(), config)
	check(t, err)
	fill(t, log, "a", 6, 0)
	for _, seq := range []uint64{3, 4, 6} {
		check(t, stream.DeleteMsg(t.Context(), seq))
	}
	for after, want := range map[uint64]string{0: "entries 3 to 4", 2: "entries 3 to 4", 4: "entry 6"} {
		err := log.Follow(t.Context(), after, func([]store.Entry) error { return nil })
		wantErr(t, err, store.ErrDamaged)
		if !strings.Contains(err.Error(), want) {
			t.Errorf("after %d: %q does not name %s", after, err, want)
		}
	}
}
