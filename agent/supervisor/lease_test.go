package supervisor

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestLeaseIsExtendedOnlyByOutageThatBeganWithinIt(t *testing.T) {
	lease := Interval{Start: 100, Duration: 16}
	for name, test := range map[string]struct {
		outage        Interval
		expectedStart int
	}{
		"within the lease":        {Interval{105, 2}, 102},
		"ends after the lease":    {Interval{115, 2}, 102},
		"begins after the lease":  {Interval{116, 2}, 100},
		"spans the last renewal":  {Interval{99, 3}, 102},
		"before the last renewal": {Interval{90, 2}, 100},
		"too long between probes": {Interval{101, 9}, 100},
	} {
		assert.EqualValues(t, test.expectedStart, lease.extendByOutage(test.outage).Start, name)
	}
	assert.Zero(t, Interval{}.extendByOutage(Interval{0, 1}), "a supervisor that never had a lease gets none")
}
