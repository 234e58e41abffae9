package taskenv

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/bobbin-sched/bobbin/internal/wait"
)

// maxRetainedDirs is the maximum number of directories in finished/.
const maxRetainedDirs = 256

// A Cleaner retains the directories of the most recently ended tasks in finished/ for debugging,
// and deletes the rest. It works in the background, because one directory can hold a million files.
type Cleaner struct {
	tasksPath, finishedPath string
	maxSize                 int64
	log                     hclog.Logger

	mu               sync.Mutex
	pending          []string // the names that Enqueue has added
	isPurgeRequested bool
	wake             wait.Signal

	// Only Run accesses these.
	preexisting []string      // in finished/ at startup and not yet measured, oldest first
	retained    []retainedDir // oldest first
	totalSize   int64         // the sum of the sizes of retained
}

type retainedDir struct {
	name string
	size int64
}

// NewCleaner returns a Cleaner that retains at most maxSize bytes under agentDir. It takes over
// every existing task directory whose name is not in running.
func NewCleaner(agentDir string, running map[string]bool, maxSize int64, log hclog.Logger) (*Cleaner, error) {
	c := &Cleaner{
		tasksPath:    filepath.Join(agentDir, tasksDir),
		finishedPath: filepath.Join(agentDir, finishedDir),
		maxSize:      maxSize,
		log:          log,
		wake:         wait.NewSignal(),
	}
	if err := createDirWithMode(c.finishedPath, 0o711); err != nil {
		return nil, err
	}
	// Move these synchronously. A task that never started may be launched again, and would then
	// reuse its name in tasks/.
	entries, err := os.ReadDir(c.tasksPath)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if !running[entry.Name()] {
			if err := c.moveToFinished(entry.Name()); err != nil {
				return nil, err
			}
		}
	}

	if entries, err = os.ReadDir(c.finishedPath); err != nil {
		return nil, err
	}
	modTimes := map[string]time.Time{}
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			modTimes[entry.Name()] = info.ModTime()
			c.preexisting = append(c.preexisting, entry.Name())
		}
	}
	slices.SortStableFunc(c.preexisting, func(a, b string) int { return modTimes[a].Compare(modTimes[b]) })
	return c, nil
}

// Enqueue schedules the cleanup of the task directory name. All of the task's processes must have
// exited.
func (c *Cleaner) Enqueue(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pending = append(c.pending, name)
	c.wake.Notify()
}

// Purge schedules the deletion of every retained directory, to free disk space.
func (c *Cleaner) Purge() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.isPurgeRequested = true
	c.wake.Notify()
}

// Delete deletes the directory of the task name, which never started, before it returns.
func (c *Cleaner) Delete(name string) {
	_ = os.RemoveAll(filepath.Join(c.tasksPath, name)) // Enqueue handles what remains
}

// IsLarge reports whether the directory of the task name has reached minSize bytes or minFileCount files.
func (c *Cleaner) IsLarge(name string, minSize int64, minFileCount int) bool {
	size, fileCount := measureDiskUsage(filepath.Join(c.tasksPath, name))
	return size >= minSize || fileCount >= minFileCount
}

// Run cleans up the preexisting directories, and then the enqueued ones until ctx ends.
func (c *Cleaner) Run(ctx context.Context) {
	c.forEachDir(ctx, c.preexisting, c.retainDir)
	for {
		select {
		case <-ctx.Done():
			return
		case <-c.wake:
		}
		c.mu.Lock()
		names, isPurgeRequested := c.pending, c.isPurgeRequested
		c.pending, c.isPurgeRequested = nil, false
		c.mu.Unlock()
		c.forEachDir(ctx, names, c.cleanUpTaskDir)
		if isPurgeRequested {
			if err := c.evictDirs(0); err != nil {
				c.log.Warn("cannot clean up task directory", "error", err)
			}
		}
	}
}

// forEachDir calls handle for each of names until ctx ends, and logs its errors.
func (c *Cleaner) forEachDir(ctx context.Context, names []string, handle func(name string) error) {
	for _, name := range names {
		if ctx.Err() != nil {
			return
		}
		if err := handle(name); err != nil {
			c.log.Warn("cannot clean up task directory", "error", err)
		}
	}
}

// moveToFinished moves a task directory from tasks/ to finished/, without the master's credential.
func (c *Cleaner) moveToFinished(name string) error {
	source, target := filepath.Join(c.tasksPath, name), filepath.Join(c.finishedPath, name)
	if err := errors.Join(os.RemoveAll(filepath.Join(source, masterConfigFile)), os.RemoveAll(target)); err != nil {
		return err
	}
	return os.Rename(source, target)
}

// cleanUpTaskDir deletes the directory of an ended task if it is empty, and otherwise retains it.
// The directory need not exist.
func (c *Cleaner) cleanUpTaskDir(name string) error {
	// Fast path: most short tasks leave no files, so three system calls suffice.
	taskDir := filepath.Join(c.tasksPath, name)
	if syscall.Rmdir(filepath.Join(taskDir, workDir)) == nil && syscall.Rmdir(filepath.Join(taskDir, tempDir)) == nil && syscall.Rmdir(taskDir) == nil {
		return nil
	}
	if _, err := os.Lstat(taskDir); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := c.moveToFinished(name); err != nil {
		return err
	}
	return c.retainDir(name)
}

// retainDir adds a directory in finished/ to retained, and deletes the oldest ones until maxSize and
// maxRetainedDirs hold. A directory that has no files, or alone exceeds maxSize, is deleted instead.
func (c *Cleaner) retainDir(name string) error {
	if i := slices.IndexFunc(c.retained, func(dir retainedDir) bool { return dir.name == name }); i >= 0 {
		c.totalSize -= c.retained[i].size // from an earlier attempt to prepare the same task
		c.retained = slices.Delete(c.retained, i, i+1)
	}
	path := filepath.Join(c.finishedPath, name)
	size, fileCount := measureDiskUsage(path)
	if fileCount == 0 || size > c.maxSize {
		return os.RemoveAll(path)
	}
	c.retained, c.totalSize = append(c.retained, retainedDir{name, size}), c.totalSize+size
	return c.evictDirs(maxRetainedDirs)
}

// evictDirs deletes the oldest retained directories until at most maxCount remain and maxSize holds.
func (c *Cleaner) evictDirs(maxCount int) (err error) {
	for len(c.retained) > maxCount || c.totalSize > c.maxSize {
		oldest := c.retained[0]
		c.retained, c.totalSize = c.retained[1:], c.totalSize-oldest.size
		err = errors.Join(err, os.RemoveAll(filepath.Join(c.finishedPath, oldest.name)))
	}
	return err
}

// measureDiskUsage returns the allocated bytes and the number of files under root. It also grants
// the owner full permissions on each directory, so that a non-root agent can delete the tree.
func measureDiskUsage(root string) (size int64, fileCount int) {
	// Unreadable entries are not counted.
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil
		}
		info, err := entry.Info()
		if err != nil {
			return nil
		}
		size += 512 * info.Sys().(*syscall.Stat_t).Blocks
		if !entry.IsDir() {
			fileCount++
		} else if info.Mode()&0o700 != 0o700 && os.Geteuid() != 0 {
			_ = os.Chmod(path, info.Mode()|0o700)
		}
		return nil
	})
	return size, fileCount
}
