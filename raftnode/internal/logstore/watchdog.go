package logstore

import (
	"context"
	"fmt"
	"time"

	"github.com/bobbin-sched/bobbin/internal/wait"
)

// writeTimeout is how long a write may take before the disk is considered hung.
const writeTimeout = 20 * time.Second

// monitorWrite calls write under the watchdog, and stops the server if it fails. Raft would
// otherwise keep re-electing a leader whose disk is full (raft#614). target names what is being
// written, for the error message.
func (s *Store) monitorWrite(target string, write func() error) error {
	if err := s.writeErr.Load(); err != nil {
		return *err // a later write may depend on the one that failed
	}
	start := new(time.Now())
	s.writesMu.Lock()
	s.activeWrites[start] = struct{}{}
	s.writesMu.Unlock()
	if s.BeforeWrite != nil {
		s.BeforeWrite()
	}
	err := write()
	s.writesMu.Lock()
	delete(s.activeWrites, start)
	s.writesMu.Unlock()
	if err != nil {
		s.writeErr.CompareAndSwap(nil, &err)
		s.fail(newWriteError(target, s.dir, err))
	}
	return err
}

func newWriteError(target, dir string, cause error) error {
	return fmt.Errorf("cannot write %s in %s: %w; free disk space or repair the disk, and restart this server", target, dir, cause)
}

// RunWatchdog stops the server if a write exceeds writeTimeout, and returns when ctx ends. Raft's
// heartbeats never touch storage, so a leader with a hung disk would stay leader (raft#503).
func (s *Store) RunWatchdog(ctx context.Context) {
	// It counts checks rather than elapsed time, so that a process that was suspended during a
	// write does not report a hung disk when it resumes.
	const maxChecks = 10
	previousCounts := map[*time.Time]int{}
	for wait.Sleep(ctx, writeTimeout/maxChecks) == nil {
		checkCounts := map[*time.Time]int{}
		s.writesMu.Lock()
		for write := range s.activeWrites {
			if checkCounts[write] = previousCounts[write] + 1; checkCounts[write] > maxChecks {
				s.fail(fmt.Errorf("a write in %s has hung for %s; repair the disk, and restart this server", s.dir, writeTimeout))
			}
		}
		s.writesMu.Unlock()
		previousCounts = checkCounts
	}
}
