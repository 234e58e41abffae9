package taskoutput

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/client/job"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

var interleavedPage = &api.LogsResponse{Output: []*api.Output{
	{Container: 1, Task: "0", Data: []byte("one\ntw")},
	{Container: 1, Task: "0", Data: []byte("o")},
	{Container: 2, Task: "1", Data: []byte("\x1b[2J\xff\r\n")},
	{Container: 2, Task: "1", Data: []byte("oops"), Stderr: true},
}}

func TestDisplayCopiesOutputAndStartsNotesOnNewLine(t *testing.T) {
	var stdout, stderr bytes.Buffer
	display := NewDisplay(&stdout, &stderr, Options{Sequential: true})
	require.NoError(t, display.ShowOutput(interleavedPage))
	display.ShowNote("a note\x1b[2J")
	assert.Equal(t, "one\ntwo\x1b[2J\xff\r\n", stdout.String())
	assert.Equal(t, "oops\na note\\x1b[2J\n", stderr.String())
}

func TestDisplayPrefixesEachLineOnce(t *testing.T) {
	var stdout, stderr bytes.Buffer
	display := NewDisplay(&stdout, &stderr, Options{PrefixTask: true})
	require.NoError(t, display.ShowOutput(interleavedPage))
	require.NoError(t, display.Close())
	assert.Equal(t, "[0] one\n[1] \x1b[2J\xff\r\n[0] two", stdout.String())
	assert.Equal(t, "[1] oops", stderr.String())
}

func TestDisplayPrintsPlainProgressOnlyWhenItChanges(t *testing.T) {
	var stderr bytes.Buffer
	display := NewDisplay(&stderr, &stderr, Options{})
	display.progressInterval = 0
	for _, succeeded := range []int{1, 1, 2} {
		display.ShowProgress(job.Progress{App: "app-1", Tasks: 9, Succeeded: succeeded, Failed: 1, Waiting: 3})
	}
	assert.Equal(t, "app-1: 2/9 done, 1 failed, 4 running, 3 waiting\napp-1: 3/9 done, 1 failed, 3 running, 3 waiting\n", stderr.String())
}

func TestDisplayDrawsBarOfEmptyJob(t *testing.T) {
	var stderr bytes.Buffer
	NewDisplay(&stderr, &stderr, Options{}).drawBar(job.Progress{App: "app-1"})
	assert.Contains(t, stderr.String(), "0/0 done")
}
