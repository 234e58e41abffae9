package scheduler

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm/fsmtest"
)

func TestContainerIndexMatchesLiveContainers(t *testing.T) {
	var incrementalSyncCount int
	runWithSeeds(t, func(c *testCluster, generator fsmtest.CommandGenerator) {
		runRandomCommands(generator, func(bool) {
			c.plan()
			s := c.scheduler
			if s.index == nil || s.preemptor.victimIndex == nil || !generator.OneIn(3) {
				return
			}
			for a := range s.apps.all() {
				var expected, actual []string
				for container := range c.state.ContainersAfter(a.App, 0) {
					if !container.Ended {
						expected = append(expected, fmt.Sprint(container.ID, container.Node, container.Ask, container.Size))
					}
				}
				if a.containerIndex != nil {
					incrementalSyncCount++
				}
				containerIndex := a.syncContainerIndex(c.state)
				for _, container := range containerIndex.containers {
					group := containerIndex.groups[container.group]
					actual = append(actual, fmt.Sprint(container.id, container.node, group.ask, group.size))
				}
				require.Equal(c, expected, actual)
			}
		}, c)
	})
	require.Positive(t, incrementalSyncCount)
}
