package hadoop

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestIDFormatAndParse(t *testing.T) {
	for _, app := range []uint64{1, 17, 31_536_000_123} {
		id, ok := ParseAppID(NewAppID(1_800_000_012_345, app).Text())
		require.True(t, ok)
		assert.Equal(t, app, id.BobbinID())
	}
	for _, text := range []string{"app-17", "application_1_-1", "application_10000_0017x"} {
		_, ok := ParseAppID(text)
		assert.False(t, ok, text)
	}
	id := &ContainerID{Attempt: &AttemptID{App: NewAppID(10_000, 1), Number: 1}, Number: 3<<40 | 2}
	assert.Equal(t, "container_e03_10000_0001_01_000002", id.Text())
}
