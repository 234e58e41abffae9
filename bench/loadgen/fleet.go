package loadgen

import (
	"context"
	"crypto/rand"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

const (
	// DefaultNodeCores is the default number of cores of a simulated node. A node has 4 GiB per core.
	DefaultNodeCores = 32
	// MillicoresPerCore converts cores to the unit of spec.Resources.Cpu.
	MillicoresPerCore = 1000

	gib               = 1 << 30
	nodePrefix        = "sim-"
	nodesPerRack      = 40
	sharedConnections = 4
	// maxConcurrentJoins prevents the joins of a large fleet from starving the nodes that have
	// already joined.
	maxConcurrentJoins = 256
)

// A Fleet describes a set of simulated nodes. Each has its own gRPC stream.
type Fleet struct {
	Nodes  int
	Cores  int // per node
	Labels map[string]string
	// Connections is the number of connections to each server that the nodes share.
	Connections int

	// NodeLabels, if not nil, returns the labels of each node and overrides Labels.
	NodeLabels func(nodeIndex int) map[string]string
	// NodeGPUs, if not nil, returns the number of GPUs of each node.
	NodeGPUs func(nodeIndex int) int
	// IsServiceNode, if not nil, selects the nodes that SetMinFree does not affect.
	IsServiceNode func(nodeIndex int) bool
}

// NewFleet returns a fleet of nodeCount nodes with capacity for containerCount one-core containers.
// The nodes are larger than the default if necessary.
func NewFleet(nodeCount, containerCount int) (Fleet, error) {
	if nodeCount < 1 || nodeCount > spec.MaxNodes {
		return Fleet{}, fmt.Errorf("--nodes must be from 1 to %d", spec.MaxNodes)
	}
	if maxContainers := nodeCount * spec.MaxContainersPerNode; containerCount > maxContainers {
		return Fleet{}, fmt.Errorf("%d containers cannot fit on %d nodes, which hold at most %d each; raise --nodes",
			containerCount, nodeCount, spec.MaxContainersPerNode)
	}
	coresPerNode := (containerCount + nodeCount - 1) / nodeCount // rounded up
	return Fleet{Nodes: nodeCount, Cores: max(DefaultNodeCores, coresPerNode), Connections: min(nodeCount, sharedConnections)}, nil
}

func (f Fleet) capacity() *spec.Resources { return newResources(f.Cores, 4*f.Cores) }

func newResources(cores, memoryGiB int) *spec.Resources {
	return &spec.Resources{Cpu: int64(cores) * MillicoresPerCore, Memory: int64(memoryGiB) * gib}
}

// String describes the fleet for a report.
func (f Fleet) String() string {
	sharing := fmt.Sprintf("sharing %d connections", f.Connections)
	if f.Connections == f.Nodes {
		sharing = "and its own connection"
	}
	size := f.capacity().Vector().String()
	if f.NodeGPUs != nil {
		size += ", some with GPUs"
	}
	return fmt.Sprintf("%d simulated nodes of %s, each with its own stream, %s to each server", f.Nodes, size, sharing)
}

// AddNodes starts the nodes of fleet, and returns once all have joined. It may be called only once
// per Load.
func (l *Load) AddNodes(ctx context.Context, fleet Fleet) error {
	if err := checkOpenFileLimit(fleet.Connections * len(l.cluster.Servers)); err != nil {
		return err
	}
	config, err := l.cluster.IssueConfig(identity.Identity{Role: identity.Agent, Name: nodePrefix + "*"})
	if err != nil {
		return err
	}
	var clients []*client.Client
	var joined atomic.Uint64
	joinSemaphore := make(chan struct{}, maxConcurrentJoins)
	incarnation := rand.Text()
	for i := range fleet.Nodes {
		select {
		case joinSemaphore <- struct{}{}:
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(stallTimeout):
			return fmt.Errorf("no simulated node has joined for %s, after %d of %d", stallTimeout, joined.Load(), fleet.Nodes)
		}
		if i < fleet.Connections {
			c, err := client.Dial(config, client.Options{})
			if err != nil {
				return err
			}
			clients = append(clients, c)
			l.workers.Go(func() { <-l.ctx.Done(); c.Close() })
		}
		nodeSpec := fleet.buildNodeSpec(i)
		n := &simulatedNode{load: l, client: clients[i%fleet.Connections], stream: client.NewNode(nodeSpec, incarnation)}
		n.capacity = toAmounts(nodeSpec.Capacity)
		n.free = n.capacity
		if fleet.IsServiceNode == nil || !fleet.IsServiceNode(i) {
			l.churnNodes = append(l.churnNodes, n)
		}
		l.workers.Go(func() {
			err := n.client.ServeNode(l.ctx, n.stream, n, sync.OnceFunc(func() { joined.Add(1); <-joinSemaphore }))
			l.Fail(fmt.Errorf("simulated node %s: %w", nodeSpec.Name, err))
		})
	}
	return WaitForCount(ctx, joined.Load, uint64(fleet.Nodes), "simulated nodes have joined")
}

func (f Fleet) buildNodeSpec(nodeIndex int) *spec.Node {
	nodeSpec := &spec.Node{Name: NodeName(nodeIndex), Rack: "rack-" + strconv.Itoa(RackIndex(nodeIndex)+1), Labels: f.Labels, Capacity: f.capacity()}
	if f.NodeLabels != nil {
		nodeSpec.Labels = f.NodeLabels(nodeIndex)
	}
	if f.NodeGPUs != nil && f.NodeGPUs(nodeIndex) > 0 {
		nodeSpec.Capacity.Named = map[string]int64{resource.GPU: int64(f.NodeGPUs(nodeIndex))}
	}
	return nodeSpec
}

// NodeName returns the name of the simulated node with the zero-based nodeIndex.
func NodeName(nodeIndex int) string { return nodePrefix + strconv.Itoa(nodeIndex+1) }

// ParseNodeName is the inverse of NodeName.
func ParseNodeName(name string) (int, error) {
	number, err := strconv.Atoi(strings.TrimPrefix(name, nodePrefix))
	return number - 1, err
}

// RackIndex returns the zero-based index of the rack of the node with nodeIndex.
func RackIndex(nodeIndex int) int { return nodeIndex / nodesPerRack }

func checkOpenFileLimit(connections int) error {
	const otherFiles = 100
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return err
	}
	if required := uint64(connections + otherFiles); required > limit.Cur {
		return fmt.Errorf("the nodes' connections need %d open files, and the limit is %d; raise it with ulimit -n, or lower --nodes", required, limit.Cur)
	}
	return nil
}

// LaunchedCount returns the number of tasks that the simulated nodes have received.
func (l *Load) LaunchedCount() uint64 { return l.launched.Load() }
