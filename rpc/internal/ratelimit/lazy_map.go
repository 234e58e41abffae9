package ratelimit

import "sync"

// A lazyMap is a concurrent map that creates each value on first use.
type lazyMap[K comparable, V any] struct{ entries sync.Map }

func (m *lazyMap[K, V]) getOrCreate(key K, create func() V) V {
	value, ok := m.entries.Load(key)
	if !ok {
		value, _ = m.entries.LoadOrStore(key, create())
	}
	return value.(V)
}

func (m *lazyMap[K, V]) values(yield func(V) bool) {
	m.entries.Range(func(_, value any) bool { return yield(value.(V)) })
}
