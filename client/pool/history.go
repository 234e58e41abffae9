package pool

import (
	"slices"
	"time"

	"github.com/bobbin-sched/bobbin/fsm/spec"
)

const (
	// MaxLosses is the number of losses at which a task is assumed to crash its nodes.
	MaxLosses = 5
	// lossResetTime is how long a run must last for the task's earlier losses to be disregarded, so
	// that a long task does not reach MaxLosses through unrelated faults.
	lossResetTime = 24 * time.Hour

	// maxNodesPerTask limits taskHistory.Nodes, and so the nodes that are tried for a task that
	// cannot start.
	maxNodesPerTask = 8
	// maxTasksPerNode limits nodeHistory.Charges.
	maxTasksPerNode = 1024

	// A node is suspect after a streak of failures. These bound the length that is required.
	minSuspectStreak, maxSuspectStreak = 3, 100
	// A suspect node is excluded after minEvidence signs that its failures are its own. A sign
	// requires minSuccessStreak consecutive successes on the other nodes.
	minEvidence, minSuccessStreak = 2, 3

	// The suspensions of a suspect node double from initialSuspension, and those of an excluded
	// node from initialExclusion.
	initialSuspension = time.Second
	initialExclusion  = time.Minute
	maxSuspension     = 10 * time.Minute
)

// A History records where a group's tasks have failed or were lost, to distinguish a bad node from a
// bad task. It identifies a task by its Name, which must be unique. The zero value is ready to use.
//
// Give it to [Group.SetHistory], and pass each of the group's events to [History.Record]. Only the
// goroutine that calls [Pool.Next] may use it. [History.MarshalBinary] encodes it for a checkpoint.
type History struct {
	tasks map[string]*taskHistory // unfinished tasks that have failed or were lost
	nodes map[string]*nodeHistory // nodes whose last result was a failure
	// successStreak counts the successes since the last failure on a node that was not suspect.
	successStreak int
	// longestRecoveredStreak is the longest streak of failures that a success on the same node has
	// ended. It shows how long a streak the tasks themselves can cause.
	longestRecoveredStreak int
}

// The fields of taskHistory and nodeHistory are stored in checkpoints, and must not be renamed.
type taskHistory struct {
	Nodes          []string // to avoid, most recent last
	Failures       int      // not counting those that were the node's
	Losses         int
	LongestLostRun time.Duration
	FailedToStart  bool // in its last run
}

// A nodeHistory describes the failures on a node since its last success.
type nodeHistory struct {
	Streak int // the number of distinct tasks that failed
	// Charges has those tasks, with the number of each one's failures that were not attributed to
	// the node.
	Charges        map[string]int
	Evidence       int
	Excluded       bool
	Suspension     time.Duration // the length of the latest one
	SuspendedUntil time.Time
}

// A Verdict is what a [History] concludes from one event.
type Verdict struct {
	// IsNodeFault is set for a failure that should not count against the task: its node is excluded,
	// or the task could not be started on a node that it had not tried. It is set at most once for
	// each node that a task tries.
	IsNodeFault bool
	// ReachedLossLimit is set if the task has been lost MaxLosses times, and should not run again.
	ReachedLossLimit bool
	// Exclusions lists the nodes that the event has shown to be bad.
	Exclusions []Exclusion
}

// An Exclusion is a finding that tasks fail on a node while they succeed elsewhere. The group stops
// using the node, unless it has no other, and tries it again at increasing intervals.
type Exclusion struct {
	Node string
	// FailedTasks is the number of tasks that have failed there since one last succeeded.
	FailedTasks int
	// Refunds gives, by task name, the number of earlier failures that were the node's fault.
	Refunds map[string]int
}

// Record adds event to the history. It ignores all but TaskEnded events.
func (h *History) Record(event Event) Verdict {
	switch {
	case event.Kind != TaskEnded:
	case event.Outcome == spec.Outcome_OUTCOME_FINISHED:
		return h.recordSuccess(event)
	case event.Failed():
		return h.recordFailure(event)
	// A task is not responsible for the loss of a node that was being reclaimed, or that never started it.
	case event.Outcome == spec.Outcome_OUTCOME_LOST && event.Exit != nil && !event.Exit.IsNodeFault() && !event.hadPreemptionNotice:
		return h.recordLoss(event)
	}
	return Verdict{}
}

// Forget discards the record of a task that has failed and will not be retried.
func (h *History) Forget(taskName string) { delete(h.tasks, taskName) }

func (h *History) recordSuccess(event Event) (verdict Verdict) {
	h.successStreak++
	if node := h.nodes[event.Container.Node]; node != nil {
		if !node.Excluded {
			h.longestRecoveredStreak = max(h.longestRecoveredStreak, node.Streak)
		}
		delete(h.nodes, event.Container.Node)
	}
	if task := h.tasks[event.Task.Name]; task != nil {
		for _, name := range task.Nodes {
			if node := h.nodes[name]; node.hasFailed(event.Task.Name) {
				h.addEvidence(name, event.time, &verdict)
			}
		}
		delete(h.tasks, event.Task.Name)
	}
	return verdict
}

func (h *History) recordFailure(event Event) (verdict Verdict) {
	taskName, nodeName := event.Task.Name, event.Container.Node
	task, node := getOrCreate(&h.tasks, taskName), getOrCreate(&h.nodes, nodeName)
	if !h.isSuspect(node) {
		h.successStreak = 0
	}
	isNewTask := !node.hasFailed(taskName)
	if isNewTask {
		node.Streak++
	}
	// The tasks that fail during a suspension started before it, and so show nothing new.
	if h.isSuspect(node) && !event.time.Before(node.SuspendedUntil) {
		isRepeated := node.Suspension > 0
		node.suspend(event.time, max(2*node.Suspension, initialSuspension))
		if isRepeated && isNewTask && h.successStreak >= minSuccessStreak {
			h.addEvidence(nodeName, event.time, &verdict)
		}
	}

	task.FailedToStart = event.Exit.GetCause() == spec.Exit_CAUSE_NOT_STARTED
	isUntried := !slices.Contains(task.Nodes, nodeName) && len(task.Nodes) < maxNodesPerTask
	verdict.IsNodeFault = isUntried && (task.FailedToStart || node.Excluded)
	task.addNode(nodeName)
	charge := 0
	if !verdict.IsNodeFault {
		task.Failures++
		charge = 1
	}
	if node.Charges == nil {
		node.Charges = map[string]int{}
	}
	if !isNewTask || len(node.Charges) < maxTasksPerNode {
		node.Charges[taskName] += charge
	}
	return verdict
}

func (h *History) recordLoss(event Event) Verdict {
	task := getOrCreate(&h.tasks, event.Task.Name)
	if event.runTime >= lossResetTime {
		task.Losses = 0
	}
	task.Losses++
	task.LongestLostRun, task.FailedToStart = max(task.LongestLostRun, event.runTime), false
	if task.Losses > 1 {
		task.addNode(event.Container.Node)
	}
	if task.Losses < MaxLosses {
		return Verdict{}
	}
	for _, node := range h.nodes {
		delete(node.Charges, event.Task.Name) // no refund may revive it
	}
	return Verdict{ReachedLossLimit: true}
}

// addEvidence records a sign that the failures on a node are its own: a task that failed there has
// succeeded elsewhere, or the node failed again after a suspension in which the others did not.
func (h *History) addEvidence(nodeName string, now time.Time, verdict *Verdict) {
	node := h.nodes[nodeName]
	node.Evidence++
	if node.Excluded || node.Evidence < minEvidence || !h.isSuspect(node) || h.successStreak < minSuccessStreak {
		return
	}
	node.Excluded = true
	node.suspend(now, max(node.Suspension, initialExclusion))
	refunds := map[string]int{}
	for taskName, charge := range node.Charges {
		if charge > 0 {
			refunds[taskName], node.Charges[taskName] = charge, 0
		}
	}
	verdict.Exclusions = append(verdict.Exclusions, Exclusion{Node: nodeName, FailedTasks: node.Streak, Refunds: refunds})
}

// isSuspect reports whether node's streak is longer than the tasks themselves are likely to cause.
func (h *History) isSuspect(node *nodeHistory) bool {
	return node.Excluded || node.Streak >= min(max(2*h.longestRecoveredStreak, minSuspectStreak), maxSuspectStreak)
}

// hasFailed reports whether a task is part of the streak of n, which may be nil.
func (n *nodeHistory) hasFailed(taskName string) (found bool) {
	if n != nil {
		_, found = n.Charges[taskName]
	}
	return found
}

func (n *nodeHistory) suspend(now time.Time, duration time.Duration) {
	n.Suspension = min(duration, maxSuspension)
	n.SuspendedUntil = now.Add(n.Suspension)
}

func (t *taskHistory) addNode(name string) {
	t.Nodes = append(slices.DeleteFunc(t.Nodes, func(other string) bool { return other == name }), name)
	t.Nodes = t.Nodes[max(len(t.Nodes)-maxNodesPerTask, 0):]
}

// needsIsolation reports whether t's next loss would be its last. Such a task shares its node with no
// other task of its group, so that one which crashes the node does not take its neighbors to the limit.
func (t *taskHistory) needsIsolation() bool { return t.Losses == MaxLosses-1 }

// getOrCreate returns (*entries)[key]. It first creates the map and the entry if necessary.
func getOrCreate[T any](entries *map[string]*T, key string) *T {
	if *entries == nil {
		*entries = map[string]*T{}
	}
	if (*entries)[key] == nil {
		(*entries)[key] = new(T)
	}
	return (*entries)[key]
}
