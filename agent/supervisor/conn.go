package supervisor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/bobbin-sched/bobbin/client"
)

// maxDialAttempts is how many times Connect dials when the peer closes the connection before the
// handshake.
const maxDialAttempts = 5

// A Conn is the agent's connection to the supervisor of its directory. Requests return no error: a
// failed write closes the connection, which Receive then reports.
type Conn struct {
	Handshake
	agentDir string
	socket   net.Conn
	decoder  *json.Decoder
	reaped   chan struct{} // closed when the supervisor that this Conn spawned has exited; nil if it spawned none

	watchdog     Watchdog
	stopWatchdog func() // returns once no call to watchdog.OnChange is possible
	startPings   func() // idempotent
	hasHandshake atomic.Bool
	responded    atomic.Bool // since the watchdog's last check
	timedOut     atomic.Bool // the watchdog has closed socket
}

// Connect connects to the supervisor of agentDir, which the caller must have locked. If none is
// running, it starts this executable as `agent supervise --dir DIR`, which must call Serve. The
// connection is closed when ctx ends. Connect, Receive and Shutdown can return a KilledError.
func Connect(ctx context.Context, agentDir string, watchdog Watchdog) (*Conn, error) {
	for _, path := range []string{OutputDir(agentDir), string(newRecordStore(agentDir))} {
		if err := os.MkdirAll(path, 0o700); err != nil {
			return nil, err
		}
	}
	supervisorDir, err := os.Open(supervisorPath(agentDir, ""))
	if err != nil {
		return nil, err
	}
	defer func() { _ = supervisorDir.Close() }()
	socketPath := supervisorPath(agentDir, "socket")
	if runtime.GOOS == "linux" {
		// A Unix socket address is limited to about 100 bytes, and agentDir can be longer.
		socketPath = fmt.Sprintf("/proc/self/fd/%d/socket", supervisorDir.Fd())
	}

	var conn *Conn
	for range maxDialAttempts {
		conn = &Conn{agentDir: agentDir, watchdog: watchdog.withDefaults()}
		// Spawn a supervisor only if nothing listens at socketPath, because systemd may own the
		// socket and start one on the first connection.
		if conn.socket, err = net.Dial("unix", socketPath); err != nil {
			if err = conn.spawnSupervisor(socketPath); err != nil {
				break
			}
		}
		if err = conn.readHandshake(ctx); err == nil {
			return conn, nil
		}
		// Dial again only if an earlier supervisor has just exited.
		if conn.reaped != nil || conn.timedOut.Load() || ctx.Err() != nil {
			break
		}
	}
	return nil, fmt.Errorf("cannot connect to the task supervisor (see its log, %s): %w", supervisorPath(agentDir, "log"), err)
}

// spawnSupervisor listens at socketPath, connects to it, and then passes the listener to a new
// supervisor process. The agent therefore need not poll, and the supervisor accepts a connection
// even if the agent exits immediately.
func (c *Conn) spawnSupervisor(socketPath string) error {
	executable, err := os.Executable()
	if err != nil {
		return err
	}
	if err := errors.Join(setCloseOnExecForAll(), os.RemoveAll(socketPath)); err != nil {
		return err
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: socketPath})
	if err != nil {
		return err
	}
	listener.SetUnlinkOnClose(false)
	defer func() { _ = listener.Close() }()
	listenerFile, err := listener.File()
	if err != nil {
		return err
	}
	defer func() { _ = listenerFile.Close() }()
	logFile, err := os.OpenFile(supervisorPath(c.agentDir, "log"), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = logFile.Close() }()
	if c.socket, err = net.Dial("unix", socketPath); err != nil {
		return err
	}

	cmd := exec.Command(executable, "agent", "supervise", "--dir", c.agentDir)
	cmd.Dir, cmd.Stderr, cmd.ExtraFiles = "/", logFile, []*os.File{listenerFile}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // so that it receives no signals from the terminal
	if err := cmd.Start(); err != nil {
		return errors.Join(err, c.socket.Close())
	}
	c.reaped = make(chan struct{})
	go func() {
		_ = cmd.Wait() // a failure is reported in the supervisor's log
		close(c.reaped)
	}()
	return nil
}

// setCloseOnExecForAll marks every descriptor above stderr close-on-exec, so that the supervisor
// and its tasks do not inherit files that this process inherited. Those may have been opened by
// root.
func setCloseOnExecForAll() error {
	dir, err := os.Open("/dev/fd")
	if err != nil {
		return err
	}
	names, err := dir.Readdirnames(0)
	for _, name := range names {
		if fd, _ := strconv.Atoi(name); fd > syscall.Stderr {
			syscall.CloseOnExec(fd)
		}
	}
	return errors.Join(err, dir.Close())
}

// readHandshake starts the watchdog, and waits for the Handshake.
func (c *Conn) readHandshake(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	context.AfterFunc(ctx, func() { _ = c.socket.Close() })
	var watchdog sync.WaitGroup
	watchdog.Go(func() { c.runWatchdog(ctx) })
	c.stopWatchdog = func() {
		cancel()
		watchdog.Wait()
	}
	c.startPings = sync.OnceFunc(func() { go c.sendPings(ctx) })

	c.decoder = json.NewDecoder(c.socket)
	if err := c.decoder.Decode(&c.Handshake); err != nil {
		c.Close()
		return c.handleReadError(err)
	}
	c.hasHandshake.Store(true)
	c.responded.Store(true)
	if slices.ContainsFunc(c.Tasks, isProbe) {
		c.Tasks = slices.DeleteFunc(c.Tasks, isProbe)
		c.DropTask(probeTask.ID)
	}
	return nil
}

func (c *Conn) send(req request) {
	if json.NewEncoder(c.socket).Encode(req) != nil {
		_ = c.socket.Close()
	}
}

// SetMaxOutput limits the total size of the output journals.
func (c *Conn) SetMaxOutput(maxBytes uint64) { c.send(request{MaxOutput: maxBytes}) }

// StartTask starts a task, after all previously dropped tasks have exited. The supervisor ignores a
// task ID that it already knows.
func (c *Conn) StartTask(taskSpec *TaskSpec) { c.send(request{Start: taskSpec}) }

// StopTask sends SIGTERM to a task, and SIGKILL after its StopGrace.
func (c *Conn) StopTask(id client.TaskID) { c.send(request{Stop: &id}) }

// DropTask kills a task if it is still running, and deletes its record.
func (c *Conn) DropTask(id client.TaskID) { c.send(request{Drop: &id}) }

// Receive blocks until the next Update. The caller must call it continuously, or the watchdog sees
// no responses. After an error the Conn is unusable.
func (c *Conn) Receive() (update Update, err error) {
	c.startPings()
	if err := c.decoder.Decode(&update); err != nil {
		return update, c.handleReadError(err)
	}
	// Output is no response, because it does not pass through the supervisor's event loop.
	if update.Pong || len(update.Ended) > 0 {
		c.responded.Store(true)
	}
	update.Ended = slices.DeleteFunc(update.Ended, isProbe)
	return update, nil
}

// Shutdown stops every task with the exit cause LOST, and waits for the supervisor to exit.
func (c *Conn) Shutdown() error {
	defer c.Close()
	c.send(request{Shutdown: true})
	if _, err := io.Copy(io.Discard, c.socket); err != nil {
		return fmt.Errorf("the task supervisor (pid %d) did not shut down: %w", c.PID, c.handleReadError(err))
	}
	if c.reaped != nil {
		<-c.reaped
	}
	return nil
}

// Close disconnects. The supervisor and its tasks keep running.
func (c *Conn) Close() {
	_ = c.socket.Close()
	c.stopWatchdog()
}
