package supervisor

import (
	"io"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/rpc/api"
)

func TestResentInputIsWrittenOnce(t *testing.T) {
	readEnd, writeEnd, err := os.Pipe()
	require.NoError(t, err)
	defer func() { _ = readEnd.Close() }()
	var i interaction
	assert.False(t, i.handleRequest(&api.WriteInputRequest{Data: []byte("early")}).Delivered)
	i.open(writeEnd, nil)
	for _, write := range []struct {
		offset         uint64
		data           string
		eof            bool
		expectedOffset uint64
		expectedClosed bool
	}{
		{0, "abc", false, 3, false},
		{0, "abc", false, 3, false},
		{1, "bcde", false, 5, false},
		{0, "ab", true, 5, false},
		{9, "gap", true, 5, false},
		{5, "f", true, 6, true},
		{5, "f", true, 6, true},
	} {
		response := i.handleRequest(&api.WriteInputRequest{Offset: write.offset, Data: []byte(write.data), Eof: write.eof})
		assert.Equal(t, write.expectedOffset, response.Offset, write)
		assert.Equal(t, write.expectedClosed, response.Closed, write)
	}
	received, err := io.ReadAll(readEnd)
	require.NoError(t, err)
	assert.Equal(t, "abcdef", string(received))
}
