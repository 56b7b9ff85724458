package store

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// restoringKey is in the log's metadata until all of a backup is stored.
	restoringKey = "assize.restoring"
	// ancestorPrefix starts the metadata key of each log that this one was restored from.
	ancestorPrefix = "assize.ancestor."
	// previousHeader holds, in a restored entry, the sequence of the aggregate's
	// previous entry. A restore cannot use the expected-sequence header for this,
	// because NATS allows that only once for each subject in a batch.
	previousHeader = "Assize-Previous"
)

// Ancestors returns the ids of the logs that this one was restored from, each
// with the last entry that the two share.
func (l *Log) Ancestors() map[string]uint64 { return maps.Clone(l.ancestors) }

// Shares returns the last entry that this log shares with one that it was restored from.
func (l *Log) Shares(logID string) (through uint64, isAncestor bool) {
	through, isAncestor = l.ancestors[logID]
	return through, isAncestor
}

// readAncestors reads a log's ancestors from its metadata. It returns ErrDamaged for a
// log whose restore did not finish.
func readAncestors(metadata map[string]string) (map[string]uint64, error) {
	if metadata[restoringKey] != "" {
		return nil, fmt.Errorf("%w: a restore into it has not finished; if none is running, empty the data directory, "+
			"delete the ASSIZE streams of an external server, and restore again", ErrDamaged)
	}
	ancestors := map[string]uint64{}
	for key, value := range metadata {
		if id, ok := strings.CutPrefix(key, ancestorPrefix); ok {
			seq, err := strconv.ParseUint(value, 10, 64)
			if err != nil {
				return nil, fmt.Errorf("%w: its metadata %s: %w", ErrDamaged, key, err)
			}
			ancestors[id] = seq
		}
	}
	return ancestors, nil
}

// Restoration is a store that is being filled from a backup. It has no Log yet, and is
// not safe for concurrent use.
type Restoration struct {
	*Store
	config  jetstream.StreamConfig
	created bool
	entries stream

	latest map[string]uint64 // by aggregate
	seq    uint64
	batch  []*nats.Msg
	bytes  int
}

// Restore creates a log with a new identity, and calls fill to store its entries,
// buckets and files. The data directory and the NATS account must be empty, and are
// emptied again after a failure. No engine can open the log until fill has succeeded.
func Restore(ctx context.Context, opts Options, ancestors map[string]uint64, fill func(*Restoration) error) (err error) {
	if err := CheckEmpty(opts.Dir); err != nil {
		return err
	}
	r := &Restoration{Store: newStore(opts), config: newLogConfig(), latest: map[string]uint64{}}
	if err := r.lock(opts.Dir); err != nil {
		return err
	}
	defer func() {
		if err != nil && r.created && opts.URL != "" {
			err = errors.Join(err, r.deleteStreams(context.WithoutCancel(ctx)))
		}
		if err = errors.Join(err, r.Close()); err != nil {
			err = errors.Join(err, eachInDir(opts.Dir, os.RemoveAll))
		}
	}()
	if err := r.watchSpace(opts); err != nil {
		return err
	}
	if err := r.connect(ctx, opts); err != nil {
		return err
	}
	if err := r.begin(ctx, ancestors); err != nil {
		return err
	}
	if err := fill(r); err != nil {
		return err
	}
	return r.finish(ctx, filepath.Join(opts.Dir, markFile))
}

func (r *Restoration) begin(ctx context.Context, ancestors map[string]uint64) error {
	occupied := func(streams ...string) error {
		return fmt.Errorf("%w, and NATS already has %s; use another server or account, or delete them", ErrNotEmpty, strings.Join(streams, ", "))
	}
	there, err := r.Contents(ctx)
	if err != nil {
		return err
	}
	if len(there.streams) > 0 {
		return occupied(there.streams...)
	}
	r.config.Metadata[restoringKey] = "true"
	for id, seq := range ancestors {
		r.config.Metadata[ancestorPrefix+id] = strconv.FormatUint(seq, 10)
	}
	made, err := createStream(ctx, r.js, r.config)
	if err != nil {
		return err
	}
	if made.CachedInfo().Config.Metadata[logIDKey] != r.config.Metadata[logIDKey] {
		return occupied(logStream)
	}
	r.config, r.created = made.CachedInfo().Config, true
	err = r.openHeads(ctx, r.config)
	r.entries = r.streamOf(made.CachedInfo(), false)
	return err
}

// Append adds the log's next entry. The caller must not change data afterwards.
func (r *Restoration) Append(ctx context.Context, aggregate string, data []byte) error {
	subject, err := logSubject(aggregate)
	if err != nil {
		return err
	}
	if err := r.TakeSpace(len(data)); err != nil {
		return err
	}
	r.batch = append(r.batch, &nats.Msg{Subject: subject, Data: data, Header: nats.Header{previousHeader: {strconv.FormatUint(r.latest[aggregate], 10)}}})
	r.seq++
	r.latest[aggregate] = r.seq
	if r.bytes += len(data); len(r.batch) < maxBatchEntries && r.bytes < maxBatchBytes {
		return nil
	}
	return r.flush(ctx)
}

func (r *Restoration) flush(ctx context.Context) error {
	if len(r.batch) == 0 {
		return nil
	}
	last, err := r.entries.publishAll(ctx, r.batch)
	if err != nil {
		return fmt.Errorf("store the entries up to %d: %w", r.seq, err)
	}
	if last != r.seq {
		return fmt.Errorf("entry %d was stored as entry %d; is something else writing to %s?", r.seq, last, logStream)
	}
	r.batch, r.bytes = nil, 0
	return nil
}

func (r *Restoration) finish(ctx context.Context, markPath string) error {
	if err := r.flush(ctx); err != nil {
		return err
	}
	if err := (mark{LogID: r.config.Metadata[logIDKey], Seq: r.seq}).write(markPath); err != nil {
		return err
	}
	delete(r.config.Metadata, restoringKey)
	_, err := r.js.UpdateStream(ctx, r.config)
	return err
}

// deleteStreams removes what a failed restore created. It deletes the log last,
// because the unfinished log keeps engines from starting on the other streams.
func (r *Restoration) deleteStreams(ctx context.Context) error {
	made, err := r.Contents(ctx)
	for _, name := range made.streams {
		if err == nil && name != logStream {
			err = r.js.DeleteStream(ctx, name)
		}
	}
	if err == nil {
		err = r.js.DeleteStream(ctx, logStream)
	}
	if err != nil {
		return fmt.Errorf("delete the ASSIZE streams before restoring again, since they could not be removed: %w", err)
	}
	return nil
}
