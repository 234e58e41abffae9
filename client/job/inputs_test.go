package job

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestReadInputsRejectsInvalidLinesByNumber(t *testing.T) {
	for text, expectedError := range map[string]string{
		"a\nb\x00c\x00":     "line 2 contains a NUL byte",
		"a\rb\rc":           "line 1 contains a NUL byte or a carriage return",
		"a\n\n\xe9":         "line 3 is not valid UTF-8",
		"a\n\ufeffb\ufeffc": "line 2 has a byte order mark in the middle",

		"a\n" + strings.Repeat("x", maxInputLineBytes): "line 2 exceeds the limit",
	} {
		_, err := ReadInputs(strings.NewReader(text))
		assert.ErrorContains(t, err, expectedError)
	}
}

func TestReadInputsDropsByteOrderMarksAndBlankLines(t *testing.T) {
	for text, expected := range map[string][]string{
		"\ufeffa\r\n\ufeff\ufeffb\n\ufeff\nc":    {"a", "b", "c"},
		"\xff\xfea\x00\n\x00\xff\xfeb\x00\n\x00": {"a", "b"},
		"\ufeff\n \n":                            {},
		"":                                       {},
	} {
		inputs, err := ReadInputs(strings.NewReader(text))
		require.NoError(t, err)
		assert.Equal(t, expected, inputs, "%q", text)
	}
}
