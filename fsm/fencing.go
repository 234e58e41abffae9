package fsm

import (
	"slices"
	"strings"

	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// SupportsFencing reports whether the node freezes its fenced tasks when its lease expires.
func (n *Node) SupportsFencing() bool { return slices.Contains(n.Capabilities, spec.CapabilityFencing) }

// HasFencedTasks reports whether node has a task that must not be declared lost until the node's lease
// has expired.
func (s *State) HasFencedTasks(node *Node) bool {
	return node.SupportsFencing() && slices.ContainsFunc(node.Slots, s.hasFencedTask)
}

func (s *State) hasFencedTask(slot Slot) bool {
	return s.containers.Get(slot.Container).Task.GetFenced()
}

// HasDirectoryOf reports whether incarnation is from the same data directory as the node's own. An
// agent's incarnation is the random ID of that directory, a slash, and the machine's boot ID.
func (n *Node) HasDirectoryOf(incarnation string) bool {
	ownID, _, _ := strings.Cut(n.Incarnation, "/")
	directoryID, _, _ := strings.Cut(incarnation, "/")
	return directoryID != "" && directoryID == ownID
}

// MayHaveLongerLeases reports whether, at time now, a node may still hold a lease from before
// node_expiry was lowered.
func (s *State) MayHaveLongerLeases(now Time) bool { return now < s.earlierLeases.GetLoweredUntilMs() }

// FencingDelayMs returns the time from now until the app's fenced tasks may start. After a restore, an
// app may have tasks that this state lacks, which run until their nodes rejoin or their leases expire.
func (s *State) FencingDelayMs(app AppID, now Time) int64 {
	if uint64(app) > s.earlierLeases.GetLastRestoredApp() {
		return 0
	}
	return max(s.earlierLeases.GetRestoredUntilMs()-now, 0)
}

// getLeaseHorizon returns the time by which every lease that has been granted so far will have expired.
func (s *State) getLeaseHorizon() Time {
	return max(s.Now+s.Config.Settings.NodeExpiryMs, s.earlierLeases.GetLoweredUntilMs())
}

// recordLeasesIfLowered must be called before settings replace the current ones.
func (s *State) recordLeasesIfLowered(settings *spec.Settings) {
	if s.ClusterVersion >= Version2 && s.LiveNodeCount > 0 && settings.GetNodeExpiryMs() < s.Config.Settings.NodeExpiryMs {
		s.earlierLeases = &record.EarlierLeases{
			LoweredUntilMs:  s.getLeaseHorizon(),
			RestoredUntilMs: s.earlierLeases.GetRestoredUntilMs(), LastRestoredApp: s.earlierLeases.GetLastRestoredApp(),
		}
	}
}

func (s *State) recordLeasesBeforeRestore() {
	s.earlierLeases = &record.EarlierLeases{
		LoweredUntilMs:  s.earlierLeases.GetLoweredUntilMs(),
		RestoredUntilMs: s.getLeaseHorizon(), LastRestoredApp: uint64(s.lastIDs.app),
	}
}

// stopFencedTasks stops the fenced tasks of a node whose agent was downgraded. That agent renews no
// lease, so its supervisor would keep them frozen forever.
func (s *State) stopFencedTasks(node *Node) {
	termination := &PendingTermination{Outcome: spec.Outcome_OUTCOME_LOST, Message: "node " + node.Spec.Name + " no longer supports fencing"}
	for _, slot := range node.Slots {
		if s.hasFencedTask(slot) {
			s.stopContainer(s.editApp(slot.App), s.containers.Edit(slot.Container), termination)
		}
	}
}
