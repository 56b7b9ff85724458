package store

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/assize/assize/internal/descriptors"
)

// Format 1 kept files unencrypted, in a JetStream object store.
const (
	objectStream      = "OBJ_ASSIZE_FILES"
	objectChunkPrefix = "$O.ASSIZE_FILES.C."
	objectMetaPrefix  = "$O.ASSIZE_FILES.M."

	upgradeLogInterval = 5 * time.Second
)

// upgrade moves the files that format 1 stored, if there are any, and deletes their stream. It
// frees each file's space as it goes. It may be interrupted, and several engines may run it at once.
func (b *Blobs) upgrade(ctx context.Context) error {
	found, err := b.js.Stream(ctx, objectStream)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil
	}
	if err == nil && b.chunks.readOnly {
		return errors.New("the stored files are of an older format; start an engine of this release first, which upgrades them")
	}
	if err == nil {
		objects := b.chunks
		objects.name, objects.replicated = objectStream, found.CachedInfo().Config.Replicas > 1
		err = b.moveObjects(ctx, objects, found)
	}
	if err == nil || b.upgradedByAnother(ctx) {
		return nil
	}
	return fmt.Errorf("move the stored files to the new format: %w", err)
}

// upgradedByAnother reports whether another engine has finished, and deleted the stream under this one.
// The servers of a cluster learn of a deletion one by one, so it asks for a while.
func (b *Blobs) upgradedByAnother(ctx context.Context) bool {
	_, err := retryRead(ctx, func(ctx context.Context) (jetstream.Stream, error) {
		found, err := b.js.Stream(ctx, objectStream)
		return found, cmp.Or(err, errBehind)
	})
	return errors.Is(err, jetstream.ErrStreamNotFound)
}

func (b *Blobs) moveObjects(ctx context.Context, objects stream, admin jetstream.Stream) error {
	info, err := admin.Info(ctx, jetstream.WithSubjectFilter(objectMetaPrefix+">"))
	if err != nil {
		return err
	}
	if err := checkLeader(info); err != nil {
		return err
	}
	// Reading in the order of storage loads each of the server's blocks once.
	left, logged := info.State.Subjects, time.Time{}
	for after := uint64(0); len(left) > 0; {
		if time.Since(logged) > upgradeLogInterval {
			b.logger.Info("moving the stored files to the new format", "files_left", len(left))
			logged = time.Now()
		}
		meta, err := nextOrLost(ctx, objects, objectMetaPrefix+">", after)
		if err != nil {
			return err
		}
		if after = meta.Seq; after == 0 { // the server cannot read the other descriptions
			break
		}
		if err := b.moveObject(ctx, objects, meta); err != nil {
			return err
		}
		delete(left, meta.Subject)
	}
	// A purge of everything removes the stream's files even if it is interrupted, and a deletion does not.
	if err := objects.purge(ctx, jetstream.StreamPurgeRequest{}); err != nil {
		return err
	}
	return b.js.DeleteStream(ctx, objectStream)
}

func (b *Blobs) moveObject(ctx context.Context, objects stream, meta message) error {
	name, err := base64.URLEncoding.DecodeString(strings.TrimPrefix(meta.Subject, objectMetaPrefix))
	if err != nil {
		return fmt.Errorf("%w: %s", ErrBlobDamaged, meta.Subject)
	}
	var object jetstream.ObjectInfo
	_ = json.Unmarshal(meta.Data, &object) // without a description the content is empty, and so has the wrong hash
	hash, subject := string(name), objectChunkPrefix+cmp.Or(object.NUID, "none")
	if object.Deleted {
		return b.MarkErased(ctx, hash)
	}
	if _, err = b.describe(ctx, hash); errors.Is(err, ErrNotFound) {
		err = b.Put(ctx, hash, &objectReader{ctx: ctx, objects: objects, subject: subject, left: object.Chunks})
	}
	if errors.Is(err, errBehind) { // no replica gave one of its chunks
		if info, failure := objects.describe(ctx, subject); failure == nil && info.State.Subjects[subject] < uint64(object.Chunks) {
			err = errWrongContent
		}
	}
	if errors.Is(err, errWrongContent) { // it stays damaged, until it is uploaded again
		if err = b.putDescription(ctx, description{hash: hash, Size: object.Size}); err == nil {
			_ = b.damaged(hash)
		}
	}
	if err != nil && !errors.Is(err, ErrConflict) && !errors.Is(err, ErrBlobErased) {
		return err
	}
	return objects.purge(ctx, jetstream.StreamPurgeRequest{Subject: subject})
}

// nextOrLost reads a message that should be there, or returns the zero message if it is lost for
// good. The upgrade deletes what it cannot read, so it first waits for a failure of the disk to pass.
func nextOrLost(ctx context.Context, objects stream, filter string, after uint64) (message, error) {
	msg, err := objects.next(ctx, filter, after)
	if err != nil || msg.Seq > 0 {
		return msg, err
	}
	if err := cmp.Or(descriptors.Check(), pause(ctx, time.Second)); err != nil {
		return msg, err
	}
	return objects.next(ctx, filter, after)
}

// objectReader reads an object's chunks. It ends early if one is lost.
type objectReader struct {
	ctx     context.Context
	objects stream
	subject string
	left    uint32 // chunks

	chunk message
}

func (r *objectReader) Read(p []byte) (n int, err error) {
	if len(r.chunk.Data) == 0 {
		if r.left == 0 {
			return 0, io.EOF
		}
		if r.chunk, err = nextOrLost(r.ctx, r.objects, r.subject, r.chunk.Seq); err != nil {
			return 0, err
		}
		if r.left--; r.chunk.Seq == 0 {
			r.left = 0
		}
	}
	n = copy(p, r.chunk.Data)
	r.chunk.Data = r.chunk.Data[n:]
	return n, nil
}
