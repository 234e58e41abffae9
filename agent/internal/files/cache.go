// Package files writes an app's files and archives into a task's directory, through a
// content-addressed cache on the node. It never writes outside the target directory, whatever paths
// and links an archive contains.
package files

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"
)

// A Cache is an on-disk LRU cache of file contents, keyed by SHA-256 digest. It is safe for
// concurrent use. Tasks receive copies and every read is verified against its digest, so neither a
// task nor a crash can corrupt the files of a later task.
type Cache struct {
	dir     string
	maxSize int64
	// semaphore limits concurrent calls to WriteFiles, each of which holds a whole file in memory.
	semaphore chan struct{}

	mu        sync.Mutex
	entries   []cacheEntry             // least recently used first
	totalSize int64                    // the sum of the sizes of entries
	keyLocks  map[string]chan struct{} // by entry name; closed on unlock
}

type cacheEntry struct {
	name string
	size int64
}

// blockSize is the disk overhead charged for each file, so that a size limit also bounds the file
// count.
const blockSize = 4096

// OpenCache opens or creates a cache in dir that holds at most maxSize bytes.
func OpenCache(dir string, maxSize int64) (*Cache, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	dirEntries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	c := &Cache{dir: dir, maxSize: maxSize, semaphore: make(chan struct{}, 8), keyLocks: map[string]chan struct{}{}}
	modTimes := map[string]time.Time{}
	for _, file := range dirEntries {
		info, err := file.Info()
		if err != nil {
			return nil, err
		}
		modTimes[file.Name()] = info.ModTime()
		c.entries = append(c.entries, cacheEntry{file.Name(), info.Size() + blockSize})
		c.totalSize += info.Size() + blockSize
	}
	slices.SortFunc(c.entries, func(a, b cacheEntry) int { return modTimes[a.name].Compare(modTimes[b.name]) })
	return c, nil
}

// A FetchFunc downloads the content that has the given SHA-256 digest.
type FetchFunc func(sha256 []byte) ([]byte, error)

// getContent returns the content for digest, and calls fetch on a cache miss. Concurrent calls for
// one digest are serialized, so only the first fetches. A fetch error is not shared with the other
// callers, because it may be specific to one task.
func (c *Cache) getContent(ctx context.Context, digest []byte, fetch FetchFunc) ([]byte, error) {
	name := hex.EncodeToString(digest)
	unlock, err := c.lockKey(ctx, name)
	if err != nil {
		return nil, err
	}
	defer unlock()

	path := filepath.Join(c.dir, name)
	content, err := os.ReadFile(path)
	if err != nil || !matchesDigest(content, digest) {
		if content, err = fetch(digest); err != nil {
			return nil, err
		}
		if !matchesDigest(content, digest) {
			return nil, fmt.Errorf("fetched content does not match its SHA-256 digest %s", name)
		}
		if err := os.WriteFile(path, content, 0o600); err != nil {
			return nil, errors.Join(err, os.RemoveAll(path))
		}
	}
	return content, c.touchEntry(cacheEntry{name, int64(len(content)) + blockSize})
}

func matchesDigest(content, digest []byte) bool {
	actual := sha256.Sum256(content)
	return bytes.Equal(actual[:], digest)
}

// lockKey acquires an exclusive lock on the entry name, or fails when ctx ends.
func (c *Cache) lockKey(ctx context.Context, name string) (unlock func(), _ error) {
	for {
		c.mu.Lock()
		unlocked, locked := c.keyLocks[name]
		if !locked {
			unlocked = make(chan struct{})
			c.keyLocks[name] = unlocked
		}
		c.mu.Unlock()
		if !locked {
			return func() {
				c.mu.Lock()
				defer c.mu.Unlock()
				delete(c.keyLocks, name)
				close(unlocked)
			}, nil
		}
		select {
		case <-unlocked:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// touchEntry marks entry as most recently used, and evicts the least recently used entries until
// totalSize is at most maxSize.
func (c *Cache) touchEntry(entry cacheEntry) (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if i := slices.IndexFunc(c.entries, func(other cacheEntry) bool { return other.name == entry.name }); i >= 0 {
		c.totalSize -= c.entries[i].size
		c.entries = slices.Delete(c.entries, i, i+1)
	}
	c.entries, c.totalSize = append(c.entries, entry), c.totalSize+entry.size
	for c.totalSize > c.maxSize {
		oldest := c.entries[0]
		c.entries, c.totalSize = c.entries[1:], c.totalSize-oldest.size
		err = errors.Join(err, os.RemoveAll(filepath.Join(c.dir, oldest.name)))
	}
	return err
}
