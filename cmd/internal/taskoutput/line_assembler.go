package taskoutput

import (
	"bytes"
	"cmp"
	"maps"
	"slices"

	"github.com/bobbin-sched/bobbin/rpc/api"
)

const (
	// maxBufferedBytes bounds the incomplete lines that a lineAssembler holds, over all tasks.
	maxBufferedBytes = 16 << 20
	// partialLineOverhead is the approximate size of a partialLine without its data.
	partialLineOverhead = 256
)

// A lineAssembler holds back each task's incomplete line until it ends, so that the output of other
// tasks does not split it. Two kinds of line are passed on in parts: one that is redrawn with carriage
// returns, such as a progress bar, and one that exceeds maxBufferedBytes.
type lineAssembler struct {
	write        func(*api.Output) error
	partialLines map[outputSource]*partialLine
	size         int
	lineCount    uint64 // the number of partialLines ever created
}

// A partialLine is the part of an incomplete line that has not been written.
type partialLine struct {
	chunk      *api.Output // has the time of the line's start
	number     uint64
	isStreamed bool // its start has been written, so holding the rest would gain nothing
}

func newLineAssembler(write func(*api.Output) error) *lineAssembler {
	return &lineAssembler{write: write, partialLines: map[outputSource]*partialLine{}}
}

func (a *lineAssembler) addChunk(chunk *api.Output) error {
	source, completeSize := getSource(chunk), bytes.LastIndexByte(chunk.Data, '\n')+1
	if completeSize > 0 || chunk.End {
		if err := cmp.Or(a.removeLine(source), a.write(withData(chunk, chunk.Data[:completeSize]))); err != nil {
			return err
		}
	}
	rest := chunk.Data[completeSize:]
	if len(rest) == 0 {
		return nil
	}
	line := a.partialLines[source]
	if line == nil {
		a.lineCount++
		line = &partialLine{chunk: withData(chunk, nil), number: a.lineCount}
		a.partialLines[source], a.size = line, a.size+partialLineOverhead
	}
	if line.isStreamed {
		return a.write(withData(chunk, rest))
	}
	searchStart := max(0, len(line.chunk.Data)-1)
	line.chunk.Data, a.size = append(line.chunk.Data, rest...), a.size+len(rest)
	// A final carriage return may be the first half of CRLF.
	if data := line.chunk.Data; bytes.IndexByte(data[searchStart:len(data)-1], '\r') >= 0 {
		return a.streamLine(line)
	}
	if a.size > maxBufferedBytes {
		return a.shrink()
	}
	return nil
}

// streamLine writes what line holds, and makes its later parts bypass the buffer.
func (a *lineAssembler) streamLine(line *partialLine) error {
	if line.isStreamed {
		return nil
	}
	chunk := line.chunk
	line.chunk, line.isStreamed, a.size = withData(chunk, nil), true, a.size-len(chunk.Data)
	return a.write(chunk)
}

// removeLine writes the incomplete line of source, if it has one, and forgets it.
func (a *lineAssembler) removeLine(source outputSource) error {
	line := a.partialLines[source]
	if line == nil {
		return nil
	}
	delete(a.partialLines, source)
	a.size -= partialLineOverhead
	return a.streamLine(line)
}

// shrink writes the longest lines until half of maxBufferedBytes is free.
func (a *lineAssembler) shrink() error {
	for _, line := range a.sortLines(func(x, y *partialLine) int { return len(y.chunk.Data) - len(x.chunk.Data) }) {
		var err error
		switch {
		case a.size <= maxBufferedBytes/2:
			return nil
		case len(line.chunk.Data) > partialLineOverhead:
			err = a.streamLine(line)
		default:
			err = a.removeLine(getSource(line.chunk))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// flush writes every incomplete line, oldest first.
func (a *lineAssembler) flush() error {
	for _, line := range a.sortLines(func(x, y *partialLine) int { return cmp.Compare(x.number, y.number) }) {
		if err := a.removeLine(getSource(line.chunk)); err != nil {
			return err
		}
	}
	return nil
}

func (a *lineAssembler) sortLines(compare func(x, y *partialLine) int) []*partialLine {
	return slices.SortedFunc(maps.Values(a.partialLines), compare)
}

// withData returns a chunk that differs from chunk only in its data.
func withData(chunk *api.Output, data []byte) *api.Output {
	return &api.Output{
		Container: chunk.Container, Task: chunk.Task, Stderr: chunk.Stderr, Data: data,
		End: chunk.End, UnixMs: chunk.UnixMs, IsTimeApproximate: chunk.IsTimeApproximate,
	}
}
