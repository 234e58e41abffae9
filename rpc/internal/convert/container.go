package convert

import (
	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// ToContainer describes container. Unless isOwner is set it omits the name of the task.
func ToContainer(state *fsm.State, container fsm.Container, isOwner bool) *api.Container {
	info, app := FillContainer(&api.Container{}, state, container), state.App(container.App)
	info.GrantedUnixMs, info.SinceUnixMs = state.ToUnixInterval(app, container.GrantedAt, container.TaskChangedAt)
	info.ElapsedMs = ComputeAgeMs(state, app, container.TaskChangedAt)
	if !isOwner {
		info.Task = ""
	}
	return info
}

// FillContainer overwrites info with the owner's view of container, without its wall-clock times,
// and returns info. It lets streams reuse messages.
func FillContainer(info *api.Container, state *fsm.State, container fsm.Container) *api.Container {
	ask, node := state.Ask(container.Ask), state.Node(container.Node).Spec
	*info = api.Container{
		Id: uint64(container.ID), Key: ask.Spec.Key, Node: node.Name, Rack: node.Rack, Resources: ToContainerSize(ask, container),
		Busy: container.Task != nil, Task: container.Task.GetName(), GrantedMs: container.GrantedAt, SinceMs: container.TaskChangedAt,
	}
	if ask.Spec.Gang {
		info.Endpoint = &api.Endpoint{Network: state.Node(container.Node).Network, Port: state.FindGangPort(&container)}
	}
	if container.HasPreemptionNotice() {
		info.Notice = &spec.Notice{DeadlineMs: container.Termination.Deadline}
	}
	if container.Deadline != fsm.Never {
		info.DeadlineMs, info.HasTimeLimitNotice, info.TaskCount = container.Deadline, container.HasTimeLimitNotice(), container.TaskCount
	}
	return info
}

// ToContainerSize returns the size of container, which was granted to ask. To avoid an allocation it
// returns the ask's own message, unless the ask's size has changed since the grant. For a master that
// is node overhead, the result is its limit.
func ToContainerSize(ask *fsm.Ask, container fsm.Container) *spec.Resources {
	if ask.Size.Equal(container.Size) {
		return ask.Spec.Resources
	}
	return spec.NewResources(container.Size)
}

// ToEndedContainer describes an ended container of app.
func ToEndedContainer(state *fsm.State, app *fsm.App, ended fsm.ContainerRecord) *api.EndedContainer {
	info := &api.EndedContainer{
		Id: uint64(ended.Container), Key: ended.Key, Node: state.Node(ended.Node).Spec.Name,
		GrantedMs: ended.GrantedAt, EndedMs: ended.EndedAt, Outcome: ended.Outcome,
	}
	info.GrantedUnixMs, info.EndedUnixMs = state.ToUnixInterval(app, ended.GrantedAt, ended.EndedAt)
	return info
}
