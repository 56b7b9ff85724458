package store

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// One bulk read ends at whichever of these it reaches first.
	maxReadEntries = 4096
	maxReadBytes   = 4 << 20
	// maxScans limits concurrent bulk reads, so that their pending replies stay well
	// under the 64 MiB at which the server drops a connection as a slow consumer.
	maxScans = 4
	// maxSingleReads is how many entries are read one by one before a bulk read is
	// tried. A bulk read that starts in the middle of the log is slow to begin,
	// because the server first counts through much of the log.
	maxSingleReads = 16
)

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
	for ld.after > 0 && len(ld.entries) < maxSingleReads {
		if found, err := ld.step(ctx); !found {
			return err
		}
	}
	// Only the leader knows the aggregate's last entry. The entries before that one
	// may come from any replica.
	last, err := ld.log.last(ctx, ld.subject)
	if err != nil {
		return err
	}
	if last.Seq == 0 {
		// The server also reports no last entry when it cannot read that entry, so
		// check whether there is a first one.
		if found, err := ld.step(ctx); !found {
			return err
		}
		if last, err = ld.log.last(ctx, ld.subject); err != nil {
			return err
		}
		if last.Seq == 0 {
			return fmt.Errorf("%w: the aggregate's last entry cannot be read; restore the log from a backup", ErrDamaged)
		}
	}
	for ld.after < last.Seq {
		before := ld.after
		if err := ld.scan(ctx); err != nil {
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

// add gathers an entry, after checking that the entry before it was gathered too. The
// server skips an entry with a bad checksum and reports no error.
func (ld *loader) add(seq uint64, header nats.Header, data []byte) error {
	previous, err := strconv.ParseUint(cmp.Or(header.Get(jetstream.ExpectedLastSubjSeqHeader), header.Get(previousHeader)), 10, 64)
	if err != nil {
		return fmt.Errorf("%w: entry %d was not written by an engine", ErrDamaged, seq)
	}
	if previous > ld.after {
		return missing(previous, previous)
	}
	ld.entries, ld.after = append(ld.entries, entryOf(ld.subject, seq, data)), seq
	return nil
}

// step gathers the next entry from the leader, and reports whether it did.
func (ld *loader) step(ctx context.Context) (bool, error) {
	msg, found, err := ld.log.next(ctx, ld.subject, ld.after)
	if !found {
		return false, err
	}
	header, err := nats.DecodeHeadersMsg(msg.Header)
	if err != nil {
		return false, fmt.Errorf("%w: entry %d: %w", ErrDamaged, msg.Seq, err)
	}
	err = ld.add(msg.Seq, header, msg.Data)
	return err == nil, err
}

// scan gathers a run of entries from any replica, which may be behind.
func (ld *loader) scan(ctx context.Context) error {
	select {
	case ld.log.scans <- struct{}{}:
		defer func() { <-ld.log.scans }()
	case <-ctx.Done():
		return ctx.Err()
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	body, err := json.Marshal(getRequest{From: ld.after + 1, NextFor: ld.subject, Batch: maxReadEntries, MaxBytes: maxReadBytes})
	if err != nil {
		return err
	}
	replies, err := ld.log.requestMany("$JS.API.DIRECT.GET."+logStream, body)
	if err != nil {
		return err
	}
	defer unsubscribe(replies)
	for previous := "0"; ; {
		msg, err := receive(ctx, replies, askAgainAfter)
		// The replica may be down or hung, and the leader can supply the entries instead.
		if errors.Is(err, nats.ErrNoResponders) || (errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil) {
			return nil
		}
		if err != nil {
			return err
		}
		// Each reply names the one before, which shows if any was lost on the way.
		if isStatus(msg) || msg.Header.Get(jetstream.LastSequenceHeader) != previous {
			return nil
		}
		previous = msg.Header.Get(jetstream.SequenceHeader)
		seq, err := strconv.ParseUint(previous, 10, 64)
		if err != nil {
			return err
		}
		if err := ld.add(seq, msg.Header, msg.Data); err != nil {
			return err
		}
	}
}

// requestMany sends a request that has many replies. The caller must unsubscribe.
func (l *Log) requestMany(subject string, body []byte) (*nats.Subscription, error) {
	replies, err := l.conn.SubscribeSync(l.conn.NewInbox())
	if err != nil {
		return nil, err
	}
	if err := l.conn.PublishRequest(subject, replies.Subject, body); err != nil {
		unsubscribe(replies)
		return nil, err
	}
	return replies, nil
}

// unsubscribe ends a subscription. It ignores the error, which can only be that the
// connection is closed and the subscription is already gone.
func unsubscribe(replies *nats.Subscription) { _ = replies.Unsubscribe() }

// isStatus reports whether msg is the server's notice that a request has ended, and
// not a stored message.
func isStatus(msg *nats.Msg) bool { return msg.Header.Get("Status") != "" }
