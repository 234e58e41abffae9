package stream

import (
	"cmp"
	"slices"
	"time"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/rpc/internal/convert"
	"github.com/bobbin-sched/bobbin/rpc/internal/liveness"
)

// An agentCursor records the tasks that an agent knows about. The agent's orders are the difference
// between those and the node's slots in the committed state.
type agentCursor struct {
	node              fsm.NodeID
	knownTasks        []fsm.Slot    // sorted by compareTasks
	heartbeatInterval time.Duration // the last value sent
}

func newAgentCursor(node fsm.NodeID, hello *api.NodeHello) *agentCursor {
	c := &agentCursor{node: node, knownTasks: make([]fsm.Slot, 0, len(hello.Tasks))}
	for _, id := range hello.Tasks {
		c.knownTasks = append(c.knownTasks, fsm.Slot{App: fsm.AppID(id.App), Container: fsm.ContainerID(id.Container), TaskNumber: id.Number})
	}
	slices.SortFunc(c.knownTasks, compareTasks)
	c.knownTasks = slices.Compact(c.knownTasks)
	return c
}

func compareTasks(a, b fsm.Slot) int {
	if a.Container != b.Container {
		return cmp.Compare(a.Container, b.Container)
	}
	return cmp.Or(cmp.Compare(a.TaskNumber, b.TaskNumber), cmp.Compare(a.App, b.App))
}

// advance adds to buffer the orders that bring the agent up to date with state, by merging the two
// sorted lists of tasks. It reports whether some launches did not fit in the message.
func (c *agentCursor) advance(state *fsm.State, now fsm.Time, buffer *agentMessageBuffer) (more bool) {
	if interval := liveness.HeartbeatInterval(state); interval != c.heartbeatInterval {
		c.heartbeatInterval, buffer.HeartbeatMs = interval, interval.Milliseconds()
	}
	oldTasks, newTasks, launchBytes := c.knownTasks, buffer.scratchSlots[:0], 0
	for _, slot := range state.Node(c.node).Slots {
		if slot.TaskNumber == 0 {
			continue
		}
		for len(oldTasks) > 0 && compareTasks(oldTasks[0], slot) < 0 {
			buffer.Drop, oldTasks = append(buffer.Drop, buffer.newTaskID(oldTasks[0])), oldTasks[1:]
		}
		var launchSent, stopSent bool
		if len(oldTasks) > 0 && compareTasks(oldTasks[0], slot) == 0 {
			launchSent, stopSent, oldTasks = true, oldTasks[0].Stopping, oldTasks[1:]
		}
		switch {
		case slot.Stopping && !stopSent:
			buffer.Stop = append(buffer.Stop, buffer.newTaskID(slot))
		case launchSent:
		case isLaunchDelayed(state, slot, now):
			continue // the next heartbeat wakes the stream
		case launchBytes > convert.MaxPageBytes:
			more = true
			continue
		default:
			launchBytes += buffer.addLaunch(state, slot).SizeVT()
		}
		newTasks = append(newTasks, slot)
	}
	for _, slot := range oldTasks {
		buffer.Drop = append(buffer.Drop, buffer.newTaskID(slot))
	}
	c.knownTasks, buffer.scratchSlots = append(c.knownTasks[:0], newTasks...), newTasks
	return more
}
