package pool

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// A scenario is a job on nodes of two cores each, whose master retries tasks with a History.
type scenario struct {
	nodeCount, taskCount, retries int
	busyNode                      string // is usable, but is never granted
	// runTask returns how long a run takes and how it ends. CAUSE_LOST restarts its node.
	runTask func(index int, node string) (time.Duration, *spec.Exit)
}

type scenarioResult struct {
	nodesByTask map[int][]string // the node of each run
	failed      []int
	excluded    []string
	elapsed     time.Duration
}

// run runs the scenario in simulated time. The seed decides placement, jitter and container reuse.
func (sc scenario) run(t *testing.T, seed uint64) scenarioResult {
	t.Helper()
	const key, tick = "tasks", 100 * time.Millisecond
	f := newFixture(t, Options{}, 2, make([]string, sc.nodeCount)...)
	random, start := rand.New(rand.NewPCG(seed, 0)), f.now()
	result := scenarioResult{nodesByTask: map[int][]string{}}
	var nodes []string
	for i := range sc.nodeCount {
		nodes = append(nodes, fmt.Sprint("n", i+1))
	}
	buildTask := func(name string) *spec.Task {
		return &spec.Task{Name: name, Command: []string{"true"}, KeepContainer: seed%2 == 0}
	}
	group, history, nextIndex := f.defineGroup(&spec.Ask{Key: key, Resources: newCPUResources(1)}), &History{}, -1
	group.SetHistory(history)
	group.RunEach(sc.taskCount, func(Container) *spec.Task {
		nextIndex++
		return buildTask(strconv.Itoa(nextIndex))
	})

	failureCounts := map[int]int{}
	for doneCount := 0; doneCount < sc.taskCount; f.advanceTime(tick) {
		require.Less(t, f.now().Sub(start), 5*time.Minute, "seed %d: the job does not end", seed)
		for _, g := range f.poolState.takeStaleGroups() {
			f.poolState.setUsableNodes(g, nodes, len(nodes), nil, f.now())
		}
		for _, i := range random.Perm(2 * len(nodes)) {
			if node := nodes[i/2]; node != sc.busyNode && f.getAsk(key) != nil && !slices.Contains(f.getAsk(key).Spec.Avoid, node) {
				f.tryGrant(key, node)
			}
		}
		f.runRoundTrip()
		sc.endTasks(f)
		f.receiveMessage()
		for _, event := range f.filterEvents(TaskEnded) {
			index, _ := strconv.Atoi(event.Task.Name)
			result.nodesByTask[index] = append(result.nodesByTask[index], event.Container.Node)
			verdict := history.Record(event)
			for _, exclusion := range verdict.Exclusions {
				result.excluded = append(result.excluded, exclusion.Node)
			}
			if event.Failed() && !verdict.IsNodeFault {
				failureCounts[index]++
			}
			switch {
			case event.Outcome == spec.Outcome_OUTCOME_FINISHED:
				doneCount++
			case verdict.ReachedLossLimit || failureCounts[index] > sc.retries:
				history.Forget(event.Task.Name)
				doneCount, result.failed = doneCount+1, append(result.failed, index)
			default:
				group.state.enqueueRetry(event.Task.Name, func(Container) *spec.Task { return event.Task }, f.now(), random.Float64())
			}
		}
		f.events = nil
	}
	slices.Sort(result.failed)
	slices.Sort(result.excluded)
	result.elapsed = f.now().Sub(start)
	return result
}

// endTasks ends the tasks whose time has come.
func (sc scenario) endTasks(f *fixture) {
	for _, c := range slices.DeleteFunc(f.listLiveContainers(), func(c fsm.Container) bool { return c.Task == nil }) {
		index, _ := strconv.Atoi(c.Task.Name)
		node := f.cluster.Node(c.Node).Spec.Name
		switch duration, exit := sc.runTask(index, node); {
		case f.cluster.Now-c.TaskChangedAt < duration.Milliseconds():
		case exit.Cause == spec.Exit_CAUSE_LOST:
			f.rebootNode(node)
			return
		default:
			f.reportExit(c, exit)
		}
	}
}

// failIf returns a runTask that fails at once where isFailure is true, and otherwise succeeds in 1s.
func failIf(isFailure func(index int, node string) bool) func(int, string) (time.Duration, *spec.Exit) {
	return func(index int, node string) (time.Duration, *spec.Exit) {
		if isFailure(index, node) {
			return 0, failureExit
		}
		return time.Second, successExit
	}
}

func TestBadNodesAreExcludedAndFailNoTask(t *testing.T) {
	for _, badNodes := range [][]string{{"n2"}, {"n1", "n3"}} {
		for seed := range uint64(4) {
			result := scenario{nodeCount: 3, taskCount: 40, retries: 1, runTask: failIf(func(_ int, node string) bool { return slices.Contains(badNodes, node) })}.run(t, seed)
			assert.Empty(t, result.failed, "seed %d", seed)
			assert.Equal(t, badNodes, result.excluded, "seed %d", seed)
		}
	}
}

func TestBadNodeFailsFewTasksWithoutRetries(t *testing.T) {
	result := scenario{nodeCount: 3, taskCount: 200, runTask: failIf(func(_ int, node string) bool { return node == "n2" })}.run(t, 1)
	assert.Equal(t, []string{"n2"}, result.excluded)
	assert.LessOrEqual(t, len(result.failed), 12)
}

func TestTasksThatFailByThemselvesExcludeNoNode(t *testing.T) {
	for seed := range uint64(3) {
		isBadInput := rand.New(rand.NewPCG(seed, 1)).Perm(60)
		for name, isFailure := range map[string]func(int, string) bool{
			"first":  func(index int, _ string) bool { return index < 20 },
			"middle": func(index int, _ string) bool { return index >= 5 && index < 40 },
			"random": func(index int, _ string) bool { return isBadInput[index] < 25 },
		} {
			sc := scenario{nodeCount: 3, taskCount: 60, retries: int(seed % 3), runTask: failIf(isFailure)}
			result := sc.run(t, seed)
			assert.Empty(t, result.excluded, "%s, seed %d", name, seed)
			for _, index := range result.failed {
				assert.Len(t, result.nodesByTask[index], sc.retries+1, "%s, seed %d", name, seed)
			}
		}
	}
}

func TestRetryChangesNodeAfterBackoff(t *testing.T) {
	alwaysFail := failIf(func(int, string) bool { return true })
	result := scenario{nodeCount: 2, taskCount: 1, retries: 4, runTask: alwaysFail}.run(t, 0)
	assert.Len(t, slices.Compact(result.nodesByTask[0]), 5, "no two consecutive runs share a node")
	assert.Greater(t, result.elapsed, (1+2+4+8)*initialBackoff)
}

func TestJobThatFailsEverywhereEnds(t *testing.T) {
	alwaysFail := failIf(func(int, string) bool { return true })
	for _, sc := range []scenario{{nodeCount: 1}, {nodeCount: 3}, {nodeCount: 3, busyNode: "n3"}} {
		sc.taskCount, sc.retries, sc.runTask = 40, 2, alwaysFail
		result := sc.run(t, 1)
		assert.Len(t, result.failed, 40)
		assert.Empty(t, result.excluded)
		assert.Less(t, result.elapsed, 25*time.Second, "simulated time")
	}
}

func TestExcludedNodeIsUsedIfItIsTheLast(t *testing.T) {
	f := newFixture(t, Options{}, 2, "", "")
	group := f.defineGroup(&spec.Ask{Key: "tasks", Resources: newCPUResources(1)})
	group.SetHistory(&History{nodes: map[string]*nodeHistory{"n1": {Excluded: true, SuspendedUntil: f.now().Add(time.Hour)}}})
	f.queueTasks(group, "a")
	f.poolState.setUsableNodes(group.state, []string{"n1", "n2"}, 2, nil, f.now())
	f.runRoundTrip()
	assert.Equal(t, []string{"n1"}, f.getAsk("tasks").Spec.Avoid)
	f.poolState.setUsableNodes(group.state, []string{"n1"}, 2, nil, f.now())
	f.runRoundTrip()
	assert.Empty(t, f.getAsk("tasks").Spec.Avoid)
}

func TestOnlyTasksThatCrashNodesReachLossLimit(t *testing.T) {
	for seed := range uint64(6) {
		result := scenario{nodeCount: 1 + int(seed%3), taskCount: 12, runTask: func(index int, _ string) (time.Duration, *spec.Exit) {
			if index == 1 || index == 4 {
				return time.Second, &spec.Exit{Cause: spec.Exit_CAUSE_LOST}
			}
			return 5 * time.Second, successExit
		}}.run(t, seed)
		assert.Equal(t, []int{1, 4}, result.failed, "seed %d", seed)
		assert.Len(t, result.nodesByTask[1], MaxLosses, "seed %d", seed)
	}
}

func TestLossOfNodeThatWasBeingReclaimedIsNotCounted(t *testing.T) {
	f, history := newFixture(t, Options{}, 1, ""), &History{}
	group := f.defineGroup(&spec.Ask{Key: "tasks", Resources: newCPUResources(1)})
	for range MaxLosses {
		f.queueTasks(group, "a")
		f.runRoundTrip()
		f.grantOnNodes("tasks", "n1")
		f.runRoundTrip()
		f.setPreemptionNotice(f.findContainer("a"), time.Minute)
		f.rebootNode("n1")
		f.receiveMessage()
	}
	require.Len(t, f.filterEvents(TaskEnded), MaxLosses)
	for _, event := range f.filterEvents(TaskEnded) {
		assert.False(t, history.Record(event).ReachedLossLimit)
	}
}
