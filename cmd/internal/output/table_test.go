package output

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTableEscapesCellContents(t *testing.T) {
	var text strings.Builder
	table := NewTable(&text, "A", "B")
	table.AddRow("x\ty\nz", "")
	table.AddRow("\x1b[H", "\f\v")
	require.NoError(t, table.Flush())
	assert.Equal(t, "A       B\nx y z   -\n\\x1b[H  \\f\\v\n", text.String())
}
