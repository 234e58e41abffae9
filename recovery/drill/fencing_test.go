package drill

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestFencingCheckFailsIfOverlapIsAllowed(t *testing.T) {
	t.Parallel()
	d, ctx := startTestDrill(t)
	fault := Faults[slices.Index(FaultNames(), "freeze-agent")]
	fault.prepare = (*drill).prepareNodeLoss

	round, err := d.runRound(ctx, fault, false)
	require.NoError(t, err)
	problems := listProblems(round.Checks)
	require.Len(t, problems, runningTaskCount)
	for _, problem := range problems {
		require.Contains(t, problem, "after its rerun had started")
	}
}
