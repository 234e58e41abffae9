package agent

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"github.com/hashicorp/go-hclog"

	"github.com/bobbin-sched/bobbin/agent/internal/journal"
	"github.com/bobbin-sched/bobbin/agent/supervisor"
)

// An agentDirectory is the agent's data directory. It is locked until close.
type agentDirectory struct {
	path  string // absolute
	lock  *flock.Flock
	log   hclog.Logger
	state directoryState
}

// openDirectory creates the directory at path if necessary, locks it and loads its state.
func openDirectory(path string, log hclog.Logger) (*agentDirectory, error) {
	if err := os.MkdirAll(path, 0o711); err != nil {
		return nil, err
	}
	d, err := lockDirectory(path, log)
	if err != nil {
		return nil, err
	}
	if err := d.loadState(); err != nil {
		d.close()
		return nil, err
	}
	return d, nil
}

// lockDirectory locks the directory at path, without loading its state.
func lockDirectory(path string, log hclog.Logger) (*agentDirectory, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	// Lock the directory itself, so that no lock file is created in one that is then rejected.
	d := &agentDirectory{path: path, lock: flock.New(path, flock.SetFlag(os.O_RDONLY)), log: log}
	// An agent that was just killed can hold the lock briefly, so retry.
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if _, err := d.lock.TryLockContext(ctx, 10*time.Millisecond); errors.Is(err, context.DeadlineExceeded) {
		return nil, fmt.Errorf("%s is in use by a running agent; stop that agent first, or give the agent of another node its own --dir", path)
	} else if err != nil {
		return nil, err
	}
	return d, nil
}

// loadState sets d.state from stateFile or its backup. If both are lost, it resets the directory.
func (d *agentDirectory) loadState() error {
	state, stateErr := d.readState(stateFile)
	err := stateErr
	if isStateLost(err) {
		if state, err = d.readState(backupStateFile); err == nil {
			d.log.Warn("recovered the agent's state from "+backupStateFile, "reason", stateErr)
		}
	}
	switch {
	case err == nil:
		d.state = state
	case !isStateLost(err):
		return err
	case supervisor.HasRunIn(d.path):
		return d.reset(stateErr)
	case errors.Is(stateErr, fs.ErrNotExist):
		return d.initialize()
	default:
		return fmt.Errorf("%w; no task has run in this directory, so delete that file or use a new --dir", stateErr)
	}
	return nil
}

// repairState rewrites a state file that is lost or has no checksum. A failure is only logged, so
// that the agent starts on a full disk.
func (d *agentDirectory) repairState() {
	if err := d.saveState(); err != nil {
		d.log.Warn("cannot rewrite the agent's state files; the next start will retry", "error", err)
	}
}

// initialize creates the state of a new directory.
func (d *agentDirectory) initialize() error {
	// The agent deletes files in these subdirectories, so reject a directory that already has one.
	// The supervisor's socket may exist already, if systemd created it.
	for _, name := range []string{"bin", "cache", "finished", "output", "supervisor/tasks", "tasks"} {
		if _, err := os.Lstat(d.join(name)); err == nil {
			return fmt.Errorf("%s contains %q but no %s, so it is not an agent directory; use a new --dir", d.path, name, stateFile)
		}
	}
	d.state = directoryState{Format: formatVersion, ID: rand.Text()}
	return d.saveState()
}

// reset gives a new ID to a directory whose state is lost. The leader reruns the node's tasks as
// soon as it sees that ID, so they are stopped first. Their records and output may belong to another
// cluster, and are not used again. The state is saved last, so an interrupted reset is repeated.
func (d *agentDirectory) reset(reason error) error {
	stoppedCount, err := stopTasks(d)
	if err != nil {
		return fmt.Errorf("%w, and the directory's tasks must be stopped before it is used again: %w", reason, err)
	}
	d.state = directoryState{Format: formatVersion, ID: rand.Text()}
	oldOutput := d.getOldOutputPrefix() + d.state.ID[:8]
	if err := errors.Join(supervisor.DeleteRecords(d.path), journal.MoveOutput(supervisor.OutputDir(d.path), oldOutput)); err != nil {
		return err
	}
	_ = os.Chtimes(oldOutput, time.Now(), time.Now()) // starts its retention; a failure only shortens that
	d.log.Warn("the agent's state is lost and has no backup, so its tasks were stopped and the node joins as new",
		"reason", reason, "stopped_tasks", stoppedCount, "old_output", oldOutput)
	return d.saveState()
}

func (d *agentDirectory) close() { _ = d.lock.Close() }

func (d *agentDirectory) join(names ...string) string {
	return filepath.Join(d.path, filepath.Join(names...))
}
