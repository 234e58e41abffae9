package scheduler

// rescale recomputes everything that depends on the size of the cluster: limits, sort
// keys, the reservation cap and feasibility. It is much cheaper than rebuildIndex,
// because asks that wait for free resources stay dequeued. refreshNode has already
// signaled any resources that were added.
func (s *Scheduler) rescale(change nodeCapacityChange) {
	s.queues.resolveConfigs(s.capacity)
	s.queues.wakeAsksAtLimits()
	for a := range s.apps.all() {
		a.isPendingDemandCached = false
		a.invalidateQuotaForecasts(false)
		a.updateSortKey(s.capacity)
		a.user.updateSortKey(s.capacity)
		s.wakeReservationCapWaiters(a)
	}
	for a := range s.asks.all() {
		a.updateNextGrant(s.capacity)
		s.rescaleAsk(a, change)
		s.admission.updateAskFeasibility(a)
	}
}

// rescaleAsk refreshes the ask, and so wakes it, only if change could affect it.
func (s *Scheduler) rescaleAsk(a *ask, change nodeCapacityChange) {
	placementChanged := false
	if change.hasNewNodes {
		if pool := s.nodes.findSmallestPool(a.requiredPools); pool != a.pool {
			a.pool, placementChanged = pool, true
		}
		if a.locality.hasUnknownNode {
			a.locality, placementChanged = s.nodes.resolveLocality(a.indexedSpec), true
		}
	}
	if a.fitsEmptyCluster && change.hasShrunk || !a.fitsEmptyCluster && change.hasGrown {
		a.fitsEmptyCluster = a.canFitEmptyCluster(a.containersPerGrant)
	}
	// What a gang can reserve depends on the capacity of every node, and not only on
	// free resources. The timer of a holder depends on the largest node.
	if placementChanged || a.isGang || a.hasReservations && change.hasNewLargestNode || a.isWaiting != a.shouldWait() {
		s.refreshAsk(a.id)
	}
	a.updateWideHolders()
	s.updateOverdue(a)
}
