package store_test

import (
	"bytes"
	"errors"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/assize/assize/internal/store"
	"github.com/assize/assize/internal/store/storetest"
)

func TestFilesOfFormat1AreMoved(t *testing.T) {
	for name, url := range map[string]func(*testing.T) string{
		"one server": func(t *testing.T) string { return storetest.Server(t) },
		"a cluster":  func(t *testing.T) string { return storetest.Cluster(t)[0].ClientURL() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			checkFilesAreMoved(t, url(t))
		})
	}
}

func checkFilesAreMoved(t *testing.T, url string) {
	ctx, js := t.Context(), admin(t, url)
	engines := []*store.Store{open(t, store.Options{URL: url}), open(t, store.Options{URL: url})}
	objects := createObjectStore(t, js)
	const erased, damaged = 7, 400 << 10
	sizes := []int{0, 1, erased, damaged, 1200 << 10}
	for _, size := range sizes {
		content, hash := noise(size)
		info, err := objects.PutBytes(ctx, hash, content)
		check(t, err)
		switch size {
		case erased:
			check(t, objects.Delete(ctx, hash))
		case damaged:
			stream, err := js.Stream(ctx, "OBJ_ASSIZE_FILES")
			check(t, err)
			check(t, stream.Purge(ctx, jetstream.WithPurgeSubject("$O.ASSIZE_FILES.C."+info.NUID), jetstream.WithPurgeKeep(1)))
		}
	}
	upgradeTogether(t, engines)
	_, err := js.Stream(ctx, "OBJ_ASSIZE_FILES")
	wantErr(t, err, jetstream.ErrStreamNotFound)
	for _, size := range sizes {
		content, hash := noise(size)
		got, err := readBlob(t, blobsOf(t, engines[0]), hash)
		if want := map[int]error{erased: store.ErrBlobErased, damaged: store.ErrBlobDamaged}[size]; !errors.Is(err, want) || (err == nil && !bytes.Equal(got, content)) {
			t.Errorf("the file of %d bytes reads as %d, %v", size, len(got), err)
		}
	}
}

func TestEnginesThatFinishAnUpgradeTogetherAllStart(t *testing.T) {
	t.Parallel()
	servers := storetest.Cluster(t)
	js := admin(t, servers[0].ClientURL())
	var engines []*store.Store
	for _, srv := range servers {
		engine := open(t, store.Options{URL: srv.ClientURL()})
		blobsOf(t, engine)
		engines = append(engines, engine)
	}
	// With no files to move, they reach the stream's deletion at the same moment.
	for range 10 {
		createObjectStore(t, js)
		upgradeTogether(t, engines)
		eventually(t, "the deletion of the object store", func() bool {
			_, err := js.Stream(t.Context(), "OBJ_ASSIZE_FILES")
			return errors.Is(err, jetstream.ErrStreamNotFound)
		})
	}
}

// createObjectStore makes the store in which format 1 kept files.
func createObjectStore(t *testing.T, js jetstream.JetStream) jetstream.ObjectStore {
	t.Helper()
	ctx := t.Context()
	log, err := js.Stream(ctx, "ASSIZE_LOG")
	check(t, err)
	objects, err := js.CreateObjectStore(ctx, jetstream.ObjectStoreConfig{Bucket: "ASSIZE_FILES", Replicas: log.CachedInfo().Config.Replicas})
	check(t, err)
	eventually(t, "the object store answers reads", func() bool {
		_, err := objects.GetInfo(ctx, "absent")
		return errors.Is(err, jetstream.ErrObjectNotFound)
	})
	return objects
}

func upgradeTogether(t *testing.T, engines []*store.Store) {
	t.Helper()
	together(len(engines), func(i int) {
		if _, err := engines[i].Blobs(t.Context()); err != nil {
			t.Error(err)
		}
	})
}
