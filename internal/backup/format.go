// Package backup owns the archive that holds all of an engine's data: writing
// one from a store in use, checking one, and restoring one.
//
// An archive is one line that names its format, and then a gzip stream of
// length-prefixed assize.backup.v1.Item messages.
package backup

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protodelim"

	pb "github.com/assize/assize/gen/assize/backup/v1"
	"github.com/assize/assize/internal/events"
)

const (
	formatName = "assize backup "
	// formatVersion follows that of commits, so that an older program refuses the
	// archive at its first line. The layout is the same in every version so far.
	formatVersion = events.FormatVersion
	chunkBytes    = 512 << 10
	maxItemBytes  = 2 << 20
)

// ErrDamaged means that an archive is incomplete or corrupt.
var ErrDamaged = errors.New("the backup is damaged")

func damaged(format string, args ...any) error {
	return fmt.Errorf("%w: %w; use another copy", ErrDamaged, fmt.Errorf(format, args...))
}

type encoder struct {
	zip *gzip.Writer
	sum hash.Hash
}

func newEncoder(to io.Writer) (*encoder, error) {
	if _, err := fmt.Fprintf(to, "%s%d\n", formatName, formatVersion); err != nil {
		return nil, err
	}
	zip, err := gzip.NewWriterLevel(to, gzip.BestSpeed)
	return &encoder{zip, sha256.New()}, err
}

func (e *encoder) put(item *pb.Item) error {
	_, err := protodelim.MarshalTo(io.MultiWriter(e.zip, e.sum), item)
	return err
}

func (e *encoder) end() error {
	if err := e.put(&pb.Item{Kind: &pb.Item_End{End: e.sum.Sum(nil)}}); err != nil {
		return err
	}
	return e.zip.Close()
}

// A decoder hashes exactly the bytes that it has decoded.
type decoder struct {
	plain *bufio.Reader
	sum   hash.Hash
}

func newDecoder(from io.Reader) (*decoder, error) {
	raw := bufio.NewReader(from)
	line, err := raw.ReadSlice('\n')
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, bufio.ErrBufferFull) {
		return nil, err
	}
	version, ours := strings.CutPrefix(string(line), formatName)
	version = strings.TrimSuffix(version, "\n")
	switch number, _ := strconv.Atoi(version); {
	case errors.Is(err, io.EOF) && (ours || strings.HasPrefix(formatName, string(line))): // the line was cut short, so it is the prefix
		return nil, unreadable(err)
	case !ours:
		return nil, errors.New("this is not a file that engine backup wrote")
	case number < 1 || number > formatVersion:
		return nil, fmt.Errorf("the backup has format %.20q, and this program reads up to format %d; use a newer one", version, formatVersion)
	}
	zip, err := gzip.NewReader(raw)
	if err != nil {
		return nil, unreadable(err)
	}
	return &decoder{bufio.NewReader(zip), sha256.New()}, nil
}

func unreadable(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return damaged("it is cut short")
	}
	return damaged("%w", err)
}

func (d *decoder) Read(p []byte) (int, error) {
	n, err := d.plain.Read(p)
	d.sum.Write(p[:n])
	return n, err
}

func (d *decoder) ReadByte() (byte, error) {
	var one [1]byte
	_, err := io.ReadFull(d, one[:])
	return one[0], err
}

// next returns the next item. It returns the end marker only if the checksums match and nothing follows it.
func (d *decoder) next() (*pb.Item, error) {
	item, before := new(pb.Item), d.sum.Sum(nil)
	if err := (protodelim.UnmarshalOptions{MaxSize: maxItemBytes}).UnmarshalFrom(d, item); err != nil {
		return nil, unreadable(err)
	}
	if end, ok := item.Kind.(*pb.Item_End); ok {
		switch _, err := d.plain.ReadByte(); {
		case !bytes.Equal(end.End, before):
			return nil, damaged("its checksum does not match")
		case err == nil:
			return nil, damaged("something follows its end")
		case !errors.Is(err, io.EOF):
			return nil, unreadable(err)
		}
	}
	return item, nil
}
