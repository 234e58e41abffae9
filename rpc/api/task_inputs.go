package api

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"sort"
	"strings"

	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// inputChunkBytes is the amount of text after which a chunk ends. It is far above gzip's window, so
// chunks barely affect the compression ratio.
const inputChunkBytes = 1 << 20

// CompressInputs returns the Inputs and InputChunks of a spec.TaskArray. No input may contain a
// newline, or exceed spec.MaxTaskBytes. As a whole, the result is a gzip file of the lines.
func CompressInputs(inputs []string) (compressed []byte, chunks []*spec.InputChunk) {
	var buffer bytes.Buffer
	var text []byte
	writer, firstIndex := gzip.NewWriter(nil), 0
	for index, input := range inputs {
		isLast := index == len(inputs)-1
		if text = append(text, input...); !isLast {
			text = append(text, '\n')
		}
		if isLast || len(text) >= inputChunkBytes {
			chunks = append(chunks, &spec.InputChunk{FirstIndex: uint32(firstIndex), Offset: uint32(buffer.Len())})
			writer.Reset(&buffer)
			// Writes to a bytes.Buffer cannot fail.
			_, _ = writer.Write(text)
			_ = writer.Close()
			text, firstIndex = text[:0], index+1
		}
	}
	return buffer.Bytes(), chunks
}

// An InputReader looks up the inputs of a valid spec.TaskArray, and holds one chunk of them at a time.
// It is efficient if the indexes ascend.
type InputReader struct {
	Array *spec.TaskArray
	// LoadedChunkCount is the number of chunks that have been decompressed.
	LoadedChunkCount int

	remaining string // the current chunk's text, from the line of index
	index     uint32
	chunkEnd  uint32 // the first index of the next chunk
}

// ReadInput returns the input of the task at index, or "" if it has none.
func (r *InputReader) ReadInput(index uint32) (string, error) {
	if len(r.Array.InputChunks) == 0 {
		return "", nil
	}
	if index < r.index || index >= r.chunkEnd {
		if err := r.loadChunk(index); err != nil {
			return "", fmt.Errorf("cannot decompress the input of task %d: %w", index, err)
		}
	}
	for ; r.index < index && r.remaining != ""; r.index++ {
		_, r.remaining, _ = strings.Cut(r.remaining, "\n")
	}
	input, _, _ := strings.Cut(r.remaining, "\n")
	return strings.Clone(input), nil // so that it does not keep the chunk in memory
}

func (r *InputReader) loadChunk(index uint32) error {
	r.LoadedChunkCount++
	chunks := r.Array.InputChunks
	next := sort.Search(len(chunks), func(i int) bool { return chunks[i].FirstIndex > index })
	member, err := gzip.NewReader(bytes.NewReader(r.Array.Inputs[chunks[next-1].Offset:]))
	if err != nil {
		return err
	}
	member.Multistream(false)
	var text strings.Builder
	if size, err := io.Copy(&text, io.LimitReader(member, spec.MaxInputChunkBytes+1)); err != nil {
		return err
	} else if size > spec.MaxInputChunkBytes {
		return fmt.Errorf("its chunk exceeds the limit of %d MiB", spec.MaxInputChunkBytes>>20)
	}
	r.remaining, r.index, r.chunkEnd = text.String(), chunks[next-1].FirstIndex, spec.MaxArrayTasks
	if next < len(chunks) {
		r.chunkEnd = chunks[next].FirstIndex
	}
	return nil
}
