package scheduler

import (
	"maps"
	"slices"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/scheduler/internal/rankheap"
)

// An ask is the scheduler's view of an fsm.Ask. An ask is added to the index when it
// first has pending containers, or at once if it is for a master. A change to its spec
// replaces it.
type ask struct {
	*fsm.Ask // nil once it is removed from the index
	id       fsm.AskID
	owner    *app

	isWaiting               bool // see shouldWait
	isRequested, isFeasible bool // see updateAskFeasibility
	hasReservations         bool
	isOverdue               bool  // see overdue.go
	wasHolder               bool  // isHolder at the last refresh
	fitsEmptyCluster        bool  // caches canFitEmptyCluster(containersPerGrant)
	containersPerGrant      int64 // the pending count for a gang, and otherwise 1
	preemptingCount         int   // the number of its reservations that preempt
	// satisfiedNodes is a sorted superset of the nodes on which one of its reservations
	// is satisfied. Readers check each entry and drop the stale ones.
	satisfiedNodes []fsm.NodeID

	// See forecast.go and quota_hold.go.
	forecast               forecast // of its reservations; valid after updateForecasts
	isForecastStale        bool
	quotaHold              *fsm.QuotaHold // nil unless it is waiting
	quotaForecast          forecast
	isQuotaForecastCurrent bool

	generation        uint64             // incremented by each wake; see waitEntry
	holderWaitQueue   *capacityWaitQueue // where it waits after leaving the holder order, or nil
	runnableWaitQueue *capacityWaitQueue // where it waits after leaving the runnable tree, or nil

	// Derived from indexedSpec when the ask is added.
	indexedSpec   *spec.Ask
	size          resource.Vector // of one container
	sizeClass     int             // an index into index.sizeClasses
	isGang        bool
	requiredPools []*nodePool // one for each required label and capability
	pool          *nodePool   // the pool to search: a superset of the nodes that it may use
	avoidedNodes  set[string] // by name; nil if there are none
	locality      locality

	order         orderElements
	holderElement rankheap.Element[ask]  // in waitSets.holderOrder, or in holderWaitQueue
	localityTimer *rankheap.Element[ask] // these four are nil until they are first set
	holderTimer   *rankheap.Element[ask]
	overdueTimer  *rankheap.Element[ask]
	stallTimer    *rankheap.Element[ask]
	userElement   *rankheap.Element[ask] // in user.waitingAsks; nil unless the leaf has a user_share

	masterUsage masterUsage // a master's contribution to its user's and queues' masterUsage
}

// refreshAsk adds, updates or removes the index's ask with the given ID to match the
// state, and wakes it.
func (s *Scheduler) refreshAsk(id fsm.AskID) {
	stored, a := s.state.Ask(id), s.asks.get(id)
	if a != nil && (stored == nil || stored.Spec != a.indexedSpec) {
		s.removeAsk(a)
		a = nil
	}
	if a == nil {
		if stored == nil || s.apps.get(stored.App) == nil || stored.Pending() == 0 && !stored.Master {
			return
		}
		a = s.addAsk(stored)
	}
	a.Ask, a.owner.isPendingDemandCached = stored, false

	containersPerGrant := int64(1)
	if a.isGang {
		containersPerGrant = max(1, a.Pending())
	}
	if containersPerGrant != a.containersPerGrant {
		a.containersPerGrant, a.fitsEmptyCluster = containersPerGrant, a.canFitEmptyCluster(containersPerGrant)
	}
	if a.Master {
		s.queues.setMasterUsage(a, a.computeMasterUsage())
	}
	if a.isOverhead() {
		s.overheadMasters.updateAsk(a)
	}
	s.setAskWaiting(a, a.shouldWait())
	s.admission.updateAskFeasibility(a)
	s.updateHolder(a, a.HeldReservations)
	a.updateNextGrant(s.capacity)
	a.updateWaitingTree()
	s.updateOverdue(a)
	s.updateLocalityLevel(a)
	a.wake()
}

func (s *Scheduler) addAsk(stored *fsm.Ask) *ask {
	askSpec := stored.Spec
	a := &ask{
		Ask: stored, id: stored.ID, owner: s.apps.get(stored.App),
		indexedSpec: askSpec, size: stored.Size, isGang: askSpec.Gang,
	}
	a.order = a.owner.order.newChild(a)
	a.order.setKey(newFIFOKey(askSpec.Priority, a.id))
	a.sizeClass = s.sizeClasses.classify(a)
	a.holderElement = s.waits.holderOrder.NewChild(a)
	if a.owner.leaf.config.HasUserShare() {
		a.userElement = new(a.owner.user.waitingAsks.NewChild(a))
	}
	if len(askSpec.Require) > 0 {
		for _, name := range slices.Sorted(maps.Keys(askSpec.Require)) {
			a.requiredPools = append(a.requiredPools, s.nodes.getPool(poolKey{name, askSpec.Require[name]}))
		}
	}
	for _, capability := range askSpec.RequiredCapabilities() {
		a.requiredPools = append(a.requiredPools, s.nodes.getPool(newCapabilityKey(capability)))
	}
	a.pool = s.nodes.findSmallestPool(a.requiredPools)
	if len(askSpec.Avoid) > 0 {
		a.avoidedNodes = set[string]{}
		for _, name := range askSpec.Avoid {
			a.avoidedNodes.add(name)
		}
	}
	a.locality = s.nodes.resolveLocality(askSpec)
	s.asks.add(a.id, a)
	a.owner.asks.add(a)
	return a
}

func (s *Scheduler) removeAsk(a *ask) {
	s.setAskWaiting(a, false)
	a.updateWaitingTree()
	s.updateOverdue(a)
	s.queues.setMasterUsage(a, masterUsage{})
	a.updateNextGrant(s.capacity)
	s.updateLocalityLevel(a)
	s.updateHolder(a, nil)
	a.Ask, a.owner.isPendingDemandCached = nil, false
	s.admission.updateAskFeasibility(a)
	if a.isOverhead() {
		s.overheadMasters.updateAsk(a)
	}
	a.wake() // it is neither waiting nor a holder now, so this dequeues it everywhere
	a.owner.asks.setMembership(a, false)
	s.asks.remove(a.id)
}

// setAskWaiting sets a.isWaiting and updates every count of waiting asks.
func (s *Scheduler) setAskWaiting(a *ask, isWaiting bool) {
	if a.isWaiting == isWaiting {
		return
	}
	delta := -1
	if a.isWaiting = isWaiting; isWaiting {
		delta = +1
	}
	leaf := a.owner.leaf
	leaf.addWaitingAsk(a.size, delta)
	a.owner.waitingAskCount += delta
	if leaf.config.PreemptAfterMs != nil {
		s.waits.preemptionEnabledAskCount += delta
	}
}

// grantSize returns the total resources of the ask's next grant.
func (a *ask) grantSize() resource.Vector {
	if a.containersPerGrant == 1 {
		return a.size
	}
	return a.size.Times(a.containersPerGrant)
}

// reservedSize returns the total resources of the ask's reservations.
func (a *ask) reservedSize() resource.Vector { return a.size.Times(int64(len(a.HeldReservations))) }

func getAskID(a *ask) fsm.AskID { return a.id }
