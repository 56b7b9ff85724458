// Package cache keeps recently used values up to a limit in bytes.
package cache

import (
	"math"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// entryBytes is what the cache itself needs for one entry, with a short key.
const entryBytes = 192

// Cache evicts the least recently used values once their sizes add up to more than its limit. It
// keeps the value that was put last, even if that alone is over the limit. It is safe for
// concurrent use.
type Cache[K comparable, V any] struct {
	// Evicted is called with each value that the limit pushes out, unless it is nil. It must not
	// use the cache.
	Evicted func(V)

	mu              sync.Mutex
	entries         *simplelru.LRU[K, entry[V]]
	bytes, maxBytes int
}

type entry[V any] struct {
	value V
	bytes int
}

// New returns an empty cache.
func New[K comparable, V any](maxBytes int) *Cache[K, V] {
	entries, _ := simplelru.NewLRU[K, entry[V]](math.MaxInt, nil) // fails only for a size below 1
	return &Cache[K, V]{entries: entries, maxBytes: maxBytes}
}

// Get returns a key's value, and counts that as a use.
func (c *Cache[K, V]) Get(key K) (value V, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	found, ok := c.entries.Get(key)
	return found.value, ok
}

// Put sets a key's value, which takes this many bytes of memory.
func (c *Cache[K, V]) Put(key K, value V, bytes int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	replaced, _ := c.entries.Peek(key)
	c.entries.Add(key, entry[V]{value, bytes + entryBytes})
	c.bytes += bytes + entryBytes - replaced.bytes
	for c.bytes > c.maxBytes && c.entries.Len() > 1 {
		_, oldest, _ := c.entries.RemoveOldest()
		if c.bytes -= oldest.bytes; c.Evicted != nil {
			c.Evicted(oldest.value)
		}
	}
}

// Take removes a key, and returns the value that it had.
func (c *Cache[K, V]) Take(key K) (value V, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	found, ok := c.entries.Peek(key)
	c.entries.Remove(key)
	c.bytes -= found.bytes
	return found.value, ok
}
