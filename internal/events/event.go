package events

import (
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"

	ev "github.com/assize/assize/gen/assize/events/v1"
)

var (
	kindOneof = new(ev.Event).ProtoReflect().Descriptor().Oneofs().ByName("kind")
	kindField = func() map[protoreflect.MessageDescriptor]protoreflect.FieldDescriptor {
		fields := map[protoreflect.MessageDescriptor]protoreflect.FieldDescriptor{}
		for i := range kindOneof.Fields().Len() {
			field := kindOneof.Fields().Get(i)
			fields[field.Message()] = field
		}
		return fields
	}()
)

// Wrap puts each payload, which must be a kind of Event, in its envelope.
func Wrap(payloads ...proto.Message) []*ev.Event {
	list := make([]*ev.Event, len(payloads))
	for i, payload := range payloads {
		message := payload.ProtoReflect()
		list[i] = new(ev.Event)
		list[i].ProtoReflect().Set(kindField[message.Descriptor()], protoreflect.ValueOfMessage(message))
	}
	return list
}

// Kind names an event as its field does, such as "seat_claimed".
func Kind(event *ev.Event) string {
	field := event.ProtoReflect().WhichOneof(kindOneof)
	if field == nil {
		return "unknown"
	}
	return string(field.Name())
}

// Misplaced returns the error for an event that is not valid for its aggregate, or not in the
// aggregate's present state.
func Misplaced(commit *ev.Commit, event *ev.Event) error {
	return fmt.Errorf("%w %d of %s: its %s event does not fit there", ErrUnreadable, commit.Version, commit.Aggregate, Kind(event))
}

// Stamp converts a time to its stored form. The zero time means none, and gives nil.
func Stamp(at time.Time) *timestamppb.Timestamp {
	if at.IsZero() {
		return nil
	}
	return timestamppb.New(at)
}

// Earliest returns the earlier of two times, where the zero time means never.
func Earliest(a, b time.Time) time.Time {
	if a.IsZero() || (!b.IsZero() && b.Before(a)) {
		return b
	}
	return a
}
