package scheduler

import "github.com/bobbin-sched/bobbin/fsm/record"

// A blocked app is not in the index, so it has no demand and costs the scheduler nothing.

// maxResolutionsPerPlan keeps the entries of a large release or cancellation short, and leaves most of
// each one's budget to the grants of other apps.
const maxResolutionsPerPlan = 256

// resolveDependency resolves one dependency on a done app, and reports whether it did.
func (s *Scheduler) resolveDependency() bool {
	edge, exists := s.state.FindResolvableEdge()
	if !exists || s.resolutionCount >= maxResolutionsPerPlan {
		return false
	}
	before := s.state.App(edge.Dependent)
	dependencyCount, queue := before.Spec.DependencyCount(), before.Queue
	lastUntimedApp := s.state.Queue(queue).LastUntimedApp
	s.executeDecision(&record.Command{Op: &record.Command_ResolveDependency{ResolveDependency: edge.Proto()}})
	s.resolutionCount++
	if s.state.App(edge.Dependent).Done() {
		s.resolutionCount += dependencyCount / stepsPerDecision // cancelling it removed its other edges
	} else if s.state.Queue(queue).LastUntimedApp != lastUntimedApp {
		s.applyLastUntimedApps()
	}
	return true
}
