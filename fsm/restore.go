package fsm

import (
	"errors"
	"slices"

	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// After a restore, IDs are derived from the time since idEpochUnixMs at these rates. No cluster
// sustains them, so the derived IDs exceed all that any cluster has issued.
const (
	idEpochUnixMs     = 1_767_225_600_000 // 2026-01-01 00:00 UTC
	containerIDsPerMs = 1000
	appIDsPerMs       = 1
)

// PrepareForRestore prepares a state from a backup, or from one surviving server, to start a new
// cluster at time unixMs. The original cluster may have advanced past this state, and agents and
// masters may have observed that, so:
//
//   - app and container IDs skip ahead, so that none is reused;
//   - each node's tasks are reconciled with its agent's, so that none starts twice;
//   - the apps' fenced tasks are not launched until the original cluster's leases have expired;
//   - every master is fenced, because it may have received updates that this state lacks.
//
// It is not a logged command: call it once, before the first snapshot is written.
func (s *State) PrepareForRestore(unixMs int64, retiredServers []string) error {
	elapsedMs := min(max(unixMs-idEpochUnixMs, 0), 100*spec.MaxDurationMs)
	container, app := ContainerID(elapsedMs*containerIDsPerMs), AppID(elapsedMs*appIDsPerMs)
	if container <= s.lastIDs.container || app <= s.lastIDs.app {
		return errors.New("the system clock is too early: IDs derived from it would repeat IDs that the cluster has issued; set the clock, and try again")
	}
	s.recordLeasesBeforeRestore()
	s.lastIDs.container, s.lastIDs.app = container, app
	s.setClusterVersion(MaxSupportedVersion) // every server of the new cluster is created by this build
	s.pauseLedger()
	s.retiredServers = retiredServers
	s.Divergence = nil
	s.invalidateTokens()
	s.history.add(&spec.Event{Kind: spec.Event_KIND_CLUSTER_RESTORED, Seq: max(uint64(container), s.LastEventSeq()+1), UnixMs: unixMs})
	for _, node := range slices.Collect(s.Nodes()) {
		s.editNode(node.ID).Restored = true
	}
	for _, app := range slices.Collect(s.Apps()) {
		s.fenceMaster(s.editApp(app.ID))
	}
	return nil
}

// slotsWithUnknownTasks returns node's slots that run a task that is not in known.
func slotsWithUnknownTasks(node *Node, known []*spec.TaskID) []Slot {
	taskNumbers := map[ContainerID][]uint32{}
	for _, id := range known {
		container := ContainerID(id.GetContainer())
		taskNumbers[container] = append(taskNumbers[container], id.GetNumber())
	}
	return slices.DeleteFunc(slices.Clone(node.Slots), func(slot Slot) bool {
		return slot.TaskNumber == 0 || slices.Contains(taskNumbers[slot.Container], slot.TaskNumber)
	})
}
