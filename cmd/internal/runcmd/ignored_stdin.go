package runcmd

import (
	"io"
	"io/fs"
	"os"
	"runtime"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/bobbin-sched/bobbin/cmd/internal/output"
)

// warnIfStdinIsIgnored prints a notice if standard input has data that no task will get. It never
// reads or waits for that data, which may belong to an enclosing `while read` loop. If a pipe has none
// yet, the returned function checks again.
func (f *runFlags) warnIfStdinIsIgnored(cmd *cobra.Command) (checkAgain func()) {
	isDone := f.interactive || f.tty || f.inputsPath == "-" || isStdin(f.inputsPath)
	check := func() {
		if !isDone && hasUnreadData(os.Stdin) {
			isDone = true
			output.PrintNoticef(cmd, "standard input is not passed to tasks; use --interactive to pass it to one task, `--each -` to run a task for each line, or </dev/null to hide this notice")
		}
	}
	check()
	return check
}

// isStdin reports whether path, such as /dev/stdin, names the file that is standard input.
func isStdin(path string) bool {
	info, err := os.Stat(path)
	stdinInfo, stdinErr := os.Stdin.Stat()
	return err == nil && stdinErr == nil && os.SameFile(info, stdinInfo)
}

// hasUnreadData reports whether file is a pipe or socket with data, or a regular file that is not
// empty and that nothing has started to read.
func hasUnreadData(file *os.File) (hasData bool) {
	info, err := file.Stat()
	if err != nil {
		return false
	}
	rawConn, _ := file.SyscallConn() // fails only for a nil file
	_ = rawConn.Control(func(fd uintptr) {
		switch mode := info.Mode().Type(); {
		case mode.IsRegular():
			offset, err := unix.Seek(int(fd), 0, io.SeekCurrent)
			hasData = err == nil && offset == 0 && info.Size() > 0
		case mode == fs.ModeSocket:
			n, _, _ := unix.Recvfrom(int(fd), make([]byte, 1), unix.MSG_PEEK|unix.MSG_DONTWAIT)
			hasData = n > 0
		case mode == fs.ModeNamedPipe && runtime.GOOS == "linux":
			request := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
			_, _ = unix.Poll(request, 0) // a failure leaves Revents 0
			hasData = request[0].Revents&unix.POLLIN != 0
		case mode == fs.ModeNamedPipe: // macOS sets POLLIN at EOF too, but reports a pipe's content as its size
			hasData = info.Size() > 0
		}
	})
	return hasData
}
