package stream

import (
	"sync"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/rpc/internal/convert"
)

// Allocating the submessages of each outgoing message would produce a fifth of the leader's garbage.
// The buffers hold them in slices instead, and return to these pools once Send has encoded them.
var (
	agentBufferPool  = sync.Pool{New: func() any { return &agentMessageBuffer{} }}
	masterBufferPool = sync.Pool{New: func() any { return &masterMessageBuffer{} }}
)

// An agentMessageBuffer is a reusable message for an agent, with storage for its submessages.
type agentMessageBuffer struct {
	api.Orders
	taskIDs      []spec.TaskID
	launches     []api.Launch
	scratchSlots []fsm.Slot // for agentCursor.advance
}

func acquireAgentMessageBuffer() *agentMessageBuffer {
	return agentBufferPool.Get().(*agentMessageBuffer)
}

func (b *agentMessageBuffer) release() {
	*b = agentMessageBuffer{
		Drop: resetSlice(b.Drop), Launch: resetSlice(b.Launch),
		taskIDs: resetSlice(b.taskIDs), launches: resetSlice(b.launches), scratchSlots: b.scratchSlots,
	}
	agentBufferPool.Put(b)
}

func (b *agentMessageBuffer) isEmpty() bool {
	return len(b.Drop)+len(b.Launch)+len(b.Stop)+len(b.Write)+len(b.Read) == 0 && b.HeartbeatMs == 0 && b.LeaseMs == 0
}

// newTaskID returns the ID of the task in slot, allocated in the buffer.
func (b *agentMessageBuffer) newTaskID(slot fsm.Slot) *spec.TaskID {
	b.taskIDs = append(b.taskIDs, spec.TaskID{App: uint64(slot.App), Container: uint64(slot.Container), Number: slot.TaskNumber})
	return &b.taskIDs[len(b.taskIDs)-1]
}

// addLaunch adds an order to launch the task in slot, and returns that order.
func (b *agentMessageBuffer) addLaunch(state *fsm.State, slot fsm.Slot) *api.Launch {
	app := state.App(slot.App)
	container, _ := state.Container(app, slot.Container)
	b.launches = append(b.launches, api.Launch{
		Id: b.newTaskID(slot), Task: adaptTaskToNode(container.Task, state.Node(container.Node)),
		Resources: convert.ToContainerSize(state.Ask(container.Ask), container),
		User:      app.User, Master: container.ID == app.Master,
	})
	launch := &b.launches[len(b.launches)-1]
	launch.MeasureUsage = app.TaskRecords != nil && !launch.Master
	for i, file := range app.Spec.Files {
		if launch.Master || !file.ForMaster {
			launch.Files = append(launch.Files, &api.FileRef{Name: file.Name, Sha256: app.FileDigests[i][:], Executable: file.Executable, Archive: file.Archive})
		}
	}
	b.Launch = append(b.Launch, launch)
	return launch
}

// A masterMessageBuffer is a reusable message for a master, with storage for its submessages.
type masterMessageBuffer struct {
	api.MasterNews
	containers []api.Container
}

func acquireMasterMessageBuffer() *masterMessageBuffer {
	return masterBufferPool.Get().(*masterMessageBuffer)
}

func (b *masterMessageBuffer) release() {
	*b = masterMessageBuffer{Grants: resetSlice(b.Grants), Reports: resetSlice(b.Reports), containers: resetSlice(b.containers)}
	masterBufferPool.Put(b)
}

func (b *masterMessageBuffer) addGrant(state *fsm.State, container fsm.Container) {
	b.containers = append(b.containers, api.Container{})
	b.Grants = append(b.Grants, convert.FillContainer(&b.containers[len(b.containers)-1], state, container))
}

// resetSlice zeroes the elements, so that they keep nothing reachable, and truncates the slice.
func resetSlice[T any](elements []T) []T {
	clear(elements)
	return elements[:0]
}
