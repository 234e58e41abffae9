package job

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestParseIndexesMergesAndSorts(t *testing.T) {
	set, err := ParseIndexes("12, 8-9,3,7, 8")
	require.NoError(t, err)
	assert.Equal(t, "3,7-9,12", set.String())
	for _, text := range []string{"", "1,", "-1", "2-1", "1-", "a", "1--3", "0-1000000000"} {
		_, err := ParseIndexes(text)
		assert.Error(t, err, text)
	}
}
