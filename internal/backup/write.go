package backup

import (
	"context"
	"io"

	"google.golang.org/protobuf/proto"

	pb "github.com/assize/assize/gen/assize/backup/v1"
	"github.com/assize/assize/internal/store"
)

// Write archives a store that is in use: the log up to header.Entries, and the buckets and files
// as they are now, so they are at least as new as that log. It calls progress with the bytes read
// so far and an estimate of the total.
func Write(ctx context.Context, to io.Writer, st *store.Store, header *pb.Header, progress func(done, total uint64)) error {
	contents, err := st.Contents(ctx)
	if err != nil {
		return err
	}
	out, err := newEncoder(to)
	if err != nil {
		return err
	}
	var done uint64
	w := writer{st, func(item *pb.Item) error {
		done += uint64(proto.Size(item))
		progress(done, contents.Bytes)
		return out.put(item)
	}}
	header.LogId, header.Ancestors = st.Log().ID(), st.Log().Ancestors()
	if err := w.put(&pb.Item{Kind: &pb.Item_Header{Header: header}}); err != nil {
		return err
	}
	// Buckets are written first, because only their contents can be overwritten while the backup runs.
	for _, name := range contents.Buckets {
		if err := w.bucket(ctx, name); err != nil {
			return err
		}
	}
	if err := w.log(ctx, header.Entries); err != nil {
		return err
	}
	if err := w.files(ctx); err != nil {
		return err
	}
	return out.end()
}

type writer struct {
	store *store.Store
	put   func(*pb.Item) error
}

func (w writer) bucket(ctx context.Context, name string) error {
	bucket, err := w.store.Bucket(ctx, name)
	if err != nil {
		return err
	}
	if err := w.put(&pb.Item{Kind: &pb.Item_Bucket{Bucket: &pb.Bucket{Name: name}}}); err != nil {
		return err
	}
	return bucket.Scan(ctx, func(key string, value []byte) error {
		return w.put(&pb.Item{Kind: &pb.Item_Value{Value: &pb.Value{Key: key, Data: value}}})
	})
}

func (w writer) log(ctx context.Context, through uint64) error {
	return w.store.Log().Scan(ctx, through, func(entry store.Entry) error {
		return w.put(&pb.Item{Kind: &pb.Item_Entry{Entry: &pb.Entry{Aggregate: entry.Aggregate, Data: entry.Data}}})
	})
}

func (w writer) files(ctx context.Context) error {
	blobs, err := w.store.Blobs(ctx)
	if err != nil {
		return err
	}
	buffer := make([]byte, chunkBytes)
	return blobs.Scan(ctx, func(hash string, content *io.SectionReader) error {
		if content == nil {
			return w.put(&pb.Item{Kind: &pb.Item_File{File: &pb.File{Sha256: hash, Erased: true}}})
		}
		err := w.put(&pb.Item{Kind: &pb.Item_File{File: &pb.File{Sha256: hash, Size: uint64(content.Size())}}})
		for left := content.Size(); left > 0 && err == nil; left -= chunkBytes {
			chunk := buffer[:min(left, chunkBytes)]
			if _, err = io.ReadFull(content, chunk); err == nil {
				err = w.put(&pb.Item{Kind: &pb.Item_Chunk{Chunk: chunk}})
			}
		}
		return err
	})
}
