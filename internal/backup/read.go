package backup

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"time"

	pb "github.com/assize/assize/gen/assize/backup/v1"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/quote"
)

// Summary describes an archive that passed every check.
type Summary struct {
	TakenAt    time.Time `json:"taken_at"`
	Commits    uint64    `json:"commits"`
	Values     uint64    `json:"values"`
	Files      uint64    `json:"files"`
	AdminToken bool      `json:"admin_token"`
}

// Check reads a whole archive, and checks its checksums, every hash chain and every file.
func Check(ctx context.Context, from io.Reader) (Summary, error) {
	archive, err := open(from)
	if err != nil {
		return Summary{}, err
	}
	return archive.read(ctx, func(*pb.Item, io.Reader) error { return nil })
}

// A reader checks an archive while it reads it.
type reader struct {
	*decoder
	header   *pb.Header
	summary  Summary
	heads    map[string]events.Head
	inBucket bool
}

func open(from io.Reader) (*reader, error) {
	in, err := newDecoder(from)
	if err != nil {
		return nil, err
	}
	first, err := in.next()
	if err != nil {
		return nil, err
	}
	header := first.GetHeader()
	if header.GetLogId() == "" || len(header.SigningKey) == 0 {
		return nil, damaged("it lacks its log's identity or its signing key")
	}
	summary := Summary{TakenAt: header.TakenAt.AsTime(), AdminToken: len(header.AdminToken) > 0}
	return &reader{decoder: in, header: header, summary: summary, heads: map[string]events.Head{}}, nil
}

// read calls take with each bucket, value, log entry and file. For a file it also passes the content.
func (r *reader) read(ctx context.Context, take func(item *pb.Item, content io.Reader) error) (Summary, error) {
	for ctx.Err() == nil {
		item, err := r.next()
		if err != nil {
			return Summary{}, err
		}
		switch kind := item.Kind.(type) {
		case *pb.Item_End:
			if r.summary.Commits != r.header.Entries {
				return Summary{}, damaged("it holds %d of its log's %s", r.summary.Commits, quote.Count(r.header.Entries, "commit"))
			}
			return r.summary, nil
		case *pb.Item_File:
			err = r.file(kind.File, func(content io.Reader) error { return take(item, content) })
		default:
			if err = r.check(item); err == nil {
				err = take(item, nil)
			}
		}
		if err != nil {
			return Summary{}, err
		}
	}
	return Summary{}, ctx.Err()
}

func (r *reader) check(item *pb.Item) (err error) {
	switch entry := item.GetEntry(); {
	case item.GetBucket() != nil:
		r.inBucket = true
	case item.GetValue() != nil && r.inBucket:
		r.summary.Values++
	case entry != nil:
		r.summary.Commits++
		if _, r.heads[entry.Aggregate], err = r.heads[entry.Aggregate].Open(entry.Aggregate, entry.Data); err != nil {
			return damaged("entry %d: %w", r.summary.Commits, err)
		}
	default:
		return damaged("it holds something out of place, or of a later version")
	}
	return nil
}

func (r *reader) file(file *pb.File, take func(io.Reader) error) error {
	if file.Erased {
		return take(nil)
	}
	r.summary.Files++
	sum := sha256.New()
	content := io.TeeReader(&chunks{from: r.decoder, left: file.Size}, sum)
	if err := take(content); err != nil {
		return err
	}
	if _, err := io.Copy(io.Discard, content); err != nil {
		return err
	}
	if hex.EncodeToString(sum.Sum(nil)) != file.Sha256 {
		return damaged("the file %.64q does not match its hash", file.Sha256)
	}
	return nil
}

// chunks reads one file's bytes.
type chunks struct {
	from *decoder
	left uint64 // not yet decoded
	held []byte
}

func (c *chunks) Read(p []byte) (int, error) {
	if len(c.held) == 0 {
		if c.left == 0 {
			return 0, io.EOF
		}
		item, err := c.from.next()
		if err != nil {
			return 0, err
		}
		if c.held = item.GetChunk(); len(c.held) == 0 || uint64(len(c.held)) > c.left {
			return 0, damaged("a file is not as long as it says")
		}
		c.left -= uint64(len(c.held))
	}
	n := copy(p, c.held)
	c.held = c.held[n:]
	return n, nil
}
