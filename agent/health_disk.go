package agent

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/bobbin-sched/bobbin/fsm/resource"
)

const (
	diskCheckInterval = 2 * time.Second
	diskCheckTimeout  = 30 * time.Second

	// The default thresholds are absolute, because a large disk that is nearly full still has space
	// for many tasks. On a small file system they are at most 1/maxThresholdDivisor of its size.
	defaultMinFreeBytes = 128 << 20
	minFreeInodes       = 1000
	maxThresholdDivisor = 20
	// With less than these free, writes are likely to have failed.
	exhaustedBytes, exhaustedInodes = 1 << 20, 8

	probeFile = ".health-probe"
)

// errLowSpace is wrapped by the errors that deleting files can cure.
var errLowSpace = errors.New("is nearly full")

// diskSpace is the space of a file system that an unprivileged task can use.
type diskSpace struct{ freeBytes, totalBytes, freeInodes, totalInodes int64 }

func readDiskSpace(path string) (diskSpace, error) {
	var stat syscall.Statfs_t
	if err := syscall.Statfs(path, &stat); err != nil {
		return diskSpace{}, fmt.Errorf("cannot access %s: %w", path, err)
	}
	return diskSpace{toInt64(stat.Bavail * uint64(stat.Bsize)), toInt64(stat.Blocks * uint64(stat.Bsize)), toInt64(stat.Ffree), toInt64(stat.Files)}, nil
}

// toInt64 saturates, because some file systems report the largest value to mean "unlimited".
func toInt64(value uint64) int64 { return int64(min(value, 1<<62)) }

// check returns an error if d is below a threshold. minFreeBytes is 0 for the default. A disk that
// isFailing needs half as much again, so that it does not flap. A file system that reports no size or
// no inode count has a default threshold of 0.
func (d diskSpace) check(path string, minFreeBytes int64, isFailing bool) error {
	isBelow := func(free, threshold int64) bool { return free < threshold || isFailing && free < threshold+threshold/2 }
	if threshold := cmp.Or(minFreeBytes, d.getDefaultMinFreeBytes()); isBelow(d.freeBytes, threshold) {
		return fmt.Errorf("the disk of %s %w: less than %s of space is free", path, errLowSpace, resource.Format(resource.Memory, threshold))
	}
	if threshold := min(minFreeInodes, d.totalInodes/maxThresholdDivisor); isBelow(d.freeInodes, threshold) {
		return fmt.Errorf("the disk of %s %w: fewer than %d inodes are free", path, errLowSpace, threshold)
	}
	return nil
}

func (d diskSpace) getDefaultMinFreeBytes() int64 {
	return min(defaultMinFreeBytes, d.totalBytes/maxThresholdDivisor>>10<<10) // in whole KiB
}

func (d diskSpace) isExhausted() bool {
	return d.totalBytes > 0 && d.freeBytes < exhaustedBytes || d.totalInodes > 0 && d.freeInodes < exhaustedInodes
}

// A diskChecker checks the directories that a task needs. It is safe for concurrent use.
type diskChecker struct {
	paths        []string // each may be on a file system of its own
	minFreeBytes int64
	probeMu      sync.Mutex // the probes share probeFile
}

// check returns an error if a directory is nearly full or cannot be written. It blocks for as long as
// the disk does.
func (c *diskChecker) check(isFailing bool) error {
	c.probeMu.Lock()
	defer c.probeMu.Unlock()
	for _, path := range c.paths {
		space, err := readDiskSpace(path)
		if err != nil {
			return err
		}
		if err := space.check(path, c.minFreeBytes, isFailing); err != nil {
			return err
		}
		if pathErr, failed := errors.AsType[*fs.PathError](writeProbe(path)); failed {
			return fmt.Errorf("cannot write to %s: %w", path, pathErr.Err)
		}
	}
	return nil
}

// writeProbe writes a file in dir, which reveals a read-only file system, a quota or a lack of permission.
func writeProbe(dir string) error {
	path := filepath.Join(dir, probeFile)
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_ = os.Remove(path) // at once, so that no listing of dir has it; a later probe reuses a leftover
	_, err = file.Write([]byte{0})
	return errors.Join(err, file.Close())
}
