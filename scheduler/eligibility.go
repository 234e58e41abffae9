package scheduler

import (
	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// An eligibility records whether an ask competes for resources, and if not, why not.
// An ineligible ask stays pending, but it reserves nothing and never preempts.
type eligibility int

const (
	eligible eligibility = iota

	// The app cannot use containers now.
	appNotRunning
	masterNotRunning
	reportBacklogFull

	// The ask could not be granted even in an empty cluster.
	exceedsNodeCapacity
	exceedsHardLimit
)

// shouldWait reports whether the ask has pending containers and competes for them in scheduling order.
func (a *ask) shouldWait() bool {
	return a.Pending() > 0 && !a.isOverhead() && a.checkEligibility() == eligible
}

func (a *ask) checkEligibility() eligibility {
	switch lifecycle := a.owner.lifecycle; {
	case lifecycle.state != spec.AppState_APP_STATE_RUNNING:
		return appNotRunning
	case !a.Master && !a.owner.isReady:
		return masterNotRunning
	case !a.Master && lifecycle.isReportBacklogFull:
		return reportBacklogFull
	}
	return a.checkFeasibility()
}

// checkFeasibility is the part of checkEligibility that depends on the size of the ask.
func (a *ask) checkFeasibility() eligibility {
	switch {
	case !a.fitsEmptyCluster:
		return exceedsNodeCapacity
	case a.checkHardLimits(countNothing, a.computeMinUsage()) != nil:
		return exceedsHardLimit
	}
	return eligible
}

// computeMinUsage returns the least that the app uses once the ask gets its next grant.
func (a *ask) computeMinUsage() resource.Vector {
	if a.Master {
		return a.size
	}
	return a.grantSize().Add(a.owner.masterContainer.Size)
}

// canFitEmptyCluster reports whether containerCount containers of the ask would fit on
// the nodes that it may use, if those ran nothing but its app's master.
func (a *ask) canFitEmptyCluster(containerCount int64) bool {
	if !a.size.FitsIn(a.pool.maxNodeCapacity) {
		return false
	}
	for _, n := range a.pool.nodes {
		if available := a.subtractOwnMaster(n, n.capacity); n.countsTowardCapacity && a.size.FitsIn(available) && a.allowsNode(n) {
			if containerCount -= min(a.size.CountIn(available), spec.MaxContainersPerNode); containerCount <= 0 {
				return true
			}
		}
	}
	return false
}
