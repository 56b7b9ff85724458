package history_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/history"
)

func TestEachHistoryHasOneCurrentProcess(t *testing.T) {
	entry := func(id string, slugs ...string) history.Entry { return history.Entry{ID: id, Slugs: slugs} }
	cancelled := func(id string) history.Entry {
		return history.Entry{ID: id, Slugs: []string{"a"}, Status: aggregate.Cancelled}
	}
	// Each history is written as its processes, with > and what replaced them.
	for want, entries := range map[string][]history.Entry{
		"p>q q>r r":    {entry("p", "a"), entry("q", "a"), entry("r", "a")},
		"p; q":         {entry("p", "a"), entry("q", "b")},
		"p>r r; q":     {entry("p", "a", "a-v1"), entry("q", "b"), entry("r", "a")},
		"p>q q":        {entry("p", "a"), {ID: "q", Slugs: []string{"b"}, Retries: "p"}},
		"p q>r r>p":    {entry("p", "a"), cancelled("q"), cancelled("r")},
		"q>r r":        {cancelled("q"), cancelled("r")},
		"p; audit>b b": {entry("p", "a"), {ID: "audit", Slugs: []string{"a"}, Audit: true}, {ID: "b", Slugs: []string{"a"}, Audit: true}},
	} {
		var got []string
		for _, h := range history.Split(entries) {
			var places []string
			for i, place := range h.Places() {
				places = append(places, strings.TrimSuffix(h[i].ID+">"+place.ReplacedBy, ">"))
			}
			got = append(got, strings.Join(places, " "))
		}
		if strings.Join(got, "; ") != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAStartRecordsTheLatestOfALongHistory(t *testing.T) {
	var entries []history.Entry
	for i := range 150 {
		entries = append(entries, history.Entry{ID: fmt.Sprint(i), Slugs: []string{"a"}})
	}
	before := history.Before(entries, entries[120])
	if recorded := before.Recorded(); len(before) != 120 || len(recorded) != history.MaxListed || recorded[0].ProcessId != "20" {
		t.Errorf("of %d, it records %v", len(before), recorded)
	}
}
