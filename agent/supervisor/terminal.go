package supervisor

import (
	"errors"
	"os"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/bobbin-sched/bobbin/agent/internal/process"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// A terminal is a task's pseudoterminal. The supervisor keeps slave open too, so that reading the
// master does not fail while the task has closed it and may still reopen /dev/tty.
type terminal struct{ master, slave *os.File }

// startOnTerminal starts the task's process with a new terminal as its standard streams and its
// controlling terminal.
func (t *task) startOnTerminal() (_ *process.Process, _ []*pipeReader, err error) {
	master, slave, err := pty.Open()
	if err != nil {
		return nil, nil, errors.New("cannot allocate a terminal: " + err.Error()) // describeStartError would misread a wrapped errno
	}
	input, inputErr := duplicateNonblocking(master)
	output, outputErr := duplicateNonblocking(master)
	terminal := &terminal{input, slave}
	defer func() {
		if err != nil {
			terminal.close()
			_ = output.Close()
		}
	}()
	if err := errors.Join(inputErr, outputErr, master.Close()); err != nil {
		return nil, nil, err
	}
	command := t.Command
	command.Stdin, command.HasTerminal = slave, true
	if err := errors.Join(terminal.resize(t.Terminal), chownToAccount(slave, command.Credential), slave.Chmod(0o600)); err != nil {
		return nil, nil, err
	}
	p, err := t.supervisor.parent.Start(FormatTaskID(t.ID), command, slave, slave)
	if err != nil {
		return nil, nil, err
	}
	t.interaction.open(input, terminal)
	return p, []*pipeReader{startReader(output, func(data []byte) { t.writeOutput(data, false) }, true)}, nil
}

// duplicateNonblocking returns a duplicate of file that supports deadlines.
func duplicateNonblocking(file *os.File) (*os.File, error) {
	rawConn, err := file.SyscallConn()
	if err != nil {
		return nil, err
	}
	var duplicate int
	controlErr := rawConn.Control(func(fd uintptr) {
		if err = unix.SetNonblock(int(fd), true); err == nil {
			duplicate, err = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0)
		}
	})
	if err := errors.Join(controlErr, err); err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(duplicate), file.Name()), nil
}

// resize also makes the kernel send SIGWINCH to the foreground process group, if the size has changed.
func (t *terminal) resize(size *spec.WindowSize) error {
	return pty.Setsize(t.master, &pty.Winsize{Rows: uint16(size.Rows), Cols: uint16(size.Columns)})
}

func (t *terminal) close() { _, _ = t.master.Close(), t.slave.Close() }

// writeTerminalEOF types Ctrl-D, because a terminal cannot be half closed. Inside a line, the first one
// only completes that line.
func writeTerminalEOF(master *os.File, isInLine bool) error {
	keys := "\x04"
	if isInLine {
		keys += keys
	}
	_, err := master.WriteString(keys)
	return err
}
