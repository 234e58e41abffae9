package spec

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTruncate(t *testing.T) {
	assert.Equal(t, "short", Truncate("short", 5))
	assert.Equal(t, "a\uFFFDb", Truncate("a\xffb", 9))
	for limit := 3; limit < 12; limit++ {
		truncated := Truncate("日本語の文章", limit)
		assert.True(t, utf8.ValidString(truncated) && len(truncated) <= limit && strings.HasSuffix(truncated, "…"), "%q for %d", truncated, limit)
	}
}

func TestParseApp(t *testing.T) {
	for _, text := range []string{FormatApp(17), "17", "app-17\r\n"} {
		id, err := ParseApp(text)
		require.NoError(t, err)
		assert.EqualValues(t, 17, id)
	}
	for _, text := range []string{"", "app-", "app--1", "job-1", "app-99999999999999999999"} {
		_, err := ParseApp(text)
		assert.ErrorContains(t, err, "such as app-17")
	}
}

func TestEnumLabels(t *testing.T) {
	assert.Equal(t, "out of memory", Outcome_OUTCOME_OUT_OF_MEMORY.Label())
	assert.Equal(t, "queued", AppState_APP_STATE_QUEUED.Label())
	assert.Equal(t, "silent", NodeState_NODE_STATE_SILENT.Label())
}
