package supervisor

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPipeReaderLosesNoDataWrittenDuringCoalesceDelay(t *testing.T) {
	var expected, actual bytes.Buffer
	writeEnd, reader, err := startPipeReader(func(data []byte) { actual.Write(data) }, false)
	require.NoError(t, err)
	defer func() { _ = writeEnd.Close() }() // stays open during drain, as if an escaped process held it
	for i := range 2000 {
		line := fmt.Sprintln("line", i)
		expected.WriteString(line)
		_, err := writeEnd.WriteString(line)
		require.NoError(t, err)
	}
	reader.drain()
	assert.Equal(t, expected.String(), actual.String())
}
