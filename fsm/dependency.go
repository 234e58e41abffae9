package fsm

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"iter"

	"github.com/tidwall/btree"

	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// A dependencyGraph holds the unresolved dependencies between apps. An edge is added only to an app
// that already exists, from one that is being submitted, so the graph has no cycles.
//
// An app that becomes done only records its outcome here. Each of its edges is then resolved by a
// separate command, so no entry does work in proportion to the number of dependents.
type dependencyGraph struct {
	edges btree.Map[string, DependencyEdge]        // by edgeKey
	done  btree.Map[AppID, *record.DoneDependency] // the done apps that have edges; values are immutable
}

// A DependencyEdge records that Dependent waits for Dependency to be done.
type DependencyEdge struct {
	Dependency, Dependent AppID
	RequiresSuccess       bool
}

// edgeKey sorts by dependency, and then by dependent.
func edgeKey(dependency, dependent AppID) string {
	var key [16]byte
	binary.BigEndian.PutUint64(key[:8], uint64(dependency))
	binary.BigEndian.PutUint64(key[8:], uint64(dependent))
	return string(key[:])
}

func (g *dependencyGraph) clone() dependencyGraph {
	return dependencyGraph{*g.edges.Copy(), *g.done.Copy()}
}

// findFirstEdge returns the edge to dependency from its oldest dependent.
func (g *dependencyGraph) findFirstEdge(dependency AppID) (_ DependencyEdge, exists bool) {
	for edge := range valuesFrom(&g.edges, edgeKey(dependency, 0)) {
		return edge, edge.Dependency == dependency
	}
	return DependencyEdge{}, false
}

// recordOutcome makes the edges to app, which must be done, resolvable.
func (g *dependencyGraph) recordOutcome(app *App) {
	if _, hasEdges := g.findFirstEdge(app.ID); hasEdges {
		g.done.Set(app.ID, &record.DoneDependency{Outcome: &spec.AppOutcome{App: uint64(app.ID), State: app.State}, CancelCause: app.CancelCause})
	}
}

// addEdge has no effect if the two apps already have an edge.
func (g *dependencyGraph) addEdge(dependent *App, edge DependencyEdge) {
	key := edgeKey(edge.Dependency, edge.Dependent)
	if _, exists := g.edges.Get(key); !exists {
		g.edges.Set(key, edge)
		dependent.PendingDependencyCount++
	}
}

// removeEdge has no effect if the two apps have no edge.
func (g *dependencyGraph) removeEdge(dependent *App, dependency AppID) {
	if _, existed := g.edges.Delete(edgeKey(dependency, dependent.ID)); !existed {
		return
	}
	dependent.PendingDependencyCount--
	if _, hasEdges := g.findFirstEdge(dependency); !hasEdges {
		g.done.Delete(dependency)
	}
}

// Blocked reports whether the app waits for a dependency. A blocked app is queued, and cannot be admitted.
func (a *App) Blocked() bool { return a.PendingDependencyCount > 0 }

// EligibleSince returns when the app began to compete for resources. It is valid unless the app is blocked.
func (a *App) EligibleSince() Time { return max(a.SubmittedAt, a.releasedAt) }

// PendingDependencies returns the edges from app, in the order of its spec.
func (s *State) PendingDependencies(app *App) (edges []DependencyEdge) {
	if !app.Blocked() {
		return nil
	}
	isListed := map[uint64]bool{}
	for id := range app.Spec.Dependencies() {
		if edge, exists := s.dependencies.edges.Get(edgeKey(AppID(id), app.ID)); exists && !isListed[id] {
			edges, isListed[id] = append(edges, edge), true
		}
	}
	return edges
}

// DependencyState returns the state of edge's dependency, even if that app has been evicted.
func (s *State) DependencyState(edge DependencyEdge) spec.AppState {
	if done, isDone := s.dependencies.done.Get(edge.Dependency); isDone {
		return done.Outcome.State
	}
	return s.App(edge.Dependency).State
}

// FindResolvableEdge returns an edge whose dependency is done, if there is one.
func (s *State) FindResolvableEdge() (_ DependencyEdge, exists bool) {
	if dependency, _, isAnyDone := s.dependencies.done.Min(); isAnyDone {
		return s.dependencies.findFirstEdge(dependency)
	}
	return DependencyEdge{}, false
}

// checkDependencies rejects a submission that depends on an app whose outcome cannot be known.
func (s *State) checkDependencies(submitted *spec.App) error {
	for number, requiresSuccess := range submitted.Dependencies() {
		switch id := AppID(number); {
		case s.App(id) != nil:
		case id > s.lastIDs.app:
			return rejectf(NotFound, "cannot depend on unknown app %s; `bobbin app list` shows the apps", id)
		case s.isAppIDClaimed(id):
			return rejectf(FailedPrecondition, "cannot depend on %s, which has not been submitted yet; submit it first", id)
		case requiresSuccess:
			return rejectf(NotFound, "cannot depend on the success of %s: it has ended, and its outcome is no longer retained; "+
				"check its results, and submit again without that dependency", id)
		}
	}
	return nil
}

// addDependencies adds an edge for each dependency of a new app that is not already satisfied.
func (s *State) addDependencies(app *App) {
	for id, requiresSuccess := range app.Spec.Dependencies() {
		dependency := s.App(AppID(id))
		if dependency == nil || dependency.Done() && isSatisfiedBy(dependency.State, requiresSuccess) {
			continue
		}
		s.dependencies.addEdge(app, DependencyEdge{dependency.ID, app.ID, requiresSuccess})
		if dependency.Done() {
			s.dependencies.recordOutcome(dependency)
		}
	}
}

func isSatisfiedBy(finalState spec.AppState, requiresSuccess bool) bool {
	return !requiresSuccess || finalState == spec.AppState_APP_STATE_SUCCEEDED
}

// removeDependencies removes the edges from an app that has ended.
func (s *State) removeDependencies(app *App) {
	for id := range app.Spec.Dependencies() {
		s.dependencies.removeEdge(app, AppID(id))
	}
}

func (s *State) applyResolveDependency(command *record.DependencyEdge) error {
	dependency, dependent := AppID(command.GetDependency()), AppID(command.GetDependent())
	edge, exists := s.dependencies.edges.Get(edgeKey(dependency, dependent))
	done, isDone := s.dependencies.done.Get(dependency)
	switch {
	case !exists:
		return rejectf(NotFound, "%s does not wait for %s", dependent, dependency)
	case !isDone:
		return rejectf(FailedPrecondition, "cannot resolve the dependency of %s on %s, which is not done", dependent, dependency)
	}
	app := s.editApp(dependent)
	if !isSatisfiedBy(done.Outcome.State, edge.RequiresSuccess) {
		app.CancelCause = cmp.Or(done.CancelCause, done.Outcome)
		s.endApp(app, spec.AppState_APP_STATE_KILLED, formatCancelMessage(dependency, app.CancelCause), 0)
		return nil
	}
	if s.dependencies.removeEdge(app, dependency); !app.Blocked() {
		s.releaseApp(app)
	}
	return nil
}

// releaseApp starts the waiting times of an app that is no longer blocked.
func (s *State) releaseApp(app *App) {
	app.releasedAt = s.Now
	s.recordUntimedApp(app)
	for id := range valuesFrom(&app.asks, "") {
		ask := s.editAsk(id)
		ask.WaitingSince, ask.ServedAt = s.Now, s.Now
	}
}

// formatCancelMessage names the direct dependency and the root cause, so its length does not depend on
// that of the chain. The text is replicated state.
func formatCancelMessage(dependency AppID, cause *spec.AppOutcome) string {
	outcome := "failed"
	if cause.State == spec.AppState_APP_STATE_KILLED {
		outcome = "was killed"
	}
	if AppID(cause.App) == dependency {
		return fmt.Sprintf("cancelled because its dependency %s %s", dependency, outcome)
	}
	return fmt.Sprintf("cancelled because its dependency %s was cancelled after %s %s", dependency, AppID(cause.App), outcome)
}

// Proto returns the edge as it is stored, and as the command that resolves it.
func (e DependencyEdge) Proto() *record.DependencyEdge {
	return &record.DependencyEdge{Dependency: uint64(e.Dependency), Dependent: uint64(e.Dependent), RequiresSuccess: e.RequiresSuccess}
}

// snapshotItems yields the items of the graph, which must follow those of the apps.
func (g *dependencyGraph) snapshotItems() iter.Seq[*record.Item] {
	return func(yield func(*record.Item) bool) {
		newEdgeItem := func(edge DependencyEdge) *record.Item {
			return &record.Item{Item: &record.Item_DependencyEdge{DependencyEdge: edge.Proto()}}
		}
		if yieldAll(yield, valuesFrom(&g.edges, ""), newEdgeItem) {
			yieldAll(yield, valuesFrom(&g.done, 0), func(done *record.DoneDependency) *record.Item {
				return &record.Item{Item: &record.Item_DoneDependency{DoneDependency: done}}
			})
		}
	}
}

func (l *loader) addDependencyEdge(r *record.DependencyEdge) error {
	dependent := l.App(AppID(r.Dependent))
	if dependent == nil {
		return fmt.Errorf("a dependency edge refers to unknown app %d", r.Dependent)
	}
	l.dependencies.addEdge(dependent, DependencyEdge{AppID(r.Dependency), dependent.ID, r.RequiresSuccess})
	return nil
}

func (c *checker) checkDependencyGraph() {
	edgeCounts, doneDependencies := map[AppID]int{}, map[AppID]bool{}
	for edge := range valuesFrom(&c.dependencies.edges, "") {
		edgeCounts[edge.Dependent]++
		dependency := c.App(edge.Dependency)
		isDone := dependency == nil || dependency.Done()
		if done, hasOutcome := c.dependencies.done.Get(edge.Dependency); hasOutcome != isDone || hasOutcome && !done.Outcome.GetState().Ended() {
			c.failf("%s: done is %t, but its outcome as a dependency is %v", edge.Dependency, isDone, done)
		}
		if isDone {
			doneDependencies[edge.Dependency] = true
		}
	}
	c.checkCount("cluster", "done dependency count", c.dependencies.done.Len(), len(doneDependencies))
	for app := range c.Apps() {
		if listedCount := len(c.PendingDependencies(app)); app.PendingDependencyCount != edgeCounts[app.ID] || listedCount != edgeCounts[app.ID] {
			c.failf("%s: pending dependency count is %d, of which its spec lists %d, expected %d", app.ID, app.PendingDependencyCount, listedCount, edgeCounts[app.ID])
		}
		if app.Blocked() && (app.State != spec.AppState_APP_STATE_QUEUED || app.Counters.Granted > 0 || app.ReservationCount > 0) {
			c.failf("%s: blocked in state %s, with %d grants and %d reservations", app.ID, app.State.Label(), app.Counters.Granted, app.ReservationCount)
		}
	}
}
