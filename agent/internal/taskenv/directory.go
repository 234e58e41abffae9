package taskenv

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/bobbin-sched/bobbin/agent/internal/process"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// The subdirectories of the agent's directory that this package manages.
const (
	binDir      = "bin"      // on every task's PATH
	cacheDir    = "cache"    // the files.Cache
	tasksDir    = "tasks"    // one task directory for each preparing or running task
	finishedDir = "finished" // the task directories that the Cleaner retains
)

// The entries of a task directory.
const (
	workDir          = "work"
	tempDir          = "tmp"
	masterConfigFile = "master.yaml"
)

// ListWritableDirs returns the directories under agentDir in which a Preparer writes, starting with
// the one that holds the tasks' directories.
func ListWritableDirs(agentDir string) []string {
	return []string{filepath.Join(agentDir, tasksDir), filepath.Join(agentDir, cacheDir)}
}

// createTaskDir creates taskDir with the app's files and, for a master, its configuration. Only the
// agent can access it until chownTaskDir.
func (p *Preparer) createTaskDir(ctx context.Context, taskDir string, launch *api.Launch) error {
	workPath := filepath.Join(taskDir, workDir)
	for _, path := range []string{taskDir, workPath, filepath.Join(taskDir, tempDir)} {
		if err := os.Mkdir(path, 0o700); err != nil {
			return err
		}
	}
	err := p.cache.WriteFiles(ctx, workPath, launch.Files, p.config.MaxUnpacked, func(digest []byte) ([]byte, error) {
		response, err := retryWhileUnavailable(ctx, p.leader.GetFile, &api.GetFileRequest{Task: launch.Id, Sha256: digest})
		return response.GetContent(), err
	})
	if err != nil || !launch.Master {
		return err
	}
	response, err := retryWhileUnavailable(ctx, p.leader.GetMasterConfig, &api.GetMasterConfigRequest{Task: launch.Id})
	if err != nil {
		return fmt.Errorf("cannot fetch the master's credential: %w", err)
	}
	return os.WriteFile(filepath.Join(taskDir, masterConfigFile), response.Config, 0o600)
}

// retryWhileUnavailable repeats call until it returns a code other than Unavailable or ctx ends, so
// that a task does not fail because the cluster has no leader.
func retryWhileUnavailable[Request, Response any](ctx context.Context, call func(context.Context, Request, ...grpc.CallOption) (Response, error), request Request) (Response, error) {
	for {
		response, err := call(ctx, request)
		if status.Code(err) != codes.Unavailable || ctx.Err() != nil {
			return response, err
		}
	}
}

// chownTaskDir makes owner own the contents of taskDir. If owner is nil it does nothing. The agent
// still owns taskDir itself, and opens it to the owner's group last, so that no entry can be
// replaced with a symbolic link during the walk.
func chownTaskDir(taskDir string, owner *process.Credential) error {
	if owner == nil {
		return nil
	}
	err := filepath.WalkDir(taskDir, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || path == taskDir {
			return err
		}
		return os.Lchown(path, int(owner.UID), int(owner.GID))
	})
	if err != nil {
		return err
	}
	if err := os.Chown(taskDir, -1, int(owner.GID)); err != nil {
		return err
	}
	return os.Chmod(taskDir, 0o710)
}

// createDirWithMode creates path if necessary, and sets exactly mode regardless of the umask.
func createDirWithMode(path string, mode fs.FileMode) error {
	if err := os.MkdirAll(path, mode); err != nil {
		return err
	}
	return os.Chmod(path, mode)
}
