package pool

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// planUpdate decides which tasks to start, which containers to release and which asks to send.
// nextPlanTime is when to plan again if nothing else changes first, or zero if there is no need to.
func (s *poolState) planUpdate(now time.Time) (update *spec.Update, nextPlanTime time.Time) {
	if s.appEnded {
		return &spec.Update{}, time.Time{}
	}
	for _, g := range s.sortGroups() {
		for len(g.restartTimes) > 0 && s.checkDeadline(g.restartTimes[0], now) {
			g.restartTimes = g.restartTimes[1:]
		}
		s.updateReadyRetries(g, now)
		s.updatePlacement(g, now)
		s.updateWaitingSince(g, now)
		s.releaseExcessContainers(g)
		if g.gang != nil {
			s.updateGangRetry(g.gang, now)
			s.startGang(g, now)
		}
	}
	s.matchIdleContainers(now)
	s.releaseIdleContainers(now)
	s.preemptLowerPriority(now)
	for _, g := range s.sortGroups() {
		s.updateWaitingSince(g, now)
		s.requestUsableNodes(g, now)
		s.updateAvoidedNodes(g, now)
		s.updateAsk(g)
	}
	update, nextPlanTime = s.pendingUpdate, s.nextPlanTime
	s.pendingUpdate, s.nextPlanTime = &spec.Update{}, time.Time{}
	return update, nextPlanTime
}

// checkDeadline reports whether deadline has been reached. If it has not, checkDeadline makes sure
// that s.nextPlanTime is no later than deadline.
func (s *poolState) checkDeadline(deadline, now time.Time) (reached bool) {
	if deadline.After(now) && (s.nextPlanTime.IsZero() || deadline.Before(s.nextPlanTime)) {
		s.nextPlanTime = deadline
	}
	return !deadline.After(now)
}

// updateWaitingSince starts g's wait and preemption timers when it begins to need containers, and
// clears g.waitingSince when it no longer does.
func (s *poolState) updateWaitingSince(g *groupState, now time.Time) {
	if g.countStartableTasks() == 0 && g.gang == nil {
		g.waitingSince = time.Time{}
	} else if g.waitingSince.IsZero() {
		g.waitingSince, g.nextPreemptionTime, g.preemptionRounds = now, now.Add(s.options.PreemptAfter), 0
	}
}

// releaseExcessContainers releases what g holds beyond g.maxContainers: first idle containers and
// then, only if g has a replicaTask, those of its newest tasks.
func (s *poolState) releaseExcessContainers(g *groupState) {
	excessCount := g.countRetainedContainers() - g.maxContainers
	if excessCount <= 0 {
		return
	}
	releasable := s.idleContainers
	if g.replicaTask != nil {
		releasable = s.containers
	}
	candidates := listReleaseCandidates(releasable, func(c *containerState) bool { return c.group == g })
	for _, c := range candidates[:min(excessCount, len(candidates))] {
		s.releaseContainer(c)
	}
}

// releaseIdleContainers releases the containers that matchIdleContainers left idle, once
// Options.IdleTimeout has passed and down to each group's minContainers. It immediately releases a
// container that its own group cannot use.
func (s *poolState) releaseIdleContainers(now time.Time) {
	compareIdleSince := func(a, b *containerState) int {
		return cmp.Or(a.lastTransition.Compare(b.lastTransition), cmp.Compare(a.ID, b.ID))
	}
	for _, c := range slices.SortedFunc(maps.Values(s.idleContainers), compareIdleSince) {
		g := c.group
		if !g.canRunIn(c, now) || g.countRetainedContainers() > g.minContainers && s.checkDeadline(c.lastTransition.Add(s.options.IdleTimeout), now) {
			s.releaseContainer(c)
		}
	}
}

// releaseContainer adds the release of c to s.pendingUpdate, unless c is already released.
func (s *poolState) releaseContainer(c *containerState) {
	if !c.released {
		delete(s.idleContainers, c.ID)
		c.released = true
		c.group.releasedCount++
		s.pendingUpdate.Releases = append(s.pendingUpdate.Releases, c.ID)
	}
}

// updateAsk adds g's ask to s.pendingUpdate if that changes what is pending in the cluster. Once
// the ask has been sent in full, only its key and total are sent.
func (s *poolState) updateAsk(g *groupState) {
	total := g.grantedTotal + uint64(g.countMissingContainers())
	if total == max(g.requestedTotal, g.grantedTotal) && (g.askSent || total == g.grantedTotal) {
		return
	}
	ask := &spec.Ask{Key: g.ask.Key}
	if !g.askSent {
		ask = g.ask.CloneVT()
		ask.Avoid = append(ask.Avoid, g.placement.avoidedNodes...)
	}
	ask.Total, g.requestedTotal, g.askSent = total, total, true
	s.pendingUpdate.Asks = append(s.pendingUpdate.Asks, ask)
}

// listReleaseCandidates returns the unreleased containers that pass filter, ordered by how little
// work their release loses: idle ones first, then by ascending priority, then newest first.
func listReleaseCandidates(containers map[uint64]*containerState, filter func(*containerState) bool) []*containerState {
	var candidates []*containerState
	for _, c := range containers {
		if !c.released && filter(c) {
			candidates = append(candidates, c)
		}
	}
	slices.SortFunc(candidates, func(a, b *containerState) int {
		if busy := a.task != nil; busy != (b.task != nil) {
			if busy {
				return 1
			}
			return -1
		}
		return cmp.Or(cmp.Compare(a.group.ask.Priority, b.group.ask.Priority), b.lastTransition.Compare(a.lastTransition), cmp.Compare(b.ID, a.ID))
	})
	return candidates
}
