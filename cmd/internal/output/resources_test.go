package output

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm/spec"
)

func TestResourcesMarshalJSON(t *testing.T) {
	text, err := json.Marshal([]json.Marshaler{
		ToResources(nil),
		ToResources(&spec.Resources{Cpu: 1500, Memory: 1 << 30, Named: map[string]int64{"gpu": 2}}),
		ResourceLimits(nil),
		ResourceLimits{"gpu": 0},
	})
	require.NoError(t, err)
	assert.JSONEq(t, `[{"cpu": 0, "memory": 0}, {"cpu": 1.5, "memory": 1073741824, "gpu": 2}, {}, {"gpu": 0}]`, string(text))
}
