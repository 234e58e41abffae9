package fsm_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

const dayMs = 24 * 60 * 60 * 1000

func (h harness) submitAs(user string) fsm.AppID {
	command := submitCommand(&spec.App{Queue: "default"})
	command.GetSubmit().User = user
	return fsm.AppID(h.mustExecute(command).ID)
}

// startJob starts an app of user with one idle container of the given size.
func (h harness) startJob(user string, size *spec.Resources) fsm.AppID {
	app := h.submitAs(user)
	h.mustExecute(&record.Command{Op: &record.Command_Admit{Admit: &record.Admit{App: uint64(app)}}})
	h.mustExecute(attachCommand(app, "session", false))
	h.mustExecute(h.askCommand(app, &spec.Ask{Key: "k", Total: 1, Resources: size}))
	h.mustExecute(h.grantCommand(app, "k", 1))
	return app
}

// runJob runs an app of user that occupies the whole node for durationMs.
func (h harness) runJob(user string, durationMs int64) {
	app := h.startJob(user, &spec.Resources{Cpu: 4000})
	h.Advance(h.Now + durationMs)
	h.mustExecute(killCommand(app))
}

func (h harness) getUserSortKey(user string, weight int64) int64 {
	app := h.submitAs(user)
	defer h.mustExecute(killCommand(app))
	return h.UserRecentUsage(h.App(app)).ComputeSortKey(weight)
}

func TestRecentUsageAlternatesAtEveryTimeScale(t *testing.T) {
	for _, duration := range []time.Duration{time.Millisecond, 50 * time.Millisecond, time.Minute, 24 * time.Hour, 3000 * time.Hour} {
		h := newHarness(t)
		h.Advance(20 * 365 * dayMs)
		for turn := range 12 {
			user, other := []string{"a", "b"}[turn%2], []string{"b", "a"}[turn%2]
			require.LessOrEqual(t, h.getUserSortKey(user, 1), h.getUserSortKey(other, 1), "turn %d of %s", turn, duration)
			h.runJob(user, duration.Milliseconds())
			require.GreaterOrEqual(t, h.getUserSortKey(user, 1), h.getUserSortKey(other, 1), "turn %d of %s", turn, duration)
			require.Positive(t, h.getUserSortKey(user, 1))
			h = h.reloadFromSnapshot()
		}
	}
}

func TestRecentUsageDecays(t *testing.T) {
	h := newHarness(t)
	h.runJob("heavy", 10*dayMs)
	h.runJob("light", 1000)
	require.Greater(t, h.getUserSortKey("heavy", 1), h.getUserSortKey("light", 1))
	h.Advance(h.Now + 30*dayMs)
	h.runJob("light", 1000)
	require.Less(t, h.getUserSortKey("heavy", 1), h.getUserSortKey("light", 1))
}

func TestRecentUsageIsDividedByWeight(t *testing.T) {
	h := newHarness(t)
	h.runJob("a", 1000)
	h.runJob("b", 3000)
	for _, weight := range []int64{1, 7, spec.WeightUnit, spec.MaxWeight / 3} {
		require.Equal(t, h.getUserSortKey("a", weight), h.getUserSortKey("b", 3*weight))
		require.Less(t, h.getUserSortKey("a", weight), h.getUserSortKey("b", 3*weight-1))
		require.Greater(t, h.getUserSortKey("a", weight), h.getUserSortKey("b", 3*weight+1))
		require.Equal(t, h.getUserSortKey("a", weight), h.Root().RecentUsage.ComputeSortKey(4*weight))
	}
}

func TestRecentUsageBeginsAtTheUpgrade(t *testing.T) {
	h := newHarnessAtVersion(t, fsm.Version1)
	h.runJob("a", 5000)
	app := h.startJob("b", &spec.Resources{Cpu: 4000})
	h.Advance(h.Now + 5000)
	require.Equal(t, fsm.Version1, fsm.FindRequiredVersion(h.State))
	h.mustExecute(&record.Command{Op: &record.Command_RaiseClusterVersion{RaiseClusterVersion: &record.RaiseClusterVersion{Version: fsm.Version2}}})
	h.Advance(h.Now + 1000)
	h.mustExecute(killCommand(app))
	h.runJob("a", 1000)
	require.Equal(t, h.getUserSortKey("a", 1), h.getUserSortKey("b", 1))
	require.Equal(t, h.getUserSortKey("a", 1), h.Root().RecentUsage.ComputeSortKey(2))
}
