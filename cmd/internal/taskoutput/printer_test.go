package taskoutput

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/rpc/api"
)

func TestPrinterCopiesBytesUnchangedToNonTerminal(t *testing.T) {
	var stdout, stderr strings.Builder
	printer := NewPrinter(&stdout, &stderr, Options{})
	require.NoError(t, printer.PrintPage(&api.LogsResponse{Node: "n1", Gap: "it was \x1b[2Jpruned", Output: []*api.Output{
		{Data: []byte("\x00\xff\x1b[2J\r\n")}, {Data: []byte("oops"), Stderr: true}, {Data: []byte("\xe6")},
	}}))
	require.NoError(t, printer.Flush())
	assert.Equal(t, "\x00\xff\x1b[2J\r\n\xe6", stdout.String())
	assert.Equal(t, "bobbin: some output from n1 is missing: it was \\x1b[2Jpruned\noops", stderr.String())
}

// writeToTerminal returns the bytes that a terminal receives when one task writes chunks.
func writeToTerminal(t *testing.T, chunks ...string) string {
	t.Helper()
	var terminal strings.Builder
	stream := newStreamWriter(&terminal, true, Options{})
	for _, chunk := range chunks {
		require.NoError(t, stream.writeChunk(&api.Output{Data: []byte(chunk)}))
	}
	require.NoError(t, stream.flush())
	return terminal.String()
}

func TestTerminalOutputEscapesControlSequencesExceptColors(t *testing.T) {
	for input, expected := range map[string]string{
		"größe\t日本\r\n":                   "größe\t日本\n",
		"\x1b[1;31mred":                   "\x1b[1;31mred",
		"\x1b[38:5:9mred":                 "\x1b[38:5:9mred",
		"\x1b[2J\x1b[H":                   `\x1b[2J\x1b[H`,
		"\x1b]0;title\a":                  `\x1b]0;title\a`,
		"\x1b[>4;2m":                      `\x1b[>4;2m`,
		"\u009b2J \x9b2J":                 "\\u009b2J \uFFFD2J",
		"over\rwritten\b\u202e and \x1b[": `over\rwritten\b\u202e and \x1b[`,
	} {
		for splitIndex := range len(input) {
			actual := writeToTerminal(t, input[:splitIndex], input[splitIndex:])
			assert.Equal(t, expected, strings.ReplaceAll(actual, resetColorSequence, ""), "%q split at byte %d", input, splitIndex)
		}
	}
	assert.Equal(t, "\x1b[31mmatch\x1b[m\n"+resetColorSequence, writeToTerminal(t, "\x1b[31m\x1b[Kmatch\x1b[m\x1b[K\n"))
	assert.Equal(t, "\x1b[8mhidden"+resetColorSequence+"plain", writeToTerminal(t, "\x1b[8mhidden", "plain"))
}
