package simcmd

import (
	"fmt"
	"strings"

	"github.com/spf13/pflag"

	"github.com/bobbin-sched/bobbin/fsm/quantity"
	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/scheduler/queuefile"
	"github.com/bobbin-sched/bobbin/scheduler/sim"
	"github.com/bobbin-sched/bobbin/scheduler/sim/swf"
)

// simFlags holds the unvalidated flag values of "bobbin sim".
type simFlags struct {
	flagSet *pflag.FlagSet

	queueFilePath     string
	summary, timeline bool

	isLog      bool
	cluster    sim.Cluster
	nodeMemory string
}

func (f *simFlags) register(flagSet *pflag.FlagSet) {
	f.flagSet = flagSet
	flagSet.SortFlags = false
	flagSet.StringVar(&f.queueFilePath, "queues", "", "use this queue `file` instead of the scenario's queues, rules and settings")
	flagSet.BoolVar(&f.summary, "summary", false, "omit the timeline")
	flagSet.BoolVar(&f.isLog, "swf", false, "read FILE as a job log, whatever its name")
	flagSet.BoolVar(&f.timeline, "timeline", false, "for a job log, also print the timeline and every job")
	flagSet.Int64Var(&f.cluster.NodeCount, "nodes", 0, "for a job log, the `number` of nodes (default: enough for the header's MaxProcs)")
	flagSet.Int64Var(&f.cluster.NodeCPUs, "node-cpus", 0, "for a job log, the `number` of CPUs per node (default: the header's MaxProcs / MaxNodes)")
	flagSet.StringVar(&f.nodeMemory, "node-memory", "", "for a job log, the memory per node, as a `size` with a unit (default: memory is not simulated)")
}

// loadScenario returns the scenario in the file at path, or the replay of the job log there.
func (f *simFlags) loadScenario(path string) (scenario *sim.Scenario, err error) {
	if f.isLog || strings.HasSuffix(strings.TrimSuffix(strings.ToLower(path), ".gz"), ".swf") {
		scenario, err = f.loadReplay(path)
	} else if err = f.rejectLogFlags(path); err == nil {
		scenario, err = sim.Load(path)
	}
	if err == nil && f.queueFilePath != "" {
		scenario.Config, err = queuefile.Load(f.queueFilePath)
	}
	return scenario, err
}

func (f *simFlags) rejectLogFlags(path string) error {
	for _, name := range []string{"nodes", "node-cpus", "node-memory"} {
		if f.flagSet.Changed(name) {
			return fmt.Errorf("--%s applies only to a job log; edit the scenario's nodes instead or, if %s is a job log, add --swf", name, path)
		}
	}
	return nil
}

func (f *simFlags) loadReplay(path string) (_ *sim.Scenario, err error) {
	cluster := f.cluster
	if f.flagSet.Changed("node-memory") {
		if cluster.NodeMemoryBytes, err = quantity.Parse(resource.Memory, f.nodeMemory); err != nil {
			return nil, fmt.Errorf("--node-memory: %w", err)
		}
	}
	for _, flag := range []struct {
		name  string
		value int64
	}{{"nodes", cluster.NodeCount}, {"node-cpus", cluster.NodeCPUs}, {"node-memory", cluster.NodeMemoryBytes}} {
		if f.flagSet.Changed(flag.name) && flag.value <= 0 {
			return nil, fmt.Errorf("--%s is %d, but must be greater than 0", flag.name, flag.value)
		}
	}
	log, err := swf.Load(path)
	if err != nil {
		return nil, err
	}
	return sim.NewReplay(log, cluster)
}
