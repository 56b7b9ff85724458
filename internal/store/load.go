package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/nats-io/nats.go/jetstream"
)

// maxSingleReads is how many entries are read one by one before a bulk read is
// tried. A bulk read that starts in the middle of the log is slow to begin,
// because the server first counts through much of the log.
const maxSingleReads = 16

// Load returns the aggregate's entries with Seq greater than after, in order. They
// include every append that any engine had acknowledged before the call. When there
// are none it costs one small round trip. It returns ErrDamaged if an entry is
// missing.
func (l *Log) Load(ctx context.Context, aggregate string, after uint64) ([]Entry, error) {
	subject, err := logSubject(aggregate)
	if err != nil {
		return nil, err
	}
	ld := loader{log: l, subject: subject, after: after}
	if err := ld.run(ctx); err != nil {
		return nil, fmt.Errorf("load %s: %w", aggregate, err)
	}
	return ld.entries, nil
}

// loader gathers one subject's entries.
type loader struct {
	log     *Log
	subject string
	after   uint64 // the last entry gathered
	entries []Entry
}

func (ld *loader) run(ctx context.Context) error {
	// A single server is never behind, so what it does not find is not there.
	for !ld.log.replicated && ld.after > 0 && len(ld.entries) < maxSingleReads {
		if found, err := ld.step(ctx); !found {
			return err
		}
	}
	last, err := ld.log.last(ctx, ld.subject)
	if errors.Is(err, errUnreadable) {
		return unreadable("the aggregate's last entry cannot be read")
	}
	if err != nil {
		return err
	}
	for ld.after < last.Seq {
		if previous, err := previousOf(last); err != nil || previous == ld.after {
			return ld.add(last)
		}
		before := ld.after
		if err := ld.scan(ctx, last.Seq); err != nil {
			return err
		}
		if ld.after > before {
			continue
		}
		found, err := ld.step(ctx)
		if err != nil {
			return err
		}
		if !found {
			return missing(last.Seq, last.Seq)
		}
	}
	return nil
}

// previousOf returns the sequence of the aggregate's entry before this one, or 0.
func previousOf(msg message) (uint64, error) {
	previous, err := strconv.ParseUint(cmp.Or(msg.Header.Get(jetstream.ExpectedLastSubjSeqHeader), msg.Header.Get(previousHeader)), 10, 64)
	if err != nil {
		return 0, fmt.Errorf("%w: entry %d was not written by an engine", ErrDamaged, msg.Seq)
	}
	return previous, nil
}

// add gathers an entry, after checking that the entry before it was gathered too. The
// server skips an entry with a bad checksum and reports no error.
func (ld *loader) add(msg message) error {
	previous, err := previousOf(msg)
	if err != nil {
		return err
	}
	if previous > ld.after {
		return missing(previous, previous)
	}
	ld.entries, ld.after = append(ld.entries, entryOf(ld.subject, msg.Seq, msg.Data)), msg.Seq
	return nil
}

// step gathers the next entry, and reports whether it did.
func (ld *loader) step(ctx context.Context) (bool, error) {
	msg, err := ld.log.next(ctx, ld.subject, ld.after)
	if err != nil || msg.Seq == 0 {
		return false, err
	}
	err = ld.add(msg)
	return err == nil, err
}

// scan gathers a run of entries, up to a sequence, from any replica. That replica may be behind.
func (ld *loader) scan(ctx context.Context, through uint64) error {
	request := getRequest{From: ld.after + 1, NextFor: ld.subject, Batch: maxReadEntries, MaxBytes: maxReadBytes}
	got, err := read(ctx, ld.log.stream, func(ctx context.Context) (answer, error) { return ld.log.ask(ctx, request) })
	for _, msg := range got.messages {
		if err == nil && msg.Seq <= through {
			err = ld.add(msg)
		}
	}
	return err
}
