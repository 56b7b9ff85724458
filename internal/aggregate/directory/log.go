package directory

import (
	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
)

const maxReasonLength = 500

// RaiseFormat marks a log of an older format as one of this version, so that
// older engines refuse it. A new log, or a repeat, gives no events.
func (d *State) RaiseFormat(version uint32) []*ev.Event {
	if d.version == 0 || d.format >= version {
		return nil
	}
	return events.Wrap(&ev.FormatRaised{FormatVersion: version})
}

// RecordRestore records that the log came from a backup. A repeat gives no events.
func (d *State) RecordRestore(restored *ev.LogRestored) []*ev.Event {
	if d.restoredAs == restored.LogId {
		return nil
	}
	return events.Wrap(restored)
}

// FirstOrigin returns the name of the public log that a key begins. It follows from the key, so
// whoever has the key knows which log to expect, and one key cannot begin two.
func FirstOrigin(publicKey string) string { return events.Origin.Derive(publicKey) }

// OriginAfter returns the name of the public log after a commit, given its name before.
func OriginAfter(origin string, commit *ev.Commit) string {
	for _, event := range commit.Events {
		if added := event.GetKeyAdded(); added != nil && origin == "" {
			origin = FirstOrigin(added.PublicKey)
		} else if changed := event.GetOriginChanged(); changed != nil {
			origin = changed.Origin
		}
	}
	return origin
}

// ChangeOrigin gives the public log a name that it has never had. A request to leave the origin
// that was last left, for the same reason, is a repeat and gives no events.
func (d *State) ChangeOrigin(change *ev.OriginChanged) ([]*ev.Event, error) {
	if done := d.nextOrigins[change.PreviousOrigin]; done != nil && done.Origin == d.Origin && done.Reason == change.Reason {
		return nil, nil
	}
	var problems refusal.Problems
	problems.RequiredText("/reason", change.Reason, maxReasonLength)
	if change.PreviousOrigin != d.Origin {
		problems.Add("invalid", "/previous_origin", "must be the log's origin, %s", d.Origin)
	}
	if !events.Origin.Fits(change.Origin) || change.Origin == d.Origin || d.nextOrigins[change.Origin] != nil {
		problems.Add("invalid", "/origin", "must be one that the log has not had")
	}
	if err := problems.Refuse(refusal.InvalidRequest, "the origin was not changed"); err != nil {
		return nil, err
	}
	return events.Wrap(change), nil
}
