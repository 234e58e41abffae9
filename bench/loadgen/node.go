package loadgen

import (
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// shortTaskCommand exits immediately on a simulated node, as it would on a real one.
var shortTaskCommand = []string{"true"}

// A simulatedNode is a client.Runner that starts no processes. Any task other than shortTaskCommand
// runs until it is stopped, or until the node ends it to maintain minFree.
type simulatedNode struct {
	load   *Load
	client *client.Client
	stream *client.Node

	mu                      sync.Mutex
	tasks                   []simulatedTask // in the order in which they will be ended
	capacity, free, minFree Amounts
	hasLaunched             bool // since the last drainIfStalled
}

// Amounts are the resources that a simulated node keeps track of.
type Amounts struct{ Millicores, GPUs int64 }

func toAmounts(r *spec.Resources) Amounts { return Amounts{r.GetCpu(), r.GetNamed()[resource.GPU]} }

type simulatedTask struct {
	id   client.TaskID
	size Amounts
}

// SetMinFree makes each node end tasks, now and after every launch, until it has minFree, or all
// that it has of a resource, free. Tasks that are already running end in random order, because a
// fill leaves them sorted by size. Later tasks end oldest first.
func (l *Load) SetMinFree(minFree Amounts) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, n := range l.churnNodes {
		n.mu.Lock()
		random.Shuffle(len(n.tasks), func(i, j int) { n.tasks[i], n.tasks[j] = n.tasks[j], n.tasks[i] })
		n.minFree = Amounts{min(minFree.Millicores, n.capacity.Millicores), min(minFree.GPUs, n.capacity.GPUs)}
		n.enforceMinFreeLocked()
		n.mu.Unlock()
	}
}

func (n *simulatedNode) Launch(launch *api.Launch) {
	n.load.launched.Add(1)
	t := simulatedTask{client.TaskIDFromProto(launch.Id), toAmounts(launch.Resources)}
	if slices.Equal(launch.Task.GetCommand(), shortTaskCommand) {
		n.stream.ReportExit(t.id, &spec.Exit{})
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.tasks, n.hasLaunched = append(n.tasks, t), true
	n.free = Amounts{n.free.Millicores - t.size.Millicores, n.free.GPUs - t.size.GPUs}
	n.enforceMinFreeLocked()
}

func (n *simulatedNode) enforceMinFreeLocked() {
	for (n.free.Millicores < n.minFree.Millicores || n.free.GPUs < n.minFree.GPUs) && len(n.tasks) > 0 {
		n.endTaskLocked(0, spec.Exit_CAUSE_EXITED)
	}
}

func (n *simulatedNode) endTaskLocked(i int, cause spec.Exit_Cause) {
	t := n.tasks[i]
	n.tasks, n.free = slices.Delete(n.tasks, i, i+1), Amounts{n.free.Millicores + t.size.Millicores, n.free.GPUs + t.size.GPUs}
	n.stream.ReportExit(t.id, &spec.Exit{Cause: cause})
}

func (n *simulatedNode) Stop(id client.TaskID) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if i := slices.IndexFunc(n.tasks, func(t simulatedTask) bool { return t.id == id }); i >= 0 {
		n.endTaskLocked(i, spec.Exit_CAUSE_STOPPED)
	}
}

func (n *simulatedNode) Drop(id client.TaskID) { n.Stop(id) }

// Read returns an empty page after request.WaitMs, like an agent whose tasks write no output.
func (n *simulatedNode) Read(request *api.ReadOutput) {
	time.AfterFunc(time.Duration(request.WaitMs)*time.Millisecond, func() {
		// If the page is lost, the leader repeats the request.
		_, _ = n.client.Agents.PutOutput(n.load.ctx, &api.OutputPage{Id: request.Id, Next: request.Offset})
	})
}
