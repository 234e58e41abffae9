package supervisor

import (
	"bytes"
	"errors"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/bobbin-sched/bobbin/agent/internal/journal"
)

const (
	// An incomplete line is buffered until it ends, exceeds maxPartialLine bytes, or is
	// partialLineTimeout old.
	maxPartialLine     = journal.MaxFrameData / 2
	partialLineTimeout = time.Second
	// maxPipeCapacity is the largest pipe buffer that Linux allows an unprivileged user.
	maxPipeCapacity = 1 << 20
	// After a read of less than smallReadSize, the reader sleeps for coalesceDelay to let the pipe
	// fill. A task that writes line by line would otherwise produce one journal frame per line.
	smallReadSize = 4 << 10
	coalesceDelay = time.Millisecond
	// The delay is skipped for largeReadWindow after a read of largeReadSize or more, because such
	// a task could fill the pipe and block during it.
	largeReadSize   = 32 << 10
	largeReadWindow = time.Second
)

// bufferPool holds read buffers. A reader takes one only during a read, so an idle task holds none.
var bufferPool = sync.Pool{New: func() any { return new([journal.MaxFrameData]byte) }}

// A pipeReader copies a task's stdout or stderr pipe to write, in complete lines where possible.
type pipeReader struct {
	pipe         *os.File
	rawConn      syscall.RawConn
	write        func([]byte)
	isUnbuffered bool   // data is passed on at once, whether or not it ends a line
	partialLine  []byte // a line that has not ended yet
	draining     chan struct{}
	done         chan struct{}
}

// startPipeReader creates a pipe whose content is passed to write, and returns its write end.
func startPipeReader(write func([]byte), isUnbuffered bool) (*os.File, *pipeReader, error) {
	readEnd, writeEnd, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	return writeEnd, startReader(readEnd, write, isUnbuffered), nil
}

// startReader passes the content of pipe, which must be non-blocking, to write, and then closes it.
func startReader(pipe *os.File, write func([]byte), isUnbuffered bool) *pipeReader {
	rawConn, _ := pipe.SyscallConn() // fails only for a nil file
	r := &pipeReader{pipe: pipe, rawConn: rawConn, write: write, isUnbuffered: isUnbuffered, draining: make(chan struct{}), done: make(chan struct{})}
	go r.run()
	return r
}

// drain returns once the data that is in the pipe now has been passed to write. It does not wait
// for EOF, which an escaped process that holds the write end could delay forever.
func (r *pipeReader) drain() {
	close(r.draining)
	_ = r.pipe.SetReadDeadline(time.Now()) // interrupts a blocked read; fails if run has already returned
	<-r.done
}

func (r *pipeReader) run() {
	defer close(r.done)
	defer func() { _ = r.pipe.Close() }()
	defer r.flushPartialLine()

	// Only this goroutine closes the pipe, so calls on it fail only when the read deadline expires.
	var lastLargeRead time.Time
	for !r.isDraining() {
		var n int
		err := r.rawConn.Read(func(fd uintptr) bool {
			var err error
			n, err = r.readOnce(fd)
			return !errors.Is(err, syscall.EAGAIN)
		})
		switch {
		case err != nil:
			_ = r.pipe.SetReadDeadline(time.Time{})
			if !r.isDraining() {
				r.flushPartialLine()
			}
		case n <= 0:
			return
		case r.isUnbuffered:
		case n >= largeReadSize:
			lastLargeRead = time.Now()
		case n < smallReadSize && time.Since(lastLargeRead) > largeReadWindow:
			select {
			case <-time.After(coalesceDelay):
			case <-r.draining:
			}
		}
	}
	_ = r.rawConn.Control(func(fd uintptr) {
		for remaining, n := maxPipeCapacity, 1; remaining > 0 && n > 0; remaining -= n {
			n, _ = r.readOnce(fd)
		}
	})
}

func (r *pipeReader) isDraining() bool {
	select {
	case <-r.draining:
		return true
	default:
		return false
	}
}

// readOnce performs one non-blocking read, and passes the complete lines to write.
func (r *pipeReader) readOnce(fd uintptr) (int, error) {
	buffer := bufferPool.Get().(*[journal.MaxFrameData]byte)
	defer bufferPool.Put(buffer)
	partialSize := len(r.partialLine)
	n, err := syscall.Read(int(fd), buffer[partialSize:])
	if n <= 0 {
		return n, err
	}
	copy(buffer[:], r.partialLine)
	data := buffer[:partialSize+n]
	completeSize := bytes.LastIndexByte(data, '\n') + 1
	if r.isUnbuffered || len(data)-completeSize > maxPartialLine {
		completeSize = len(data)
	}
	if completeSize > 0 {
		r.write(data[:completeSize])
	}
	r.partialLine = append(r.partialLine[:0], data[completeSize:]...)
	if len(r.partialLine) > 0 && (partialSize == 0 || completeSize > 0) { // a new partial line has started
		_ = r.pipe.SetReadDeadline(time.Now().Add(partialLineTimeout))
	}
	return n, nil
}

func (r *pipeReader) flushPartialLine() {
	if len(r.partialLine) > 0 {
		r.write(r.partialLine)
	}
	r.partialLine = nil
}
