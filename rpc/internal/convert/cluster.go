package convert

import (
	"slices"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/raftnode"
	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/scheduler"
)

// ToNodeInfo describes node. isConnected is whether its agent has an open stream to the leader.
func ToNodeInfo(node *fsm.Node, now fsm.Time, isConnected bool) *api.NodeInfo {
	info := &api.NodeInfo{
		Node: node.Spec, State: node.State, Containers: uint64(node.ContainerCount),
		Capacity: spec.NewResources(node.Capacity()), Borrowed: spec.NewResources(node.Borrowed),
		Used: spec.NewResources(node.Used), Reserved: spec.NewResources(node.Reserved),
		Connected: isConnected, Status: node.Status(),
	}
	if node.Draining() {
		info.DrainLeftMs = new(max(0, node.DrainDeadline-now))
	}
	return info
}

// ToQueueInfo describes queue.
func ToQueueInfo(queue scheduler.QueueView) *api.QueueInfo {
	return &api.QueueInfo{
		Path: queue.Path, Leaf: queue.Leaf, Draining: queue.Draining,
		Used: spec.NewResources(queue.Used), Reserved: spec.NewResources(queue.Reserved), Pending: spec.NewResources(queue.Pending),
		Share: spec.NewResources(queue.Share), Guaranteed: spec.NewResources(queue.Guaranteed), Max: queue.Max, Weight: queue.Weight,
		RunningApps: uint64(queue.RunningAppCount), QueuedApps: uint64(queue.QueuedAppCount), Counters: queue.Counters.Proto(),
		DefaultTimeLimitMs: queue.TimeLimits.Apply(0), MaxTimeLimitMs: queue.TimeLimits.MaxMs,
	}
}

// ToLeadership describes the leader and the members as this server knows them.
func ToLeadership(leadership raftnode.Leadership) *api.Leadership {
	message := &api.Leadership{Term: leadership.Term, Leader: leadership.Leader, Leading: leadership.Proposer != nil}
	for _, member := range leadership.Members {
		message.Members = append(message.Members, &api.Member{Name: member.Name, Address: member.Address, Joining: slices.Contains(leadership.NonVoters, member.Name)})
	}
	return message
}
