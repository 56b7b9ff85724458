package store_test

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/assize/assize/internal/store"
)

var smallDisk = flag.String("small-disk", "", "an empty file system of 70 to 256 MiB, which the test fills")

func TestWritesResumeAfterTheDiskFilledBetweenTwoReadings(t *testing.T) {
	if *smallDisk == "" {
		t.Skip("needs -small-disk DIR")
	}
	ctx, dir, filler := t.Context(), filepath.Join(*smallDisk, "data"), filepath.Join(*smallDisk, "filler")
	t.Cleanup(func() { check(t, errors.Join(os.RemoveAll(dir), os.RemoveAll(filler))) })
	// The reading shows free space until the filler is there and the log has been refused.
	var refused atomic.Bool
	s, err := store.Open(ctx, store.Options{Dir: dir, FreeBytes: func() (uint64, error) {
		if refused.Load() {
			return 0, nil
		}
		return 1 << 40, nil
	}})
	check(t, err)
	defer s.Close()
	add := func(n int) error {
		_, err := s.Log().Append(ctx, fmt.Sprint("a.", n), 0, make([]byte, 9000))
		return err
	}
	check(t, add(1))
	if os.WriteFile(filler, make([]byte, 256<<20), 0o600) == nil {
		t.Fatal("the disk is not small")
	}
	if err := add(2); err == nil {
		t.Fatal("a full disk took a write")
	}
	refused.Store(true)
	eventually(t, "a clear refusal", func() bool { return errors.Is(add(2), store.ErrFull) })
	check(t, os.Remove(filler))
	refused.Store(false)
	eventually(t, "a write", func() bool { return add(2) == nil })
	check(t, s.Close())
	s, err = store.Open(ctx, store.Options{Dir: dir})
	check(t, err)
	defer s.Close()
	if head, err := s.Log().Head(ctx); head != 2 || err != nil {
		t.Errorf("the log ends at %d, %v", head, err)
	}
}
