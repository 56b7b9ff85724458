package events_test

import (
	"strings"
	"testing"

	"google.golang.org/protobuf/types/known/timestamppb"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/events"
)

func TestEveryReleasedVersionIsReadAndNoLaterOne(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		format, rules uint32
		read          bool
	}{
		{1, 1, true}, {2, 1, true}, {events.FormatVersion, events.RulesVersion, true},
		{events.FormatVersion + 1, 1, false}, {events.FormatVersion, events.RulesVersion + 1, false},
	} {
		data, _, err := events.Head{}.Seal(&ev.Commit{
			FormatVersion: c.format, RulesVersion: c.rules, Aggregate: events.Directory,
			Salt: make([]byte, events.SaltBytes), Time: new(timestamppb.Timestamp), Events: events.Wrap(new(ev.FileErased)),
		})
		if err != nil {
			t.Fatal(err)
		}
		if _, _, err := (events.Head{}).Open(events.Directory, data); (err == nil) != c.read || (err != nil && !strings.Contains(err.Error(), "use a newer one")) {
			t.Errorf("format %d with rules %d gives %v", c.format, c.rules, err)
		}
	}
}
