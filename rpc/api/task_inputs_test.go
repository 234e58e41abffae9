package api

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm/spec"
)

func TestCompressedInputsAreOneFileAndAllowRandomAccess(t *testing.T) {
	inputs := make([]string, 300)
	for i := range inputs {
		inputs[i] = fmt.Sprintf("%010000d", i)
	}
	inputs[7], inputs[299] = "", ""
	array := &spec.TaskArray{IndexBounds: []uint32{0, 299}}
	array.Inputs, array.InputChunks = CompressInputs(inputs)
	require.NoError(t, array.CheckFor(nil))
	require.Len(t, array.InputChunks, 3)

	// This is how the master of a detached job reads them, in every release.
	file, err := gzip.NewReader(bytes.NewReader(array.Inputs))
	require.NoError(t, err)
	text, err := io.ReadAll(file)
	require.NoError(t, err)
	require.Equal(t, inputs, strings.Split(string(text), "\n"))

	reader, boundary := InputReader{Array: array}, array.InputChunks[1].FirstIndex
	for _, index := range []uint32{0, 7, 8, boundary - 1, boundary, 299, 298, 3} {
		input, err := reader.ReadInput(index)
		require.NoError(t, err)
		require.Equal(t, inputs[index], input, index)
	}
}

func TestInputReaderRejectsOversizedChunk(t *testing.T) {
	array := &spec.TaskArray{}
	array.Inputs, array.InputChunks = CompressInputs([]string{strings.Repeat("x", spec.MaxInputChunkBytes+1)})
	_, err := (&InputReader{Array: array}).ReadInput(0)
	require.ErrorContains(t, err, "exceeds the limit of 2 MiB")
}
