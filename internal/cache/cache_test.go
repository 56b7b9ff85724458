package cache

import (
	"slices"
	"testing"
)

func TestTheLeastRecentlyUsedValuesMakeRoomByTheirSize(t *testing.T) {
	t.Parallel()
	var evicted []string
	c := New[string, string](10_000)
	c.Evicted = func(value string) { evicted = append(evicted, value) }
	put := func(key string, bytes int, want ...string) {
		t.Helper()
		evicted = nil
		if c.Put(key, key, bytes-entryBytes); !slices.Equal(evicted, want) {
			t.Errorf("putting %s evicted %v, want %v", key, evicted, want)
		}
	}
	put("a", 3000)
	put("b", 3000)
	put("c", 3000)
	put("c", 4000) // a replaced value no longer counts
	c.Get("a")
	put("d", 5000, "b", "c")
	if value, ok := c.Take("d"); !ok || value != "d" {
		t.Errorf("took %q, %v", value, ok)
	}
	put("e", 7000)
	put("huge", 50_000, "a", "e")
	put("f", 1000, "huge")
}
