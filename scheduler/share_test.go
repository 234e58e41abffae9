package scheduler

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestQueueSharesFollowWeightsGuaranteesAndLimits(t *testing.T) {
	for queueFile, expectedMilliCPU := range map[string][3]int64{
		"queues: [{name: a}, {name: b}, {name: c}]":                                    {3500, 3500, 1000},
		"queues: [{name: a, weight: 6}, {name: b}, {name: c}]":                         {6000, 1000, 1000},
		"queues: [{name: a, weight: 6}, {name: b, guaranteed: 50%}, {name: c}]":        {3429, 4000, 571},
		"queues: [{name: a, max: 25%}, {name: b}, {name: c, guaranteed: 50%}]":         {2000, 5000, 1000},
		"queues: [{name: a, weight: 0}, {name: b}, {name: c}]":                         {0, 7000, 1000},
		"queues: [{name: a, weight: 0}, {name: b, weight: 0}, {name: c, weight: 0}]":   {3500, 3500, 1000},
		"queues: [{name: a, user_max: {cpu: 1}}, {name: b, weight: 0}, {name: c}]":     {1000, 6000, 1000},
		"queues: [{name: a, max: {gpu: 0}}, {name: b, max: 100%}, {name: c, max: 0%}]": {4000, 4000, 0},
	} {
		c := newTwoNodeCluster(t, queueFile)
		c.submitAndPlan("u1", "a", newSmallAsk(1_000_000_000))
		c.submitAndPlan("u1", "b", newSmallAsk(20))
		c.submitAndPlan("u1", "c", newSmallAsk(1))
		views := c.scheduler.DescribeQueues()
		require.Equal(t, expectedMilliCPU, [3]int64{views[1].Share.CPU, views[2].Share.CPU, views[3].Share.CPU}, queueFile)
	}
}
