package console

import (
	"context"
	"maps"
	"net/http"
	"sync"
	"time"
)

const (
	// minTTL is the minimum time between two fetches of one key.
	minTTL = time.Second
	// policyQueryExtraTTL is added to the TTL of a result that queries the scheduler, because the
	// leader has to index a copy of its state for such a query.
	policyQueryExtraTTL = 2 * time.Second
	// fetchTimeout limits one fetch, including all its pages.
	fetchTimeout = 30 * time.Second
)

// computeTTL returns how long to cache a list of itemCount items. The TTL grows with the list, so
// that the leader's work per second is bounded in a cluster of any size.
func computeTTL(itemCount int) time.Duration {
	const itemsPerSecond = 2000
	return minTTL + time.Duration(itemCount)*time.Second/itemsPerSecond
}

// A cache fetches values from the cluster on demand, and keeps each value or error until its TTL
// expires. Concurrent requests for a key share one fetch, and unrequested keys are never fetched.
type cache[K comparable, V any] struct {
	ctx   context.Context
	fetch func(context.Context, K) (_ V, ttl time.Duration, _ error)

	mu      sync.Mutex
	entries map[K]*cacheEntry[V]
}

type cacheEntry[V any] struct {
	done   chan struct{} // closed once the other fields are set
	value  V
	err    error
	expiry time.Time // zero until done is closed; guarded by cache.mu
}

// init must be called before any other method. Fetches are canceled when ctx ends.
func (c *cache[K, V]) init(ctx context.Context, fetch func(context.Context, K) (V, time.Duration, error)) {
	c.ctx, c.fetch, c.entries = ctx, fetch, map[K]*cacheEntry[V]{}
}

// get returns the value for key and its remaining TTL. If ctx ends, the fetch continues.
func (c *cache[K, V]) get(ctx context.Context, key K) (value V, ttl time.Duration, _ error) {
	c.mu.Lock()
	maps.DeleteFunc(c.entries, func(_ K, entry *cacheEntry[V]) bool { return !entry.expiry.IsZero() && time.Until(entry.expiry) <= 0 })
	entry := c.entries[key]
	if entry == nil {
		entry = &cacheEntry[V]{done: make(chan struct{})}
		c.entries[key] = entry
		go c.loadEntry(key, entry)
	}
	c.mu.Unlock()

	select {
	case <-entry.done:
		return entry.value, time.Until(entry.expiry), entry.err
	case <-ctx.Done():
		return value, 0, context.Cause(ctx)
	}
}

func (c *cache[K, V]) loadEntry(key K, entry *cacheEntry[V]) {
	ctx, cancel := context.WithTimeout(c.ctx, fetchTimeout)
	defer cancel()
	value, ttl, err := c.fetch(ctx, key)
	c.mu.Lock()
	defer c.mu.Unlock()
	entry.value, entry.err, entry.expiry = value, err, time.Now().Add(max(ttl, minTTL))
	close(entry.done)
}

// handleGet serves the value for the zero key. It is for a cache that holds a single value.
func (c *cache[K, V]) handleGet(r *http.Request) (V, time.Duration, error) {
	var zeroKey K
	return c.get(r.Context(), zeroKey)
}

// invalidateAll discards every entry, so that a page shows a user's own change without delay.
func (c *cache[K, V]) invalidateAll() {
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.entries)
}
