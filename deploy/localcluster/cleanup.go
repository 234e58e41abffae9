package localcluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"

	"github.com/shirou/gopsutil/v4/process"
	"golang.org/x/sync/errgroup"

	"github.com/bobbin-sched/bobbin/deploy"
	"github.com/bobbin-sched/bobbin/internal/wait"
)

// A cleanupProcess is the launcher's handle on the child `bobbin dev sweep`. The kernel closes
// the pipe to it however the launcher exits, so cleanup happens even after SIGKILL. A parent-death
// signal is not enough: it cannot stop the tasks of an agent that is already dead, or remove a
// directory.
type cleanupProcess struct {
	cmd    *exec.Cmd
	pipe   io.WriteCloser
	stderr bytes.Buffer
}

// startCleanupProcess passes a copy of the directory's lock to the child, so that no other launcher
// can start until cleanup has finished.
func startCleanupProcess(options Options, dir deploy.ClusterDirectory, lock *os.File) (p *cleanupProcess, err error) {
	removeFlag := "--remove=" + strconv.FormatBool(options.Dir == "")
	p = &cleanupProcess{cmd: newCommand(options.Binary, options.Env, "dev", "sweep", removeFlag, string(dir))}
	p.cmd.Stderr, p.cmd.ExtraFiles = &p.stderr, []*os.File{lock}
	if p.pipe, err = p.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	return p, p.cmd.Start()
}

// reportPID sends the PID of the named process to the child. A pid of 0 means that it has exited.
func (p *cleanupProcess) reportPID(name string, pid int) { fmt.Fprintln(p.pipe, name, pid) }

// runAndWait closes the pipe, which triggers the cleanup, and waits for the child to exit.
func (p *cleanupProcess) runAndWait() error {
	if err := errors.Join(p.pipe.Close(), p.cmd.Wait()); err != nil {
		return fmt.Errorf("cleaning up: %w: %s", err, bytes.TrimSpace(p.stderr.Bytes()))
	}
	return nil
}

// RunCleanup is the body of the cleanup process, `bobbin dev sweep`. It reads "NAME PID" lines from
// pidReports until EOF. It then kills the remaining processes, stops every agent's tasks, and
// removes the PID files and the administrator's configuration. If removeDir is set, it also removes
// dir.
func RunCleanup(dir deploy.ClusterDirectory, pidReports io.Reader, binary string, removeDir bool) error {
	pids := map[string]int{}
	for {
		var name string
		var pid int
		if _, err := fmt.Fscanln(pidReports, &name, &pid); err != nil {
			break
		}
		pids[name] = pid
	}
	var group errgroup.Group
	for name, pid := range pids {
		group.Go(func() error { return cleanUpProcess(dir, name, pid, binary) })
	}
	err := errors.Join(removeClientFile(dir), group.Wait())
	if removeDir {
		err = errors.Join(err, os.RemoveAll(string(dir)))
	}
	return err
}

func cleanUpProcess(dir deploy.ClusterDirectory, name string, pid int, binary string) error {
	if pid > 0 && syscall.Kill(pid, syscall.SIGKILL) == nil {
		waitForProcessState(pid, process.Zombie)
	}
	if strings.HasPrefix(name, agentPrefix) {
		// The threads of an agent that was just killed can still hold its lock, so retry.
		if err := wait.Poll(context.Background(), pollInterval, lockTimeout, func(context.Context) error {
			if output, err := exec.Command(binary, "agent", "stop-tasks", "--dir", dir.Dir(name)).CombinedOutput(); err != nil {
				return fmt.Errorf("stopping the tasks of %s: %w: %s", name, err, bytes.TrimSpace(output))
			}
			return nil
		}); err != nil {
			return err
		}
	}
	return os.RemoveAll(pidFile(dir, name))
}
