package journal

import (
	"errors"
	"math"
	"os"
	"sync"
	"time"

	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

const (
	maxSegmentSize = 16 << 20
	// maxApps bounds the number of journals. It is far above the number of ended apps that a
	// cluster retains.
	maxApps = 10 * spec.RetainedApps
)

// A Store writes the journals in a directory. It is safe for concurrent use.
type Store struct {
	dir string

	mu        sync.Mutex
	maxSize   uint64
	totalSize uint64              // the sum of the sizes of journals
	journals  map[uint64]*journal // by app ID
	openLines map[streamKey]bool  // the streams whose last frame ended inside a line
	buffer    []byte
}

// A journal is the Store's index of one app's segments.
type journal struct {
	app       uint64
	segments  []segment // oldest first
	size      uint64    // the sum of the sizes of segments
	endOffset uint64    // the offset of the next frame
	sealed    bool      // the last segment may end in a partial frame, so the next write starts a new one
	lastWrite time.Time
}

type segment struct{ base, size uint64 }

// Open loads the journals in dir. Their size is unlimited until SetMaxSize is called.
func Open(dir string) (*Store, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	s := &Store{dir: dir, maxSize: math.MaxUint64, journals: map[uint64]*journal{}, openLines: map[streamKey]bool{}}
	for _, entry := range entries {
		if app, err := spec.ParseApp(entry.Name()); err == nil {
			if err := s.loadJournal(app); err != nil {
				return nil, err
			}
		}
	}
	return s, nil
}

func (s *Store) loadJournal(app uint64) error {
	bases, err := listSegments(s.dir, app)
	if err != nil {
		return err
	}
	j := &journal{app: app, sealed: true}
	for _, base := range bases {
		info, err := os.Stat(segmentPath(s.dir, app, base))
		if err != nil {
			return err
		}
		size := uint64(info.Size())
		j.segments = append(j.segments, segment{base, size})
		j.size, j.endOffset, j.lastWrite = j.size+size, base+size, info.ModTime()
	}
	s.journals[app] = j
	s.totalSize += j.size
	return nil
}

// SetMaxSize limits the total size of all journals, in bytes. One app may use at most half, so that
// it cannot evict the output of all the others.
func (s *Store) SetMaxSize(maxSize uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.maxSize = maxSize
}

// WaitUntilUnlocked returns once the Append that is in progress, if any, has returned.
func (s *Store) WaitUntilUnlocked() {
	s.mu.Lock()
	defer s.mu.Unlock()
}

// Append adds out, whose data is at most MaxFrameData bytes, to the app's journal. If it fails,
// readers see a gap. The last call for each stream must set out.End instead of data, and writes a
// frame only if the stream ended inside a line.
func (s *Store) Append(app uint64, out *api.Output) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	stream := streamKey{out.Container, out.Task, out.Stderr}
	continuesLine := s.openLines[stream]
	switch {
	case len(out.Data) > 0 && out.Data[len(out.Data)-1] != '\n':
		s.openLines[stream] = true
	case continuesLine:
		delete(s.openLines, stream)
	case out.End:
		return nil
	}

	j := s.journals[app]
	if j == nil {
		j = &journal{app: app, sealed: true}
		s.journals[app] = j
	}
	j.lastWrite = time.Now()
	s.buffer = encodeFrame(s.buffer, out, j.lastWrite.UnixMilli(), continuesLine)
	err := s.writeFrame(j, s.buffer)
	j.endOffset += uint64(len(s.buffer))
	j.sealed = err != nil
	return errors.Join(err, s.enforceLimits(j))
}

func (s *Store) writeFrame(j *journal, frame []byte) error {
	last := len(j.segments) - 1
	if j.sealed || j.segments[last].size >= min(maxSegmentSize, s.maxSize/16) {
		if err := s.startSegment(j); err != nil {
			return err
		}
	}
	active := &j.segments[len(j.segments)-1]
	// Opening the file is cheap relative to the write, and leaves no descriptors to manage.
	file, err := os.OpenFile(segmentPath(s.dir, j.app, active.base), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	n, err := file.Write(frame)
	active.size, j.size, s.totalSize = active.size+uint64(n), j.size+uint64(n), s.totalSize+uint64(n)
	return errors.Join(err, file.Close())
}

// startSegment creates an empty segment at j.endOffset. If the last segment is already empty it is
// replaced, so that empty segments do not accumulate while the disk is full.
func (s *Store) startSegment(j *journal) error {
	if err := os.MkdirAll(appPath(s.dir, j.app), 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(segmentPath(s.dir, j.app, j.endOffset), nil, 0o600); err != nil {
		return err
	}
	if last := len(j.segments) - 1; last >= 0 && j.segments[last].size == 0 {
		emptyBase := j.segments[last].base
		j.segments = j.segments[:last]
		if emptyBase != j.endOffset {
			_ = os.Remove(segmentPath(s.dir, j.app, emptyBase)) // if removal fails, Read reports the segment as a gap, which is correct
		}
	}
	j.segments = append(j.segments, segment{base: j.endOffset})
	return nil
}

// enforceLimits deletes old output after a write to j, until the per-app size, total size and
// journal count are within their limits.
func (s *Store) enforceLimits(j *journal) (err error) {
	for err == nil && j.size > s.maxSize/2 {
		err = s.removeOldestSegment(j)
	}
	for err == nil && s.totalSize > s.maxSize {
		err = s.removeOldestSegment(s.findLeastRecentlyWritten(1))
	}
	for err == nil && len(s.journals) > maxApps {
		oldest := s.findLeastRecentlyWritten(0)
		delete(s.journals, oldest.app)
		s.totalSize -= oldest.size
		err = os.RemoveAll(appPath(s.dir, oldest.app))
	}
	return err
}

// findLeastRecentlyWritten returns the journal with the oldest lastWrite among those of at least
// minSize bytes.
func (s *Store) findLeastRecentlyWritten(minSize uint64) (oldest *journal) {
	for _, j := range s.journals {
		if j.size >= minSize && (oldest == nil || j.lastWrite.Before(oldest.lastWrite)) {
			oldest = j
		}
	}
	return oldest
}

// removeOldestSegment deletes the first segment of j. A sole segment is replaced by an empty one,
// which preserves endOffset and lets Read report the gap.
func (s *Store) removeOldestSegment(j *journal) error {
	if len(j.segments) == 1 {
		if err := s.startSegment(j); err != nil {
			return err
		}
	}
	oldest := j.segments[0]
	j.segments, j.size, s.totalSize = j.segments[1:], j.size-oldest.size, s.totalSize-oldest.size
	return os.RemoveAll(segmentPath(s.dir, j.app, oldest.base))
}
