package runcmd

import (
	"context"
	"io"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"golang.org/x/term"

	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// A localTerminal controls the mode of standard input. It does nothing if that is not a terminal.
type localTerminal struct {
	mu            sync.Mutex
	originalState *term.State // nil unless the terminal is in raw mode
	isModeFinal   bool        // enterRawMode has been called, or may no longer be
}

// enterRawMode has an effect only once, and none after restoreMode.
func (t *localTerminal) enterRawMode() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.isModeFinal {
		t.isModeFinal = true
		t.originalState, _ = term.MakeRaw(syscall.Stdin) // fails if it is not a terminal
	}
}

func (t *localTerminal) restoreMode() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.originalState != nil {
		_ = term.Restore(syscall.Stdin, t.originalState) // fails if the terminal has hung up
	}
	t.originalState, t.isModeFinal = nil, true
}

// getWindowSize returns the size of the first standard stream that has one, or else 24 by 80.
func getWindowSize() *spec.WindowSize {
	for _, fd := range []int{syscall.Stdin, syscall.Stdout, syscall.Stderr} {
		if columns, rows, err := term.GetSize(fd); err == nil && columns > 0 && rows > 0 {
			return &spec.WindowSize{Rows: uint32(rows), Columns: uint32(columns)}
		}
	}
	return &spec.WindowSize{Rows: 24, Columns: 80}
}

// watchWindowSize delivers the window's size, and then each new size, until ctx ends.
func watchWindowSize(ctx context.Context) <-chan *spec.WindowSize {
	resized, sizes := make(chan os.Signal, 1), make(chan *spec.WindowSize)
	signal.Notify(resized, syscall.SIGWINCH)
	go func() {
		defer signal.Stop(resized)
		for ready := sizes; ; {
			select {
			case ready <- getWindowSize():
				ready = nil // disables this case
			case <-resized:
				ready = sizes
			case <-ctx.Done():
				return
			}
		}
	}()
	return sizes
}

// An escapeReader calls onEscape when "~." is typed at the start of a line, as in ssh. In raw mode that
// is the only way to leave a task whose node does not respond. Every key is passed on without delay.
type escapeReader struct {
	reader   io.Reader
	onEscape func()
	lastKeys [2]byte // zeros count as the start of a line
}

func (r *escapeReader) Read(buffer []byte) (int, error) {
	n, err := r.reader.Read(buffer)
	for _, key := range buffer[:n] {
		if isLineStart := r.lastKeys[0] == '\r' || r.lastKeys[0] == 0; isLineStart && r.lastKeys[1] == '~' && key == '.' {
			r.onEscape()
		}
		r.lastKeys = [2]byte{r.lastKeys[1], key}
	}
	return n, err
}
