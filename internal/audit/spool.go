package audit

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
)

// Scratch is an empty file for an audit's own use.
type Scratch interface {
	io.Writer
	io.ReaderAt
}

// A spool keeps commits in a scratch file, so that an aggregate's can be read again although the
// export came through a pipe. Each commit is followed by its length and by where the aggregate's
// previous one ends, so memory holds only one offset for each aggregate.
type spool struct {
	file   Scratch
	writer *bufio.Writer
	size   uint64
	ends   map[string]uint64
}

const trailerBytes = 16

func newSpool(file Scratch) *spool {
	return &spool{file: file, writer: bufio.NewWriterSize(file, 256<<10), ends: map[string]uint64{}}
}

func (s *spool) add(name string, stored []byte) error {
	trailer := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, uint64(len(stored))), s.ends[name])
	s.size += uint64(len(stored)) + trailerBytes
	s.ends[name] = s.size
	_, _ = s.writer.Write(stored) // the writer keeps its first error
	if _, err := s.writer.Write(trailer); err != nil {
		return fmt.Errorf("the audit needs a temporary file as large as the log: %w", err)
	}
	return nil
}

// history returns an aggregate's commits so far, oldest first.
func (s *spool) history(name string) (commits [][]byte, err error) {
	if err := s.writer.Flush(); err != nil {
		return nil, err
	}
	var trailer [trailerBytes]byte
	for end := s.ends[name]; end > 0; end = binary.BigEndian.Uint64(trailer[8:]) {
		if _, err := s.file.ReadAt(trailer[:], int64(end)-trailerBytes); err != nil {
			return nil, err
		}
		stored := make([]byte, binary.BigEndian.Uint64(trailer[:]))
		if _, err := s.file.ReadAt(stored, int64(end)-trailerBytes-int64(len(stored))); err != nil {
			return nil, err
		}
		commits = append(commits, stored)
	}
	slices.Reverse(commits)
	return commits, nil
}
