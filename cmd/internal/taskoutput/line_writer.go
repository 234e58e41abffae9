package taskoutput

import (
	"bufio"
	"bytes"
	"time"

	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// An outputSource identifies the standard output or standard error of one task attempt.
type outputSource struct {
	containerID uint64
	taskName    string
	isStderr    bool
}

func getSource(chunk *api.Output) outputSource {
	return outputSource{chunk.Container, chunk.Task, chunk.Stderr}
}

// A lineState describes the last line of task output in a file or terminal. Two lineWriters share
// one if they write to the same destination.
type lineState struct {
	unterminated bool // no newline has been written yet
	source       outputSource
	hasEnded     bool // source has ended, so equal values belong to a later attempt in its container
	writeTime    time.Time
}

// A lineWriter writes task output to buffer, and terminates the last line before another source can
// continue it.
type lineWriter struct {
	buffer   *bufio.Writer
	lastLine *lineState
	options  Options
	// concatenates makes all tasks one source, so that no byte is added. The master remains another.
	concatenates bool
}

// writeData writes data, which is that of chunk or its sanitized form.
func (w *lineWriter) writeData(chunk *api.Output, data []byte) error {
	source, last := getSource(chunk), w.lastLine
	if w.concatenates && chunk.Task != spec.MasterKey {
		source = outputSource{}
	} else if chunk.End && source == last.source {
		last.hasEnded = true
	}
	prefix := w.options.formatPrefix(chunk)
	for len(data) > 0 {
		part := data
		if end := bytes.IndexByte(data, '\n'); prefix != "" && end >= 0 {
			part = data[:end+1]
		}
		data = data[len(part):]
		// A color reset has zero width, so by itself it does not start a line.
		if text := bytes.TrimSuffix(part, []byte(resetColorSequence)); len(text) > 0 {
			if last.source != source || last.hasEnded {
				w.terminateLine()
			}
			if !last.unterminated {
				_, _ = w.buffer.WriteString(prefix) // the Write below returns any error
			}
			last.unterminated, last.source, last.hasEnded = text[len(text)-1] != '\n', source, false
		}
		if _, err := w.buffer.Write(part); err != nil {
			return err
		}
	}
	last.writeTime = time.Now()
	return nil
}

// terminateLine ends the last line if it is incomplete. The buffer's next Flush returns any error.
func (w *lineWriter) terminateLine() {
	if w.lastLine.unterminated {
		_ = w.buffer.WriteByte('\n')
		w.lastLine.unterminated = false
	}
}
