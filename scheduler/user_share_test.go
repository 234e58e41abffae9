package scheduler

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// Each app has one container, so every reservation is for a first container.
func TestUserBeyondUserShareYieldsReservationToAnotherUser(t *testing.T) {
	c := newTwoNodeCluster(t, "queues: [{name: q, order: fifo, user_share: 25%}]")
	for range 4 {
		c.submitAndPlan("u1", "q", &spec.Ask{Total: 1, Resources: newResources(3, 3)})
	}
	app := c.submitAndPlan("u2", "q", &spec.Ask{Total: 1, Resources: newResources(3, 3)})
	for _, nodeName := range []string{"n0", "n1"} {
		c.endTaskOn(nodeName)
		c.planAndCompareWithNewLeader()
	}
	require.Equal(t, 1, c.state.App(app).ContainerCount)
}
