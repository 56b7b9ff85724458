// Package events owns the commit envelope: how a command's events become the
// stored bytes of one message, and the hash chain that links an aggregate's
// commits.
package events

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	ev "github.com/assize/assize/gen/assize/events/v1"
)

const (
	// FormatVersion is the version of the commits that this program writes. It
	// changes when a commit gains anything that an older reader would silently
	// miss, or when who may write one changes. Every earlier version is read.
	FormatVersion = 2
	// RulesVersion is the version under which processes start. It changes, with
	// FormatVersion, when the same command could give different events.
	RulesVersion = 2
	// SaltBytes is the length of a commit's salt.
	SaltBytes = 16
)

// ErrUnreadable marks a commit that is damaged, out of place, or from a later version.
var ErrUnreadable = errors.New("unreadable commit")

// Head is the end of an aggregate's chain. The zero Head is an empty aggregate.
type Head struct {
	Version uint64
	Hash    [sha256.Size]byte
}

// Hex returns the hash as records and messages write it.
func (h Head) Hex() string { return hex.EncodeToString(h.Hash[:]) }

func (h Head) link() []byte {
	if h.Version == 0 {
		return nil
	}
	return h.Hash[:]
}

// Seal links a commit to the chain, and returns the bytes to store and the head
// that follows them. The caller has set its aggregate, salt, time, actor and
// events. A version that the caller has not set is this program's.
func (h Head) Seal(commit *ev.Commit) ([]byte, Head, error) {
	commit.FormatVersion, commit.RulesVersion = cmp.Or(commit.FormatVersion, FormatVersion), cmp.Or(commit.RulesVersion, RulesVersion)
	commit.Version, commit.PreviousHash = h.Version+1, h.link()
	data, err := proto.Marshal(commit)
	if err != nil {
		return nil, h, fmt.Errorf("encode commit %d of %s: %w", commit.Version, commit.Aggregate, err)
	}
	return data, Head{commit.Version, sha256.Sum256(data)}, nil
}

// Open is like Next, but its error names the commit and wraps ErrUnreadable.
func (h Head) Open(aggregate string, data []byte) (*ev.Commit, Head, error) {
	commit, next, err := h.Next(aggregate, data)
	if err != nil {
		err = fmt.Errorf("%w %d of %s: %w", ErrUnreadable, h.Version+1, aggregate, err)
	}
	return commit, next, err
}

// Next decodes the commit that must follow h in the named aggregate, and
// returns the head that follows it.
func (h Head) Next(aggregate string, data []byte) (*ev.Commit, Head, error) {
	commit, err := Decode(data)
	switch {
	case err != nil:
	case commit.Aggregate != aggregate:
		err = fmt.Errorf("it belongs to %.80q", commit.Aggregate)
	case commit.Version != h.Version+1:
		err = fmt.Errorf("commit %d stands in its place, so one is missing or out of order", commit.Version)
	case !bytes.Equal(commit.PreviousHash, h.link()):
		err = errors.New("the hash chain is broken: it, or the commit before it, was changed")
	default:
		return commit, Head{commit.Version, sha256.Sum256(data)}, nil
	}
	return nil, h, err
}

// Decode reads one commit without regard to its chain.
func Decode(data []byte) (*ev.Commit, error) {
	commit := new(ev.Commit)
	if err := proto.Unmarshal(data, commit); err != nil {
		return nil, fmt.Errorf("it cannot be decoded: %w", err)
	}
	if commit.FormatVersion < 1 || commit.FormatVersion > FormatVersion || commit.RulesVersion < 1 || commit.RulesVersion > RulesVersion {
		return nil, fmt.Errorf("it has format version %d and rules version %d, and this program reads up to %d and %d; use a newer one",
			commit.FormatVersion, commit.RulesVersion, FormatVersion, RulesVersion)
	}
	if len(commit.Events) == 0 || !commit.Time.IsValid() || len(commit.Salt) != SaltBytes {
		return nil, errors.New("it lacks its events, time or salt")
	}
	for i, event := range commit.Events {
		if event.Kind == nil {
			return nil, fmt.Errorf("this program does not know its event %d; use a newer one", i+1)
		}
	}
	return commit, nil
}

// AggregateOf returns the aggregate that a stored commit names, or "", without decoding its events.
func AggregateOf(data []byte) string {
	for len(data) > 0 {
		number, kind, length := protowire.ConsumeField(data)
		if length < 0 {
			break
		}
		if number == aggregateField && kind == protowire.BytesType {
			_, _, tagLength := protowire.ConsumeTag(data)
			name, _ := protowire.ConsumeString(data[tagLength:])
			return name
		}
		data = data[length:]
	}
	return ""
}

var aggregateField = new(ev.Commit).ProtoReflect().Descriptor().Fields().ByName("aggregate").Number()
