package recovery

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/bobbin-sched/bobbin/deploy"
	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/rpc/identity"
	"github.com/bobbin-sched/bobbin/rpc/serverdir"
)

// Restore initializes clusterDir with a new cluster that starts from the state in backupPath. It
// returns clusterSpec as completed, whose Bootstrap.State is that state. If oldDir is not empty, the new
// cluster inherits its certificate authority and, unless clusterSpec lists servers, its servers.
func Restore(backupPath string, clusterDir, oldDir deploy.ClusterDirectory, clusterSpec deploy.ClusterSpec, revocations fsm.Revocations) (deploy.ClusterSpec, error) {
	state, err := ReadBackup(backupPath)
	if err != nil {
		return clusterSpec, err
	}
	if oldDir != "" {
		if err := inheritCluster(&clusterSpec, oldDir, state); err != nil {
			return clusterSpec, err
		}
	}
	now := time.Now()
	state.RevokeServersExcept("")
	// The new cluster has a new ID, so no server name needs to stay retired.
	if err := state.PrepareForRestore(now.UnixMilli(), nil); err != nil {
		return clusterSpec, err
	}
	if err := state.RepeatRevocations(now.UnixMilli(), revocations); err != nil {
		return clusterSpec, err
	}
	state.SuspendCertificates(now.UnixMilli())
	state.AddRestoredAdmin(clusterSpec.Admin)
	waitForNextSecond(now)
	clusterSpec.Bootstrap.State = state
	return clusterSpec, clusterDir.Init(clusterSpec)
}

// inheritCluster completes clusterSpec from the old cluster's directory and its backed-up state.
func inheritCluster(clusterSpec *deploy.ClusterSpec, oldDir deploy.ClusterDirectory, state *fsm.State) error {
	authority, err := oldDir.LoadAuthority()
	if err != nil {
		return err
	}
	clusterSpec.Authority, clusterSpec.Yarn = (*identity.Authority)(&authority.Credential), clusterSpec.Yarn || authority.Yarn
	if clusterSpec.Servers == nil {
		clusterSpec.Servers, err = oldDir.InferServers(readMembershipHistory(state))
	}
	return err
}

// waitForNextSecond returns once a new certificate would not be suspended by a restore at restoreTime.
// A certificate's issue time is rounded down to a second.
func waitForNextSecond(restoreTime time.Time) {
	time.Sleep(time.Until(restoreTime.Truncate(time.Second).Add(time.Second)))
}

// A RecoverResult describes a completed call to Recover.
type RecoverResult struct {
	Server          identity.Member
	BackupDirectory string // a copy of the data directory from before the recovery
	State           *fsm.State
}

// Recover makes the stopped server whose data is in dir the only member of its cluster. It is for a
// permanent loss of quorum, and fails if the running servers show otherwise. It first copies dir
// to a sibling directory.
func Recover(ctx context.Context, dir string, revocations fsm.Revocations) (result RecoverResult, err error) {
	if dir, err = filepath.Abs(dir); err != nil {
		return result, err
	}
	result.Server, result.State, err = serverdir.Recover(dir, revocations, func(members []identity.Member, lastIndex uint64) (err error) {
		if err := checkQuorumIsLost(ctx, dir, members, lastIndex); err != nil {
			return fmt.Errorf("%s was not recovered: %w", dir, err)
		}
		if result.BackupDirectory, err = os.MkdirTemp(filepath.Dir(dir), filepath.Base(dir)+".before-recovery-"); err == nil {
			err = copyDurably(dir, result.BackupDirectory)
		}
		if err != nil {
			return errors.Join(fmt.Errorf("cannot back up %s, so it was not modified: %w", dir, err), os.RemoveAll(result.BackupDirectory))
		}
		return nil
	})
	if err == nil {
		waitForNextSecond(time.Now())
	}
	return result, err
}

// copyDurably is like os.CopyFS, but makes the copies accessible only to their owner, and syncs them.
func copyDurably(sourceDir, targetDir string) error {
	var createdPaths []string
	err := fs.WalkDir(os.DirFS(sourceDir), ".", func(name string, entry fs.DirEntry, err error) error {
		target := filepath.Join(targetDir, name)
		if createdPaths = append(createdPaths, target); err != nil {
			return err
		}
		if entry.IsDir() {
			return os.MkdirAll(target, 0o700)
		}
		return copyFile(filepath.Join(sourceDir, name), target)
	})
	for _, path := range append(createdPaths, filepath.Dir(targetDir)) {
		if err == nil {
			err = syncPath(path)
		}
	}
	return err
}

func copyFile(sourcePath, targetPath string) error {
	source, err := os.Open(sourcePath)
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }()
	target, err := os.OpenFile(targetPath, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}

func syncPath(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
