package client

import (
	"sync"

	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/internal/wait"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// A TaskID is a comparable form of [spec.TaskID], usable as a map key.
type TaskID struct {
	App, Container uint64
	// Number distinguishes the tasks that run one after another in the same container.
	Number uint32
}

// TaskIDFromProto converts id from its protobuf form.
func TaskIDFromProto(id *spec.TaskID) TaskID {
	return TaskID{id.GetApp(), id.GetContainer(), id.GetNumber()}
}

// ToProto converts id to its protobuf form.
func (id TaskID) ToProto() *spec.TaskID {
	return &spec.TaskID{App: id.App, Container: id.Container, Number: id.Number}
}

// A Runner executes the leader's orders for a [Node]. Its methods are called one at a time, and
// must not block on a task.
type Runner interface {
	// Launch starts a task. It is called at most once for each task. The Runner must eventually
	// report the task's exit to the Node, unless the task is dropped first.
	Launch(*api.Launch)
	// Stop requests the termination of a task that was launched and has not exited.
	Stop(TaskID)
	// Drop discards a task's state. If the task is still running, Drop must kill it before a later
	// launch uses its resources.
	Drop(TaskID)
	// Read requests task output, which the Runner must send with Client.Agents.PutOutput.
	Read(*api.ReadOutput)
}

// An InputWriter is a [Runner] that supports interactive tasks.
type InputWriter interface {
	// WriteInput delivers input to a task. The Runner must reply with Client.Agents.AckInput.
	WriteInput(*api.WriteInput)
}

// A Node holds the protocol state of one worker node, for [Client.ServeNode]. Even if messages are
// lost or redelivered, it launches each task at most once and reports each exit until the exit is
// committed.
type Node struct {
	spec        *spec.Node
	incarnation string
	sendSignal  wait.Signal // wakes sendMessages

	mu          sync.Mutex
	tasks       map[TaskID]*spec.Exit // launched and not dropped; the value is nil until the task exits
	unsentExits []*spec.TaskExit      // not yet sent on the current stream

	status         *spec.NodeStatus // immutable; replaced on change
	isStatusUnsent bool
}

// NewNode returns a Node that registers as nodeSpec. An earlier incarnation may be reused only if
// launchedTasks lists every task that it launched and did not drop. Otherwise incarnation must be
// new, and the cluster treats the node's containers as lost instead of starting their tasks twice.
func NewNode(nodeSpec *spec.Node, incarnation string, launchedTasks ...TaskID) *Node {
	n := &Node{spec: nodeSpec, incarnation: incarnation, sendSignal: wait.NewSignal(), tasks: map[TaskID]*spec.Exit{}}
	for _, id := range launchedTasks {
		n.tasks[id] = nil
	}
	return n
}

// ReportExit queues a task's exit to be sent to the leader. It never blocks, and may be called from any
// goroutine, including from a [Runner] method. Calls after the first for the same task are ignored.
func (n *Node) ReportExit(id TaskID, exit *spec.Exit) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if previousExit, launched := n.tasks[id]; launched && previousExit == nil {
		exit.Trim()
		n.tasks[id] = exit
		n.unsentExits = append(n.unsentExits, &spec.TaskExit{Task: id.ToProto(), Exit: exit})
		n.sendSignal.Notify()
	}
}

// executeOrders passes orders to runner, except for launches and stops that need no action.
func (n *Node) executeOrders(orders *api.Orders, runner Runner) {
	for _, task := range orders.Drop {
		id := TaskIDFromProto(task)
		n.mu.Lock()
		delete(n.tasks, id)
		n.mu.Unlock()
		runner.Drop(id)
	}
	for _, launch := range orders.Launch {
		id := TaskIDFromProto(launch.Id)
		if isNew, _ := n.trackTask(id); !isNew {
			continue
		}
		if missing := n.findMissingCapability(launch.Task); missing != "" {
			n.ReportExit(id, spec.NewLostCapabilityExit(missing))
		} else {
			runner.Launch(launch)
		}
	}
	for _, task := range orders.Stop {
		id := TaskIDFromProto(task)
		if isNew, hasExited := n.trackTask(id); isNew {
			n.ReportExit(id, &spec.Exit{Cause: spec.Exit_CAUSE_STOPPED})
		} else if !hasExited {
			runner.Stop(id)
		}
	}
	for _, read := range orders.Read {
		runner.Read(read)
	}
	for _, write := range orders.Write {
		if writer, ok := runner.(InputWriter); ok {
			writer.WriteInput(write)
		}
	}
}

// trackTask adds id to n.tasks if it is absent, and returns the task's state before the call.
func (n *Node) trackTask(id TaskID) (isNew, hasExited bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	exit, known := n.tasks[id]
	n.tasks[id] = exit
	return !known, exit != nil
}
