package scheduler

import (
	"cmp"
	"slices"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/resource"
)

// A victim is the unit of preemption: one container, or all the live containers of one
// gang ask, whichever grants they came from.
type victim struct {
	id       fsm.ContainerID // of its newest member
	owner    *app
	size     resource.Vector // of all its members
	priority int32           // of its ask
	cost     preemptionCost

	members      []victimMember
	memberBuffer [1]victimMember // backs members unless it is a gang

	// Only for a gang.
	nodes      []*node
	sizeByNode map[*node]resource.Vector
}

type victimMember struct {
	id             fsm.ContainerID
	node           *node
	size           resource.Vector
	noticeDeadline fsm.Time // fsm.Never if it has no notice
}

func (v *victim) isGang() bool { return v.sizeByNode != nil }

// sizeOn returns the resources that v uses on n.
func (v *victim) sizeOn(n *node) resource.Vector {
	switch {
	case v.isGang():
		return v.sizeByNode[n]
	case v.members[0].node == n:
		return v.size
	}
	return resource.Vector{}
}

// A preemptionCost is what preempting some victims loses. Costs are compared field by field.
type preemptionCost struct {
	masterCount   int64
	shareDeficit  int64 // the part of dominantShare that takes the victims' apps below their shares
	dominantShare int64 // of the cluster, out of resource.FullShare
	gangCount     int64 // in units of 1/oneGang, so that it can be divided
	// runningTimeMs is 1 + the age of each running task. It is 0 for a container that is
	// idle or already has a notice.
	runningTimeMs int64
}

const oneGang = 1 << 20

func (c preemptionCost) add(other preemptionCost) preemptionCost {
	return preemptionCost{
		c.masterCount + other.masterCount, c.shareDeficit + other.shareDeficit, c.dominantShare + other.dominantShare,
		c.gangCount + other.gangCount, c.runningTimeMs + other.runningTimeMs,
	}
}

// divide returns the cost for each of count containers. A master is never divided.
func (c preemptionCost) divide(count int64) preemptionCost {
	return preemptionCost{c.masterCount, c.shareDeficit / count, c.dominantShare / count, c.gangCount / count, c.runningTimeMs / count}
}

func (c preemptionCost) compare(other preemptionCost) int {
	return cmp.Or(
		cmp.Compare(c.masterCount, other.masterCount),
		compareShares(c.shareDeficit, other.shareDeficit),
		compareShares(c.dominantShare, other.dominantShare),
		cmp.Compare(c.gangCount, other.gangCount),
		cmp.Compare(c.runningTimeMs, other.runningTimeMs),
	)
}

// compareShares compares two sums of fractions, without their rounding errors. The unit is
// odd, so that no simple fraction of resource.FullShare is on the boundary between two.
func compareShares(a, b int64) int {
	const unit = shareTolerance + 7
	return cmp.Compare((a+unit/2)/unit, (b+unit/2)/unit)
}

// compareVictims defines the order in which victims are selected: by cost, except that
// of the running time only whether it is 0 counts, then lowest priority, then newest.
func compareVictims(a, b *victim) int {
	costA, costB := a.cost, b.cost
	costA.runningTimeMs, costB.runningTimeMs = min(costA.runningTimeMs, 1), min(costB.runningTimeMs, 1)
	if costA != costB {
		if order := costA.compare(costB); order != 0 {
			return order
		}
	}
	return cmp.Or(cmp.Compare(a.priority, b.priority), cmp.Compare(b.id, a.id))
}

// sortVictims sorts victims by compareVictims, and removes the repetitions of each gang.
func sortVictims(victims []*victim) []*victim {
	slices.SortFunc(victims, compareVictims)
	return slices.Compact(victims)
}

// appendVictim appends the victim that includes c, a container of owner, unless c will end anyway.
func (p *preemptionPass) appendVictim(victims []*victim, owner *app, c *fsm.Container) []*victim {
	if p.isEnding(c) {
		return victims
	}
	askSpec := p.state.Ask(c.Ask).Spec
	if askSpec.Gang {
		return append(victims, p.getGangs(owner)[c.Ask])
	}
	v := &victim{owner: owner, priority: askSpec.Priority}
	v.members = v.memberBuffer[:0]
	p.addMember(v, c)
	p.setShareCosts(v)
	return append(victims, v)
}

// getGangs returns the victim for each gang of owner that has a member that is not ending.
func (p *preemptionPass) getGangs(owner *app) map[fsm.AskID]*victim {
	gangs, isCached := p.gangsByApp[owner]
	if isCached {
		return gangs
	}
	gangs = map[fsm.AskID]*victim{}
	for c := range p.state.ContainersAfter(owner.App, 0) {
		if p.isEnding(&c) || !p.state.Ask(c.Ask).Spec.Gang {
			continue
		}
		v, n := gangs[c.Ask], p.nodes.byID[c.Node]
		if v == nil {
			v = &victim{
				owner: owner, priority: p.state.Ask(c.Ask).Spec.Priority,
				cost: preemptionCost{gangCount: oneGang}, sizeByNode: map[*node]resource.Vector{},
			}
			gangs[c.Ask] = v
		}
		if _, isListed := v.sizeByNode[n]; !isListed {
			v.nodes = append(v.nodes, n)
		}
		v.sizeByNode[n] = v.sizeByNode[n].Add(c.Size)
		p.addMember(v, &c)
	}
	for _, v := range gangs {
		p.setShareCosts(v)
	}
	p.gangsByApp[owner] = gangs
	return gangs
}

// isEnding reports whether c has ended, is stopping, or is on a draining node.
func (p *preemptionPass) isEnding(c *fsm.Container) bool {
	return c.Ended || c.Stopping() || p.nodes.byID[c.Node].Draining()
}

// addMember adds c to v. It must be newer than the other members.
func (p *preemptionPass) addMember(v *victim, c *fsm.Container) {
	member := victimMember{c.ID, p.nodes.byID[c.Node], c.Size, fsm.Never}
	if c.HasPreemptionNotice() {
		member.noticeDeadline = c.Termination.Deadline
	} else if c.Task != nil {
		v.cost.runningTimeMs += 1 + p.state.Now - c.TaskChangedAt
	}
	if c.ID == v.owner.Master {
		v.cost.masterCount++
	}
	v.id, v.size, v.members = c.ID, v.size.Add(c.Size), append(v.members, member)
}

// setShareCosts completes the cost of v, once it has all its members.
func (p *preemptionPass) setShareCosts(v *victim) {
	shares := p.getShares()
	v.cost.dominantShare = v.size.DominantShare(shares.capacity)
	remainingShare := v.owner.usage.Used.Sub(v.size).DominantShare(shares.capacity)
	v.cost.shareDeficit = min(max(0, shares.getAppShare(v.owner)-remainingShare), v.cost.dominantShare)
}

// listVictimsWithNotice returns the victims that have a preemption notice on n, sorted by
// compareVictims. It reads the state directly, so a pass that only revalidates
// reservations never fills the victim index.
func (p *preemptionPass) listVictimsWithNotice(n *node) (victims []*victim) {
	for owner, c := range p.scheduler.containersOn(n, hasNotice) {
		victims = p.appendVictim(victims, owner, &c)
	}
	return sortVictims(victims)
}
