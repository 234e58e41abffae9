package swf

import (
	"bytes"
	"compress/gzip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

const sampleLog = `; MaxNodes: 4 (3 1)
; MaxProcs: 32
; Note: a comment; with 2 numbers: 3

  7  10 3 20.5 5 6.25 7 8 90 10 1 12 13 14 15 16 -1 -1
`

func compress(t *testing.T, text string) string {
	t.Helper()
	var buffer bytes.Buffer
	writer := gzip.NewWriter(&buffer)
	_, err := writer.Write([]byte(text))
	require.NoError(t, err)
	require.NoError(t, writer.Close())
	return buffer.String()
}

func TestParseAcceptsEquivalentForms(t *testing.T) {
	expected := &Log{Name: "a.swf", MaxNodes: 4, MaxProcs: 32, Jobs: []Job{{
		Line: 5, Number: 7, SubmitTimeMs: 10_000, RuntimeMs: 20_500, AllocatedProcessors: 5, UsedMemoryBytes: 7 << 10,
		RequestedProcessors: 8, RequestedTimeMs: 90_000, RequestedMemoryBytes: 10 << 10, Status: 1, User: 12, Group: 13, Queue: 15, Partition: 16,
	}}}
	utf16Log, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sampleLog)
	require.NoError(t, err)
	for name, text := range map[string]string{
		"plain":            sampleLog,
		"gzip":             compress(t, sampleLog),
		"CRLF":             strings.ReplaceAll(sampleLog, "\n", "\r\n"),
		"CR":               strings.ReplaceAll(sampleLog, "\n", "\r"),
		"byte-order mark":  "\ufeff" + sampleLog,
		"UTF-16":           utf16Log,
		"Latin-1 comment":  strings.Replace(sampleLog, "Note", "Not\xe9", 1),
		"tabs":             strings.ReplaceAll(sampleLog, " ", "\t"),
		"decimal integers": strings.Replace(sampleLog, " 8 90 ", " 8.00 9e1 ", 1),
		"trailing comment": strings.TrimSpace(sampleLog) + " ; MaxProcs: 1",
	} {
		log, err := Parse("a.swf", strings.NewReader(text))
		require.NoError(t, err, name)
		assert.Equal(t, expected, log, name)
	}
}

func TestParseErrorsNameLineAndCause(t *testing.T) {
	replace := func(old, replacement string) string { return strings.Replace(sampleLog, old, replacement, 1) }
	archive := compress(t, sampleLog)
	for text, expectedError := range map[string]string{
		replace(" -1 -1", " -1"):    "a.swf:5: expected 18 fields separated by whitespace, but found 17",
		replace(" -1 -1", " 1 2 3"): "a.swf:5: expected 18 fields separated by whitespace, but found 19",
		replace("20.5", "20,5"):     `a.swf:5: field 4 (run time) is "20,5", but must be a number`,
		replace("20.5", "NaN"):      `a.swf:5: field 4 (run time) is "NaN"`,
		replace("20.5", "1e16"):     `a.swf:5: field 4 (run time) is "1e16"`,
		replace(" 8 ", " 8.5 "):     `a.swf:5: field 8 (requested processors) is "8.5", but must be a whole number`,
		replace(" 12 ", " ann "):    `a.swf:5: field 12 (user ID) is "ann"`,
		replace("32", "1,024"):      `a.swf:2: MaxProcs is "1,024"`,
		"; MaxProcs: 4\n":           "a.swf: the log has no job lines",
		"":                          "a.swf: the log has no job lines",
		archive[:len(archive)*3/4]:  "a.swf: cannot read the log: unexpected EOF",
	} {
		_, err := Parse("a.swf", strings.NewReader(text))
		assert.ErrorContains(t, err, expectedError)
	}
}
