// Package material owns reviewers' drafts and the files that they read. It
// stores files by their hash, and writes them out over HTTP so that none can run
// in a browser. Who may read or write either is decided in package access.
package material

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/store"
)

const (
	// DefaultMaxBytes is the longest artifact that an engine takes unless told otherwise.
	DefaultMaxBytes = 256 << 20
	spoolDir        = "uploads"
	spoolSuffix     = ".assize-upload"
	// abandonedAfter is far longer than any pause of an upload that is being stored.
	abandonedAfter = time.Hour
)

// Files are the stored files.
type Files struct {
	*store.Blobs
	spool    string
	maxBytes int64
	space    spaceCheck
}

// spaceCheck is a writer that discards its input, and fails if the disk has no space for that many bytes.
type spaceCheck func(bytes int) error

func (take spaceCheck) Write(data []byte) (int, error) { return len(data), take(len(data)) }

// Open opens the files of a store, and removes the uploads that a crash left in
// its data directory. An upload may have at most maxBytes.
func Open(ctx context.Context, st *store.Store, dataDir string, maxBytes int64) (*Files, error) {
	if maxBytes < 1 || maxBytes > store.MaxBlobBytes {
		return nil, fmt.Errorf("the limit on an artifact's size must be from 1 byte to %d GiB", store.MaxBlobBytes>>30)
	}
	blobs, err := st.Blobs(ctx)
	if err != nil {
		return nil, err
	}
	files := &Files{Blobs: blobs, spool: filepath.Join(dataDir, spoolDir), maxBytes: maxBytes, space: st.TakeSpace}
	// Only files with this package's suffix are removed, because the directory may have existed
	// before and hold other files.
	left, _ := os.ReadDir(files.spool)
	for _, entry := range left {
		if filepath.Ext(entry.Name()) == spoolSuffix {
			err = errors.Join(err, os.Remove(filepath.Join(files.spool, entry.Name())))
		}
	}
	return files, errors.Join(err, os.MkdirAll(files.spool, 0o700))
}

// Upload stores content, and returns its hash and length. declared is the
// length that the sender announced, or -1.
func (f *Files) Upload(ctx context.Context, content io.Reader, declared int64) (hash string, size uint64, err error) {
	if declared > f.maxBytes {
		return "", 0, f.errTooLarge()
	}
	// The upload is spooled to disk first, because the store names a file by its hash, which is
	// known only after the last byte.
	spooled, err := os.CreateTemp(f.spool, "*"+spoolSuffix)
	if err != nil {
		return "", 0, spoolError(err)
	}
	defer func() { err = errors.Join(err, spooled.Close(), os.Remove(spooled.Name())) }()
	sum := sha256.New()
	length, err := io.Copy(io.MultiWriter(f.space, spooled, sum), io.LimitReader(content, f.maxBytes+1))
	if err != nil {
		return "", 0, spoolError(err)
	}
	if length > f.maxBytes {
		return "", 0, f.errTooLarge()
	}
	hash = hex.EncodeToString(sum.Sum(nil))
	return hash, uint64(length), f.Put(ctx, hash, io.NewSectionReader(spooled, 0, length))
}

func (f *Files) errTooLarge() error {
	return refusal.TooLarge.New("an artifact may be at most %d bytes; keep a larger one in your own storage and give its url, or have the operator raise --max-artifact-size", f.maxBytes)
}

func spoolError(err error) error {
	if errors.Is(err, syscall.ENOSPC) {
		return fmt.Errorf("%w: %w", store.ErrFull, err)
	}
	return err
}

// SweepUploads frees what interrupted uploads left in the store. It goes by the
// real clock, as the store's timestamps do.
func (f *Files) SweepUploads(ctx context.Context) error {
	return f.Sweep(ctx, time.Now().Add(-abandonedAfter))
}
