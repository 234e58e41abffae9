package scheduler

import (
	"slices"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/resource"
)

// A containerIndex is a compact list of one app's live containers and their nodes. It is
// kept between preemption passes and updated incrementally, because fetching containers
// from the state would otherwise be most of the work of a pass.
type containerIndex struct {
	containers []indexedContainer // sorted by ID
	groups     []containerGroup
	newestID   fsm.ContainerID   // the highest ID read from the state
	endedIDs   []fsm.ContainerID // the containers that have ended since the last sync
}

type indexedContainer struct {
	id    fsm.ContainerID
	node  fsm.NodeID
	group int32 // an index into containerIndex.groups
}

// A containerGroup is the properties that an app's containers of one ask and size have
// in common. Checks that depend only on those run once per group.
type containerGroup struct {
	ask            fsm.AskID
	size           resource.Vector
	containerCount int

	owner *victimApp // set by indexIfPreemptable, and valid only in that pass

	// Cached by couldFitAfterPreemption.
	checkedAtSeq  int // the victimIndex.searchSeq for which isPreemptable is valid
	isPreemptable bool
}

// syncContainerIndex creates or updates the containerIndex of the app, and returns it.
func (a *app) syncContainerIndex(state *fsm.State) *containerIndex {
	// Groups are never removed, so start again once most of them are unused.
	if a.containerIndex == nil || len(a.containerIndex.groups) > 2*len(a.containerIndex.containers) {
		a.containerIndex = &containerIndex{containers: make([]indexedContainer, 0, a.ContainerCount)}
	}
	x := a.containerIndex
	if endedIDs := sortUnique(x.endedIDs); len(endedIDs) > 0 {
		x.endedIDs = endedIDs[:0]
		// Both lists are sorted, so one merge pass is enough.
		x.containers = slices.DeleteFunc(x.containers, func(c indexedContainer) bool {
			for len(endedIDs) > 0 && endedIDs[0] < c.id {
				endedIDs = endedIDs[1:]
			}
			hasEnded := len(endedIDs) > 0 && endedIDs[0] == c.id
			if hasEnded {
				x.groups[c.group].containerCount--
			}
			return hasEnded
		})
	}
	if len(x.containers) < a.ContainerCount {
		for c := range state.ContainersAfter(a.App, x.newestID) {
			if x.newestID = c.ID; !c.Ended {
				group := x.findOrAddGroup(&c)
				x.groups[group].containerCount++
				x.containers = append(x.containers, indexedContainer{c.ID, c.Node, group})
			}
		}
	}
	return x
}

// findOrAddGroup returns the index of a group for c. It searches only the newest groups,
// so it may add a duplicate, which is harmless.
func (x *containerIndex) findOrAddGroup(c *fsm.Container) int32 {
	const maxGroupsSearched = 8
	for i := len(x.groups) - 1; i >= max(0, len(x.groups)-maxGroupsSearched); i-- {
		if x.groups[i].ask == c.Ask && x.groups[i].size.Equal(c.Size) {
			return int32(i)
		}
	}
	x.groups = append(x.groups, containerGroup{ask: c.Ask, size: c.Size})
	return int32(len(x.groups) - 1)
}
