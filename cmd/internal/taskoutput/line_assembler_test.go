package taskoutput

import (
	"bytes"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/rpc/api"
)

// newPage returns a page with one chunk of the task in container. Empty text marks its end.
func newPage(container uint64, text string) *api.LogsResponse {
	return &api.LogsResponse{Output: []*api.Output{{Container: container, Task: strconv.FormatUint(container, 10), Data: []byte(text), End: text == ""}}}
}

func TestPrinterHoldsOnlyLinesThatOthersCouldSplit(t *testing.T) {
	for name, test := range map[string]struct {
		options  Options
		pages    []*api.LogsResponse
		expected string // before Flush
	}{
		"pause":            {Options{}, []*api.LogsResponse{newPage(0, "0,"), newPage(1, "1,"), newPage(1, "ok\n"), newPage(0, "ok\nheld")}, "1,ok\n0,ok\n"},
		"no final newline": {Options{}, []*api.LogsResponse{newPage(0, "a"), newPage(1, "b"), newPage(0, ""), newPage(1, "")}, "a\nb"},
		"retry with reuse": {Options{}, []*api.LogsResponse{newPage(0, "first"), newPage(0, ""), newPage(0, "second\n")}, "first\nsecond\n"},
		"progress bar":     {Options{}, []*api.LogsResponse{newPage(0, "\r1%"), newPage(0, "\r2%"), newPage(1, "x\n"), newPage(0, "\r3%")}, "\r1%\r2%\nx\n\r3%"},
		"split CRLF":       {Options{}, []*api.LogsResponse{newPage(0, "a\r"), newPage(1, "b\n"), newPage(0, "\n")}, "b\na\r\n"},
		"sequential":       {Options{Sequential: true}, []*api.LogsResponse{newPage(0, "a"), newPage(0, ""), newPage(1, "b")}, "ab"},
	} {
		var stdout, stderr strings.Builder
		printer := NewPrinter(&stdout, &stderr, test.options)
		for _, page := range test.pages {
			require.NoError(t, printer.PrintPage(page))
		}
		assert.Equal(t, test.expected, stdout.String(), name)
	}
}

func TestPrinterNeverMixesTasksAndLosesNothing(t *testing.T) {
	for seed := range uint64(50) {
		random := rand.New(rand.NewPCG(seed, 0))
		var merged bytes.Buffer
		printer, written := NewPrinter(&merged, &merged, Options{}), ""
		for range 100 {
			task := random.Uint64N(3)
			text := strings.ReplaceAll([]string{"x", "x\n", "x\nx", "\rx", "x\r", ""}[random.IntN(6)], "x", strconv.FormatUint(task, 10))
			page := newPage(task, text)
			page.Output[0].Stderr = random.IntN(2) == 0
			require.NoError(t, printer.PrintPage(page))
			written += text
		}
		require.NoError(t, printer.Flush())
		for line := range strings.Lines(merged.String()) {
			require.Regexp(t, `^([0\r]*|[1\r]*|[2\r]*)\n?$`, line, "seed %d", seed)
		}
		for _, character := range []string{"0", "1", "2", "\r"} {
			require.Equal(t, strings.Count(written, character), strings.Count(merged.String(), character), "seed %d", seed)
		}
	}
}

func TestLineAssemblerBoundsItsMemory(t *testing.T) {
	for taskCount, text := range map[uint64]string{2: strings.Repeat("x", 128<<10), 100_000: "x"} {
		var outputSize, inputSize int
		assembler := newLineAssembler(func(chunk *api.Output) error { outputSize += len(chunk.Data); return nil })
		for i := range max(taskCount, 200) {
			require.NoError(t, assembler.addChunk(newPage(i%taskCount, text).Output[0]))
			inputSize += len(text)
			if inputSize-outputSize+len(assembler.partialLines)*partialLineOverhead > maxBufferedBytes {
				t.Fatalf("%d bytes are held in %d lines", inputSize-outputSize, len(assembler.partialLines))
			}
		}
		require.NoError(t, assembler.flush())
		assert.Equal(t, inputSize, outputSize)
		assert.Zero(t, assembler.size)
	}
}

func TestTailMergesNodesByTimeOfLineEnd(t *testing.T) {
	tail := NewTail(3)
	add := func(node string, container uint64, unixMs int64, text string) {
		page := newPage(container, text)
		page.Node, page.Output[0].UnixMs = node, unixMs
		tail.AddPage(page)
	}
	add("n1", 1, 1000, "old\nstart ")
	add("n1", 2, 2000, strings.Repeat("old\n", 20))
	add("n1", 1, 5000, "end\n")
	add("n2", 3, 3000, "old\nnew\n")
	add("n2", 3, 6000, "open")

	var stdout strings.Builder
	printer := NewPrinter(&stdout, &stdout, Options{PrefixTime: true})
	for _, page := range tail.Finish() {
		require.NoError(t, printer.PrintPage(page))
	}
	require.NoError(t, printer.Flush())
	assert.Equal(t, "1970-01-01T00:00:03.000Z new\n1970-01-01T00:00:01.000Z start end\n1970-01-01T00:00:06.000Z open", stdout.String())
}

func TestJSONPrinterKeepsCharactersWhole(t *testing.T) {
	var stdout strings.Builder
	printer := NewJSONPrinter(&stdout, &stdout, false)
	for _, text := range []string{"a\xe6", "\x97\xa5", ""} {
		require.NoError(t, printer.PrintPage(newPage(1, text)))
	}
	const prefix = `{"node":"","container":1,"task":"1","stream":"stdout","text":`
	assert.Equal(t, []string{prefix + `"a"}`, prefix + `"日"}`, ""}, strings.Split(stdout.String(), "\n"))
}
