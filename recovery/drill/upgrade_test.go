package drill

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/deploy/deploytest"
	"github.com/bobbin-sched/bobbin/fsm"
)

// oldBinaryEnv is the path of a bobbin executable of the first release. .ci/run builds one.
const oldBinaryEnv = "BOBBIN_TEST_OLD_BINARY"

func TestRollingUpgradeFromFirstRelease(t *testing.T) {
	t.Parallel()
	oldBinary := os.Getenv(oldBinaryEnv)
	if oldBinary == "" {
		require.NotEqual(t, "true", os.Getenv("CI"), "%s is not set", oldBinaryEnv)
		t.Skip(oldBinaryEnv + " is not set")
	}
	report, _ := runPassingDrill(t, "--upgrade-from", oldBinary)
	roundCounts := map[string]int{}
	for _, round := range report.Rounds {
		expectedVersion := fsm.Version1
		if roundCounts["upgrade-server"]-roundCounts["roll-back-server"] == 3 {
			expectedVersion = fsm.MaxSupportedVersion
		}
		assert.Equal(t, expectedVersion, round.Before.ClusterVersion, round.Action)
		roundCounts[round.Fault]++
	}
	assert.Equal(t, map[string]int{"upgrade-server": 4, "switch-leader": 2, "roll-back-server": 1, "upgrade-agent": 4, "kill-master": 1}, roundCounts)
}

func TestInvalidUpgradeFlagsAreRejected(t *testing.T) {
	t.Parallel()
	for expectedError, args := range map[string][]string{
		"--fault cannot be used with --upgrade-from": {"--upgrade-from=true", "--fault=all"},
		"--upgrade-from is empty":                    {"--upgrade-from="},
		"is not a bobbin executable":                 {"--upgrade-from=true"},
	} {
		cmd, assertCleanedUp := newDrillCommand(t, args...)
		result := deploytest.RunToCompletion(t, cmd)
		assert.NotZero(t, result.Code)
		assert.Contains(t, result.Stderr, expectedError)
		assertCleanedUp()
	}
}
