package scheduler

import (
	"time"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/fsmtest"
	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// mixedChurn is the state of a churnCluster that has the asks of `bobbin bench --workload mixed`.
type mixedChurn struct {
	gangs           []*churnGang
	gangsByKey      map[gangKey]*churnGang
	lastDrainedNode fsm.NodeID
}

type gangKey struct {
	app fsm.AppID
	key string
}

type churnGang struct {
	gangKey
	size, unrequestedCount uint64
}

func newGPUResources(cpu, gib, gpuCount int64) *spec.Resources {
	resources := newResources(cpu, gib)
	resources.Named = map[string]int64{resource.GPU: gpuCount}
	return resources
}

// addMixedAsks returns the asks of app: a GPU gang, a GPU ask and a gang, and then
// plainAsks with lower totals, all with time limits.
func (c *churnCluster) addMixedAsks(app fsm.AppID, plainAsks []*spec.Ask) []*spec.Ask {
	if c.mixed.gangsByKey == nil {
		c.mixed.gangsByKey = map[gangKey]*churnGang{}
	}
	newGang := func(key string, resources *spec.Resources, size, total uint64) *spec.Ask {
		gang := &churnGang{gangKey{app, key}, size, total - size}
		c.mixed.gangs, c.mixed.gangsByKey[gang.gangKey] = append(c.mixed.gangs, gang), gang
		return &spec.Ask{Key: key, Total: size, Gang: true, Resources: resources, Task: sleepTask}
	}
	asks := []*spec.Ask{
		newGang("gpu-gang", newGPUResources(4, 16, 2), 2<<(app%2), 4),
		{Key: "gpu", Total: 7, Resources: newGPUResources(2, 8, 1), Task: sleepTask},
		newGang("gang", newResources(2, 8), 4<<(app%3), 32),
	}
	for _, ask := range plainAsks {
		ask.Total = 18
		asks = append(asks, ask)
	}
	timeLimits := []time.Duration{10 * time.Minute, 30 * time.Minute, time.Hour, 2 * time.Hour, 4 * time.Hour, 12 * time.Hour, 24 * time.Hour}
	for i, ask := range asks {
		ask.TimeLimitMs = timeLimits[(int(app)+i)%len(timeLimits)].Milliseconds()
	}
	return asks
}

// requestGangs requests the next gang of each ask whose previous gang has been granted, if
// enough of its containers have ended. It reports whether it requested any.
func (c *churnCluster) requestGangs() (hasRequested bool) {
	for _, gang := range c.mixed.gangs {
		if gang.unrequestedCount < gang.size {
			continue
		}
		app := c.state.App(gang.app)
		if ask := c.state.AskByKey(app, gang.key); ask.Pending() == 0 {
			gang.unrequestedCount, hasRequested = gang.unrequestedCount-gang.size, true
			c.mustExecute(fsmtest.NewUpdateCommand(app, &spec.Update{Asks: []*spec.Ask{{Key: gang.key, Total: ask.Total + gang.size}}}))
		}
	}
	return hasRequested
}

// drainReservedNodes examines the next nodeCount nodes, and ends the oldest task on each
// that has reservations. Those get no grants, so endTasksOn would never free them.
func (c *churnCluster) drainReservedNodes(nodeCount int) {
	for range min(nodeCount, c.nodeCount) {
		c.mixed.lastDrainedNode = c.mixed.lastDrainedNode%fsm.NodeID(c.nodeCount) + 1
		if node := c.state.Node(c.mixed.lastDrainedNode); node.ReservationCount > 0 && len(node.Slots) > 0 {
			c.endTask(node, node.Slots[0], 0)
		}
	}
}
