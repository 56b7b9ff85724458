package store

import (
	"context"
	"errors"
	"math"
	"strings"

	"github.com/nats-io/nats.go/jetstream"
)

// ErrBlobErased means that a blob was erased on purpose. It cannot be put again.
var ErrBlobErased = errors.New("a stored file was erased")

// Erase marks a blob as erased, and overwrites every chunk that was stored for
// its hash. A repeat finishes one that was cut short.
func (b *Blobs) Erase(ctx context.Context, hash string) error {
	for {
		found, err := b.describe(ctx, hash)
		if errors.Is(err, ErrBlobErased) {
			return b.eraseChunks(ctx, hash)
		}
		if err == nil || errors.Is(err, ErrNotFound) || errors.Is(err, ErrBlobDamaged) {
			err = b.putDescription(ctx, jetstream.ObjectInfo{ObjectMeta: jetstream.ObjectMeta{Name: hash}, Bucket: blobBucket, Deleted: true}, found.revision)
		}
		if err != nil && !errors.Is(err, ErrConflict) {
			return err
		}
	}
}

func (b *Blobs) eraseChunks(ctx context.Context, hash string) error {
	info, err := b.admin.Info(ctx, jetstream.WithSubjectFilter(chunkPrefix+">"))
	if err != nil {
		return err
	}
	for subject := range info.State.Subjects {
		if strings.HasPrefix(subject, chunkPrefix+hash+"-") {
			if err := b.eraseThrough(ctx, subject, math.MaxUint64); err != nil {
				return err
			}
		}
	}
	return nil
}

// EraseReplaced overwrites the earlier revisions that interrupted writes left behind.
func (b *Bucket) EraseReplaced(ctx context.Context) error {
	seen := map[string]bool{}
	for after := uint64(0); ; {
		msg, found, err := b.next(ctx, b.prefix+">", after)
		if err == nil && found && seen[msg.Subject] {
			err = b.eraseThrough(ctx, msg.Subject, msg.Seq-1)
		}
		if err != nil || !found {
			return err
		}
		seen[msg.Subject], after = true, msg.Seq
	}
}
