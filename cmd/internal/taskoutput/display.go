package taskoutput

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/bobbin-sched/bobbin/client/job"
	"github.com/bobbin-sched/bobbin/cmd/internal/output"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// Without a progress bar, progress is printed as plain lines. The interval between them grows from
// initialProgressInterval to maxProgressInterval.
const (
	initialProgressInterval = 2 * time.Second
	maxProgressInterval     = time.Minute
)

// Display implements job.Display for "bobbin run". It prints the job's messages and progress to
// standard error, between the lines of task output. It is safe for concurrent use.
type Display struct {
	mu        sync.Mutex
	printer   *Printer
	startTime time.Time

	terminal   *os.File // where the progress bar is drawn, or nil to print plain lines
	barVisible bool

	lastProgress     job.Progress // the value in the last plain line
	lastProgressTime time.Time
	progressInterval time.Duration
}

// NewDisplay returns a Display.
func NewDisplay(stdout, stderr io.Writer, options Options) *Display {
	d := &Display{printer: NewPrinter(stdout, stderr, options), startTime: time.Now(), lastProgressTime: time.Now(), progressInterval: initialProgressInterval}
	if output.IsTerminal(stderr) && os.Getenv("TERM") != "dumb" {
		d.terminal, _ = stderr.(*os.File)
	}
	return d
}

// ShowOutput prints a page of task output.
func (d *Display) ShowOutput(page *api.LogsResponse) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.hideBar()
	return d.printer.PrintPage(page)
}

// ShowNote prints a message from the job's master, starting on a new line.
func (d *Display) ShowNote(text string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	fmt.Fprintln(d.startNewLine(), escapeExceptColors(text))
}

// ShowProgress redraws the progress bar. Without a terminal, it prints a line if progress has changed
// and progressInterval has elapsed.
func (d *Display) ShowProgress(progress job.Progress) {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case d.terminal != nil:
		d.drawBar(progress)
	case progress != d.lastProgress && time.Since(d.lastProgressTime) >= d.progressInterval:
		fmt.Fprintf(d.startNewLine(), "%s: %v\n", progress.App, progress)
		d.lastProgress, d.lastProgressTime = progress, time.Now()
		d.progressInterval = min(d.progressInterval*3/2, maxProgressInterval)
	}
}

// Close erases the progress bar and flushes task output. Note may still be called afterwards.
func (d *Display) Close() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.hideBar()
	return d.printer.Flush()
}

// EndLine terminates the last line of standard error, if a task has not. Call it after Close.
func (d *Display) EndLine() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.startNewLine()
}

// startNewLine moves standard error to the start of an empty line, and returns it.
func (d *Display) startNewLine() io.Writer {
	d.hideBar()
	return d.printer.StartNewLine()
}

// drawBar draws the progress bar on the terminal's last line. If a task has left that line
// unterminated, the bar is not drawn until one second after the task's last write.
func (d *Display) drawBar(progress job.Progress) {
	if line := d.printer.stderr.lines.lastLine; line.unterminated && time.Since(line.writeTime) < time.Second {
		return
	}
	const barWidth = 24
	filledWidth := int(int64(progress.DoneCount()) * barWidth / int64(max(progress.Tasks, 1)))
	bar := fmt.Sprintf("[%-*s] %v, %v", barWidth, strings.Repeat("=", filledWidth), progress, time.Since(d.startTime).Truncate(time.Second))
	terminalWidth, _, _ := term.GetSize(int(d.terminal.Fd()))
	d.barVisible = false // stops startNewLine from erasing the old bar, which would flicker
	// The bar is truncated because a wrapped line could not be erased. The cursor is left at its
	// start, so that any other output to the terminal overwrites it.
	fmt.Fprintf(d.startNewLine(), "%.*s\x1b[K\r", cmp.Or(terminalWidth, 80)-1, bar)
	d.barVisible = true
}

func (d *Display) hideBar() {
	if d.barVisible {
		fmt.Fprint(d.terminal, "\r\x1b[K")
		d.barVisible = false
	}
}
