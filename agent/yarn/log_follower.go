package yarn

import (
	"bytes"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

const (
	logPollInterval = 200 * time.Millisecond
	// maxLineBytes is the longest partial line that is held back until its newline is written.
	maxLineBytes = 64 << 10
)

// followLogs copies data appended to the files in dir to stdout and stderr until it receives from
// exited, and returns the received error.
//
// YARN programs write their logs to files, but Bobbin records a task's standard output and error.
// Symlinking the files to the task's pipes would work only for file names that are known in
// advance, and only for the account that created the pipes.
func followLogs(dir string, stdout, stderr io.Writer, exited <-chan error) error {
	f := logFollower{dir: dir, stdout: stdout, stderr: stderr, offsets: map[uint64]int64{}, buffer: make([]byte, maxLineBytes)}
	for ticks := time.Tick(logPollInterval); ; {
		select {
		case <-ticks:
			f.copyAllFiles(false)
		case err := <-exited:
			f.copyAllFiles(true)
			return err
		}
	}
}

type logFollower struct {
	dir            string
	stdout, stderr io.Writer
	offsets        map[uint64]int64 // bytes copied, keyed by inode so that a rotated log is not copied again
	buffer         []byte
}

// copyAllFiles copies the new data of every regular file under f.dir. It skips unreadable files,
// because a log error must not fail the container. If isFinal is true, it also copies partial
// lines.
func (f *logFollower) copyAllFiles(isFinal bool) {
	offsets := map[uint64]int64{}
	_ = filepath.WalkDir(f.dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			f.copyFile(path, isFinal, offsets)
		}
		return nil
	})
	f.offsets = offsets
}

// copyFile copies the new data of the file at path, and records its new offset in offsets.
func (f *logFollower) copyFile(path string, isFinal bool, offsets map[uint64]int64) {
	file, err := os.Open(path)
	if err != nil {
		return
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return
	}
	inode, w := info.Sys().(*syscall.Stat_t).Ino, f.stderr
	if strings.HasSuffix(path, "stdout") || strings.HasSuffix(path, ".out") {
		w = f.stdout
	}
	offset := f.offsets[inode]
	if offset > info.Size() {
		offset = 0 // the file was truncated
	}
	for offset < info.Size() {
		n, _ := file.ReadAt(f.buffer, offset)
		// Copy only complete lines, so that output from different files does not mix within a line.
		if end := bytes.LastIndexByte(f.buffer[:n], '\n') + 1; !isFinal && (end > 0 || n < len(f.buffer)) {
			n = end
		}
		if _, err := w.Write(f.buffer[:n]); err != nil || n == 0 {
			break
		}
		offset += int64(n)
	}
	offsets[inode] = offset
}
