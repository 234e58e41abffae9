package scheduler

import (
	"slices"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/resource"
)

// A victimIndex lists by node the containers of the apps from which some ask may preempt.
// A cluster that has converged has few such apps, so there is little to search.
//
// The contents are valid for one pass, and are filled lazily in three stages, because
// most containers are never compared:
//
//  1. listVictimApps finds the apps in a leaf that have containers.
//  2. indexContainers adds an entry for each container of an app, once an ask may preempt
//     one of them. It reads the app's containerIndex, and not the state.
//  3. listVictims fetches a node's containers from the state, once the entries show
//     that an ask could fit there.
//
// The arrays are reused by the next pass.
type victimIndex struct {
	appsByLeaf    map[*queue][]victimApp // for the leaves examined so far
	entries       []victimEntry          // entries[0] is a placeholder, so that index 0 means none
	entriesByNode []victimEntryList      // by node ID
	victimsByNode [][]*victim            // by node ID; valid only if the node's fetchedHead is not 0

	nodesWithUnused map[resource.Key]nodeBitmap // the cache of findNodesWithUnused
	// searchSeq identifies the latest call to indexVictimsForAsk. Results that are
	// specific to one ask are stamped with it, so that they need no clearing.
	searchSeq int
}

// A victimApp is an app that has containers.
type victimApp struct {
	app                  *app
	isAboveShare         bool
	minSize              resource.Vector // a lower bound on its containers, once isSynced is set
	isSynced             bool            // its containerIndex is up to date
	firstEntry, endEntry int             // its entries are victimIndex.entries[firstEntry:endEntry]
	eligibleAtSeq        int             // the latest searchSeq whose ask may preempt from it
}

// A victimEntry is a container.
type victimEntry struct {
	id    fsm.ContainerID
	group *containerGroup
	node  fsm.NodeID
	next  int32 // the index of the next entry on the same node, or 0
}

// A victimEntryList is a linked list of the entries on one node, last added first.
type victimEntryList struct {
	head        int32
	fetchedHead int32 // head at the last listVictims; the entries before it are not yet fetched
}

// resetVictimIndex empties the victim index, on the first call in a pass.
func (p *preemptionPass) resetVictimIndex() {
	if p.isVictimIndexReset {
		return
	}
	if p.isVictimIndexReset = true; p.victimIndex == nil {
		p.victimIndex = &victimIndex{appsByLeaf: map[*queue][]victimApp{}, nodesWithUnused: map[resource.Key]nodeBitmap{}}
	}
	x, nodeIDLimit := p.victimIndex, len(p.nodes.byID)
	clear(x.appsByLeaf)
	x.entries = append(slices.Delete(x.entries, 0, len(x.entries)), victimEntry{})
	x.entriesByNode = append(x.entriesByNode[:0], make([]victimEntryList, nodeIDLimit)...)
	x.victimsByNode = append(x.victimsByNode, make([][]*victim, nodeIDLimit-len(x.victimsByNode))...)
	clear(x.nodesWithUnused)
}

// indexVictimsForAsk returns a superset of the apps from which c lets the ask preempt,
// and ensures that their containers are indexed.
func (p *preemptionPass) indexVictimsForAsk(a *ask, c entitlement) (victimApps []*victimApp) {
	p.resetVictimIndex()
	p.victimIndex.searchSeq++
	var visitQueue func(*queue)
	visitQueue = func(q *queue) {
		// Skip the subtrees in which mayPreemptFrom would reject every app.
		if q.config.IsProtected || c.rule == guaranteeRule && q == c.queue ||
			!q.contains(a.owner.leaf) && !p.mayQueueLose(q, c.rule, resource.Vector{}) {
			return
		}
		for _, child := range q.children {
			visitQueue(child)
		}
		owners := p.listVictimApps(q)
		for i := range owners {
			if owner := &owners[i]; (owner.isAboveShare || c.rule == guaranteeRule) && p.indexIfPreemptable(a, c, owner) {
				owner.eligibleAtSeq, victimApps = p.victimIndex.searchSeq, append(victimApps, owner)
			}
		}
	}
	if c.rule == guaranteeRule {
		visitQueue(p.scheduler.queues.root)
	} else {
		visitQueue(c.queue)
	}
	return victimApps
}

// listVictimApps returns the apps directly in q that have containers.
func (p *preemptionPass) listVictimApps(q *queue) []victimApp {
	owners, isCached := p.victimIndex.appsByLeaf[q]
	if !isCached {
		owners = make([]victimApp, 0, len(q.apps))
		for _, a := range q.apps {
			if a.usage.ContainerCount > 0 {
				owners = append(owners, victimApp{app: a, isAboveShare: p.getShares().isAppAboveShare(a, a.usage.Used)})
			}
		}
		p.victimIndex.appsByLeaf[q] = owners
	}
	return owners
}

// indexIfPreemptable indexes the containers of owner if c lets the ask preempt one. It
// reports whether that may be so.
func (p *preemptionPass) indexIfPreemptable(a *ask, c entitlement, owner *victimApp) bool {
	if !owner.isSynced {
		owner.isSynced, owner.minSize = true, owner.app.Used
		groups := owner.app.syncContainerIndex(p.state).groups
		for i, group := range groups {
			// This also clears the fields that an earlier pass cached.
			groups[i] = containerGroup{ask: group.ask, size: group.size, containerCount: group.containerCount, owner: owner}
			if group.containerCount > 0 {
				owner.minSize = owner.minSize.Min(group.size)
			}
		}
	}
	if !p.mayPreemptFrom(a, c, owner.app, owner.minSize) {
		return false
	}
	groups := owner.app.containerIndex.groups
	for i := 0; i < len(groups) && owner.endEntry == 0; i++ {
		if groups[i].containerCount > 0 && p.canPreemptGroup(a, c, &groups[i]) {
			p.indexContainers(owner)
		}
	}
	return owner.endEntry > 0
}

// canPreemptGroup reports whether c lets the ask preempt a container of group, together
// with the rest of its gang if it has one.
func (p *preemptionPass) canPreemptGroup(a *ask, c entitlement, group *containerGroup) bool {
	owner := group.owner.app
	if !p.mayPreemptFrom(a, c, owner, group.size) {
		return false
	}
	if !p.state.Ask(group.ask).Spec.Gang {
		return p.canPreemptFrom(a, c, owner, group.size)
	}
	gang := p.getGangs(owner)[group.ask]
	return gang != nil && p.canPreempt(a, c, gang)
}

// indexContainers adds an entry for each container of owner.
func (p *preemptionPass) indexContainers(owner *victimApp) {
	x, containerIndex := p.victimIndex, owner.app.containerIndex
	owner.firstEntry = len(x.entries)
	for _, c := range containerIndex.containers {
		list := &x.entriesByNode[c.node]
		x.entries = append(x.entries, victimEntry{c.id, &containerIndex.groups[c.group], c.node, list.head})
		list.head = int32(len(x.entries) - 1)
	}
	owner.endEntry = len(x.entries)
	clear(p.victimsBySubtree) // its lists lack the new entries
}

// couldFitAfterPreemption reports whether the ask would fit on a node if every container
// that it may preempt there ended. Each is checked alone, so this is a necessary
// condition for a plan, and one that fetches no container from the state. The projected
// usage must not have changed since indexVictimsForAsk was called for the ask.
func (p *planner) couldFitAfterPreemption(id fsm.NodeID) bool {
	x, available := p.victimIndex, p.getProjectedUnused(id)
	for i := x.entriesByNode[id].head; !p.ask.size.FitsIn(available); i = x.entries[i].next {
		if i == 0 {
			return false
		}
		group := x.entries[i].group
		if group.checkedAtSeq != x.searchSeq {
			group.checkedAtSeq = x.searchSeq
			group.isPreemptable = group.owner.eligibleAtSeq == x.searchSeq && p.canPreemptGroup(p.ask, p.entitlement, group)
		}
		if group.isPreemptable {
			available = available.Add(group.size)
		}
	}
	return true
}

// listVictims returns the victims of the indexed containers on n, sorted by compareVictims.
// After indexVictimsForAsk, they include all that its ask may preempt there.
func (p *preemptionPass) listVictims(n *node) []*victim {
	x := p.victimIndex
	list := &x.entriesByNode[n.ID]
	if list.head == 0 {
		return nil
	}
	victims := x.victimsByNode[n.ID]
	if list.fetchedHead == 0 {
		victims = nil // they are from an earlier pass
	}
	if list.fetchedHead != list.head {
		for i := list.head; i != list.fetchedHead; i = x.entries[i].next {
			victims = p.appendIndexedVictim(victims, &x.entries[i])
		}
		victims = sortVictims(victims)
		list.fetchedHead, x.victimsByNode[n.ID] = list.head, victims
	}
	return victims
}

// appendIndexedVictim fetches the container of entry, and passes it to appendVictim.
func (p *preemptionPass) appendIndexedVictim(victims []*victim, entry *victimEntry) []*victim {
	owner := entry.group.owner.app
	c, _ := p.state.Container(owner.App, entry.id)
	return p.appendVictim(victims, owner, &c)
}
