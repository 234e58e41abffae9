package scheduler

import (
	"fmt"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
)

// These convert other work to the budget of Plan.
const (
	stepsPerDecision = 8 // about how many steps take as long as executing one decision
	visitsPerStep    = 4 // about how many nodes, asks or containers a search examines in the time of one step
)

// A Scheduler makes the decisions for one state. It must be the only caller of that
// state's TakeChanges, and is not safe for concurrent use.
type Scheduler struct {
	state  *fsm.State
	*index // nil until it is first needed

	// The progress of the current call to Plan.
	decisions       []*record.Command
	budgetUsed      int // one per container granted, and one per other decision
	stepCount       int
	resolutionCount int // see resolveDependency

	truncatedPlanCount int       // consecutive calls to Plan that reached the step limit
	nodeIDBuffer       [1]uint32 // backs the result of findNodesForGrant
}

// New returns a scheduler for state.
func New(state *fsm.State) *Scheduler { return &Scheduler{state: state} }

// Plan makes the decisions that are due at the state's time, executes them on the state
// and returns them. It stops early, and sets hasMore, after about budget decisions or
// an equivalent amount of work on asks that got nothing.
func (s *Scheduler) Plan(budget int) (decisions []*record.Command, hasMore bool) {
	if s.state.Root().AppCount == 0 && (s.index == nil || !s.state.Capacity.Equal(s.capacity)) {
		// With no apps there is nothing to decide. Dropping the index lets thousands
		// of nodes register without an update for each.
		s.state.TakeChanges()
		s.index = nil
		return nil, false
	}
	s.decisions, s.budgetUsed, s.stepCount, s.resolutionCount = nil, 0, 0, 0
	s.syncIndex()
	s.enforceTimeLimits(budget)
	isIdle := s.scheduleUntilIdle(budget)
	if isIdle && s.runTimedWork() {
		isIdle = s.scheduleUntilIdle(budget)
	}
	_, hasResolvableEdge := s.state.FindResolvableEdge()
	return s.decisions, !isIdle || hasResolvableEdge
}

// BuildIndex builds or updates the index, which the next call to any other method would
// otherwise do first. It returns the number of nodes and asks indexed.
func (s *Scheduler) BuildIndex() int {
	s.syncIndex()
	return len(s.nodes.byID) + s.asks.len
}

// NextPlanTime returns when Plan should next be called if the state does not change
// first, or fsm.Never. It is valid after a call to Plan that did not set hasMore.
func (s *Scheduler) NextPlanTime() fsm.Time {
	if s.index == nil {
		return fsm.Never
	}
	return min(s.timers.nextExpiry(), s.nextReviewTime(), s.state.NextTimeLimitAction())
}

// scheduleUntilIdle runs steps until there is nothing left to do or budget is spent,
// and reports whether there is nothing left to do.
func (s *Scheduler) scheduleUntilIdle(budget int) bool {
	for ; s.budgetUsed < budget; s.stepCount++ {
		// Inputs may wake the same asks before every Plan. The step limit doubles each
		// time that it is reached, so that the asks behind those are reached eventually.
		if (s.stepCount>>s.truncatedPlanCount)/stepsPerDecision >= budget {
			s.truncatedPlanCount++
			return false
		}
		if !s.step() {
			s.truncatedPlanCount = 0
			s.waits.capacityQueues.clearSignals()
			return true
		}
	}
	s.truncatedPlanCount = 0
	return false
}

// step does the most urgent unit of work, and reports whether there was any.
func (s *Scheduler) step() bool {
	root := s.queues.root
	switch {
	case s.resolveDependency():
	case s.stepAdmission():
	case s.stepOverheadMasters():
	case !s.waits.holderOrder.IsEmpty():
		if a := s.waits.holderOrder.First().Item(); a.holderWaitQueue != nil {
			s.waits.capacityQueues.wakeHolder(a)
		} else {
			s.scheduleHolder(a)
		}
	case root.waitingAskCount == 0 || s.nodes.all.findBest(clampToOneUnit(root.minAskSize), nil) == nil:
		// No node has enough free resources for any waiting ask even to reserve it.
		return s.tryBackfill(nil)
	case s.waits.capacityQueues.wakeNextAsk(&root.order):
	case !root.order.runnable.IsEmpty():
		s.scheduleAsk(root.order.runnable.First().Item())
	default:
		return s.tryBackfill(nil)
	}
	return true
}

// executeDecision executes command on the state, adds it to the result of Plan and
// updates the index. A command that ends a container can replace s.index.
func (s *Scheduler) executeDecision(command *record.Command) {
	if _, err := s.state.Execute(command); err != nil {
		// Continuing would repeat the same decision forever. The proposer recovers from the panic.
		panic(fmt.Sprintf("scheduler: the state machine rejected decision %v: %v", command, err))
	}
	s.decisions = append(s.decisions, command)
	s.budgetUsed += max(1, len(command.GetGrant().GetNodes()))
	s.applyChanges(s.state.TakeChanges())
}

func (s *Scheduler) executeDecisions(commands []*record.Command) {
	for _, command := range commands {
		s.executeDecision(command)
	}
}
