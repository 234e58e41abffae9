package bench

import (
	"errors"
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"

	"github.com/bobbin-sched/bobbin/bench/loadgen"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// Options configure a benchmark.
type Options struct {
	Workload string `json:"workload"`
	Nodes    int    `json:"nodes"`
	Queues   int    `json:"queues"` // the number of leaf queues
	Apps     int    `json:"apps"`
	// Containers is the number that the fill workload requests, and the minimum number that the
	// other workloads time.
	Containers int `json:"containers"`
	// OwnConnections gives each node its own connection to each server.
	OwnConnections bool `json:"own_connections"`
	// A paced load requests Rate containers per second, in asks of Burst containers.
	Rate  int `json:"rate,omitempty"`
	Burst int `json:"burst,omitempty"`
	// Dir is the directory for the cluster's data and logs. If empty, a temporary directory is
	// used.
	Dir string `json:"-"`
}

// The values of Options.Workload.
const (
	WorkloadFill      = "fill"
	WorkloadChurn     = "churn"
	WorkloadContended = "contended"
	WorkloadMixed     = "mixed"
	WorkloadPaced     = "paced"
)

// Workloads lists the valid values of Options.Workload.
var Workloads = []string{WorkloadFill, WorkloadChurn, WorkloadContended, WorkloadMixed, WorkloadPaced}

const maxRate = 10_000_000

// DefaultOptions returns the default options of workload.
func DefaultOptions(workload string) (Options, error) {
	switch workload {
	case WorkloadFill:
		return Options{Workload: WorkloadFill, Nodes: 1000, Queues: 2, Apps: 100, Containers: 20_000}, nil
	case WorkloadChurn, WorkloadContended, WorkloadMixed:
		return Options{Workload: workload, Nodes: 5000, Queues: 100, Apps: 1000, Containers: 200_000}, nil
	case WorkloadPaced:
		return Options{Workload: WorkloadPaced, Nodes: 5000, Queues: 100, Apps: 1000, Containers: 100_000, Rate: 10_000, Burst: 1}, nil
	}
	return Options{}, fmt.Errorf("there is no workload %q; choose one of %s", workload, strings.Join(Workloads, ", "))
}

// buildFleet validates the options, and returns the simulated nodes that they require. paced is
// whether Rate and Burst apply.
func (o Options) buildFleet(paced bool) (loadgen.Fleet, error) {
	if _, err := DefaultOptions(o.Workload); err != nil {
		return loadgen.Fleet{}, err
	}
	const (
		maxApps   = spec.MaxApps - 10    // a workload adds a few apps of its own
		maxQueues = spec.MaxQueues - 110 // a workload adds a few queues, and parent queues count too
	)
	dirEntries, _ := os.ReadDir(o.Dir) // an unusable directory fails later, in Launch
	switch {
	case o.Apps < 1 || o.Apps > maxApps:
		return loadgen.Fleet{}, fmt.Errorf("--apps must be from 1 to %d", maxApps)
	case o.Queues < 1 || o.Queues > maxQueues:
		return loadgen.Fleet{}, fmt.Errorf("--queues must be from 1 to %d", maxQueues)
	case o.Containers < 1:
		return loadgen.Fleet{}, fmt.Errorf("--containers must be at least 1, not %d", o.Containers)
	case o.Workload == WorkloadContended && o.Nodes < 2:
		return loadgen.Fleet{}, errors.New("--nodes must be at least 2 for contended, which has two pools of nodes")
	case paced && (o.Rate < 1 || o.Rate > maxRate):
		return loadgen.Fleet{}, fmt.Errorf("--rate must be from 1 to %d", maxRate)
	case paced && (o.Burst < 1 || o.Burst > o.Rate):
		return loadgen.Fleet{}, fmt.Errorf("--burst must be from 1 to the --rate of %d", o.Rate)
	case !paced && (o.Rate != 0 || o.Burst != 0):
		return loadgen.Fleet{}, errors.New("--rate and --burst need --workload paced or --hold")
	case len(dirEntries) > 0:
		return loadgen.Fleet{}, fmt.Errorf("%s is not empty; a benchmark needs a new directory", o.Dir)
	}
	concurrentContainers := o.Containers
	if o.Workload != WorkloadFill {
		concurrentContainers = 0 // these workloads adapt to the default node size
	}
	fleet, err := loadgen.NewFleet(o.Nodes, concurrentContainers)
	if o.Workload == WorkloadContended {
		fleet.NodeLabels, fleet.IsServiceNode = getContendedNodeLabels, isInServicePool
	}
	if o.Workload == WorkloadMixed {
		fleet.NodeGPUs = countNodeGPUs
	}
	if o.OwnConnections {
		fleet.Connections = fleet.Nodes
	}
	return fleet, err
}

// buildQueueTree returns a configuration with leafCount leaf queues, and their paths. More than ten
// are spread over sqrt(leafCount) parents, so 100 leaves are 10 under each of 10 parents.
func buildQueueTree(leafCount int) (config *spec.Config, leaves []string) {
	buildLeaves := func(prefix string, count int) (queues []*spec.Queue) {
		for i := range count {
			name := "q" + strconv.Itoa(i+1)
			queues, leaves = append(queues, &spec.Queue{Name: name}), append(leaves, prefix+name)
		}
		return queues
	}
	config = &spec.Config{Settings: spec.DefaultConfig().Settings}
	if leafCount <= 10 {
		config.Queues = buildLeaves("", leafCount)
		return config, leaves
	}
	parentCount := int(math.Sqrt(float64(leafCount)))
	for i := range parentCount {
		name := "p" + strconv.Itoa(i+1)
		config.Queues = append(config.Queues, &spec.Queue{Name: name, Queues: buildLeaves(name+".", loadgen.SplitEvenly(leafCount, i, parentCount))})
	}
	return config, leaves
}
