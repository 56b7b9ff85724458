package backup

import (
	"context"
	"io"
	"maps"
	"path/filepath"

	pb "github.com/assize/assize/gen/assize/backup/v1"
	"github.com/assize/assize/internal/signing"
	"github.com/assize/assize/internal/store"
)

// AdminTokenFile is the name, in a data directory, of the first admin's token.
const AdminTokenFile = "admin.token"

// Restore stores an archive in an empty data directory or cluster, checking it as Check does.
// After a failure the target is empty again.
func Restore(ctx context.Context, from io.Reader, into store.Options) (summary Summary, err error) {
	archive, err := open(from)
	if err != nil {
		return summary, err
	}
	header := archive.header
	ancestors := map[string]uint64{header.LogId: header.Entries}
	maps.Copy(ancestors, header.Ancestors)
	err = store.Restore(ctx, into, ancestors, func(target *store.Restoration) error {
		if summary, err = fill(ctx, archive, target); err != nil {
			return err
		}
		if summary.AdminToken {
			if err := store.WriteFile(filepath.Join(into.Dir, AdminTokenFile), header.AdminToken); err != nil {
				return err
			}
		}
		return store.WriteFile(filepath.Join(into.Dir, signing.KeyFile), header.SigningKey)
	})
	return summary, err
}

func fill(ctx context.Context, archive *reader, target *store.Restoration) (Summary, error) {
	blobs, err := target.Blobs(ctx)
	if err != nil {
		return Summary{}, err
	}
	var bucket *store.Bucket
	return archive.read(ctx, func(item *pb.Item, content io.Reader) (err error) {
		switch kind := item.Kind.(type) {
		case *pb.Item_Bucket:
			bucket, err = target.Bucket(ctx, kind.Bucket.Name)
		case *pb.Item_Value:
			err = bucket.Put(ctx, kind.Value.Key, kind.Value.Data)
		case *pb.Item_Entry:
			err = target.Append(ctx, kind.Entry.Aggregate, kind.Entry.Data)
		case *pb.Item_File:
			if kind.File.Erased {
				return blobs.MarkErased(ctx, kind.File.Sha256)
			}
			err = blobs.Put(ctx, kind.File.Sha256, content)
		}
		return err
	})
}
