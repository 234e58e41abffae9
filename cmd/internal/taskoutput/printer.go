// Package taskoutput prints the standard output and standard error of tasks: Printer and
// JSONPrinter for "bobbin app logs", and Display, which adds progress, for "bobbin run".
//
// A line never holds the text of two tasks. Apart from the newlines that this takes, output to a pipe
// or file is copied byte for byte. On a terminal, colors are preserved and every other control
// sequence is escaped.
package taskoutput

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/bobbin-sched/bobbin/cmd/internal/output"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// bufferSize matches the capacity of a pipe.
const bufferSize = 64 << 10

// Options configures a Printer or Display.
type Options struct {
	// Sequential means that the tasks run one at a time. Their output is then concatenated as it
	// arrives, unless it goes to a terminal or has a prefix.
	Sequential bool
	// PrefixTask and PrefixTime start each line with its task's name, and with its timestamp.
	PrefixTask, PrefixTime bool
}

func (o Options) formatPrefix(chunk *api.Output) (prefix string) {
	if o.PrefixTime {
		if chunk.IsTimeApproximate {
			prefix = "~"
		}
		prefix += cmp.Or(formatTime(chunk), "-") + " "
	}
	if o.PrefixTask {
		prefix += "[" + chunk.Task + "] "
	}
	return prefix
}

// formatTime returns the time of chunk in a fixed-width form of RFC 3339, or "" if it has none.
func formatTime(chunk *api.Output) string {
	if chunk.UnixMs == 0 {
		return ""
	}
	return time.UnixMilli(chunk.UnixMs).UTC().Format("2006-01-02T15:04:05.000Z")
}

// A Printer copies task output to standard output and standard error.
type Printer struct{ stdout, stderr *streamWriter }

// NewPrinter returns a Printer. Call Flush after the last page.
func NewPrinter(stdout, stderr io.Writer, options Options) *Printer {
	p := &Printer{newStreamWriter(stdout, output.IsTerminal(stdout), options), newStreamWriter(stderr, output.IsTerminal(stderr), options)}
	if isSameFile(stdout, stderr) || p.stdout.isTerminal && p.stderr.isTerminal {
		p.stdout.lines.lastLine = p.stderr.lines.lastLine
	}
	return p
}

// isSameFile reports whether a and b write to one destination, as they do after 2>&1.
func isSameFile(a, b io.Writer) bool {
	fileA, _ := a.(*os.File)
	fileB, _ := b.(*os.File)
	infoA, errA := fileA.Stat()
	infoB, errB := fileB.Stat()
	return a == b || errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// PrintPage prints the output in page, after a warning on standard error if some is missing.
// Consecutive chunks of the same stream share one write system call.
func (p *Printer) PrintPage(page *api.LogsResponse) error {
	if page.Gap != "" {
		warnIfOutputMissing(p.StartNewLine(), page)
	}
	for i, chunk := range page.Output {
		stream := p.stdout
		if chunk.Stderr {
			stream = p.stderr
		}
		err := stream.addChunk(chunk)
		if err == nil && (i+1 == len(page.Output) || page.Output[i+1].Stderr != chunk.Stderr) {
			err = stream.lines.buffer.Flush()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// StartNewLine moves standard error to the start of a line, and returns it for a message.
func (p *Printer) StartNewLine() io.Writer {
	p.stderr.lines.terminateLine()
	_ = p.stderr.lines.buffer.Flush() // the next write of task output returns the error too
	return p.stderr.file
}

// Flush prints any incomplete lines, characters and escape sequences that are still buffered.
func (p *Printer) Flush() error { return cmp.Or(p.stdout.flush(), p.stderr.flush()) }

func warnIfOutputMissing(w io.Writer, page *api.LogsResponse) {
	if page.Gap != "" {
		fmt.Fprintln(w, output.EscapeControl(fmt.Sprintf("bobbin: some output from %s is missing: %s", page.Node, page.Gap)))
	}
}

// A streamWriter writes chunks of task output to one stream, sanitized if that is a terminal.
type streamWriter struct {
	file       io.Writer
	isTerminal bool
	assembler  *lineAssembler // nil if incomplete lines are written at once
	lines      lineWriter
	// incompleteSuffixes maps a container ID to the end of its last chunk, if that stopped inside a
	// UTF-8 character, color sequence or CRLF. It is prepended to the container's next chunk.
	incompleteSuffixes map[uint64]*api.Output
}

func newStreamWriter(file io.Writer, isTerminal bool, options Options) *streamWriter {
	s := &streamWriter{file: file, isTerminal: isTerminal, incompleteSuffixes: map[uint64]*api.Output{}}
	s.lines = lineWriter{
		buffer: bufio.NewWriterSize(file, bufferSize), lastLine: &lineState{}, options: options,
		concatenates: options == Options{Sequential: true} && !isTerminal,
	}
	// A person should see a prompt at once, whereas a program needs whole lines.
	if !options.Sequential && !isTerminal {
		s.assembler = newLineAssembler(s.writeChunk)
	}
	return s
}

func (s *streamWriter) addChunk(chunk *api.Output) error {
	if s.assembler != nil {
		return s.assembler.addChunk(chunk)
	}
	return s.writeChunk(chunk)
}

func (s *streamWriter) writeChunk(chunk *api.Output) error {
	if !s.isTerminal {
		return s.lines.writeData(chunk, chunk.Data)
	}
	if chunk.End {
		return cmp.Or(s.flushSuffix(chunk.Container), s.lines.writeData(chunk, nil))
	}
	text, suffix := cutIncompleteSuffix(string(s.incompleteSuffixes[chunk.Container].GetData()) + string(chunk.Data))
	delete(s.incompleteSuffixes, chunk.Container)
	if suffix != "" {
		s.incompleteSuffixes[chunk.Container] = withData(chunk, []byte(suffix))
	}
	return s.lines.writeData(chunk, []byte(escapeExceptColors(text)))
}

func (s *streamWriter) flushSuffix(containerID uint64) error {
	suffix := s.incompleteSuffixes[containerID]
	if suffix == nil {
		return nil
	}
	delete(s.incompleteSuffixes, containerID)
	return s.lines.writeData(suffix, []byte(output.EscapeControl(string(suffix.Data))))
}

// flush ignores the errors of its writes, because the buffer's Flush returns the first.
func (s *streamWriter) flush() error {
	if s.assembler != nil {
		_ = s.assembler.flush()
	}
	for _, containerID := range slices.Sorted(maps.Keys(s.incompleteSuffixes)) {
		_ = s.flushSuffix(containerID)
	}
	return s.lines.buffer.Flush()
}
