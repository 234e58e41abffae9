// Package drill injects faults into a cluster of real servers, agents and tasks, and checks that no
// state was lost. The checks do not trust the servers: they compare the servers' state with the
// updates that each master received, and with a journal file that the tasks write.
package drill

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/bobbin-sched/bobbin/bench/loadgen"
	"github.com/bobbin-sched/bobbin/deploy/localcluster"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

const (
	// operationTimeout limits each wait for one process or app.
	operationTimeout = 30 * time.Second
	// defaultCheckTimeout limits a wait whose expiry fails a check. It is longer than a new leader takes
	// to mark an absent node as silent.
	defaultCheckTimeout = 15 * time.Second
	// maxRandomDelay limits the random delays before a fault and before the cluster is restored.
	maxRandomDelay = 100 * time.Millisecond
)

var maxSimulatedNodes = spec.MaxNodes - len(newAgentSpecs())

// Options configure a drill.
type Options struct {
	// Binary is the path of the bobbin executable.
	Binary string
	// Dir, if set, is a new directory in which the cluster's data and logs are kept afterward.
	Dir string
	// Faults are the names of the faults that the rounds cycle through.
	Faults []string
	Rounds int
	// UpgradeFrom, if set, is the path of an older bobbin executable, which creates the cluster. The
	// rounds are then the steps of a rolling upgrade to Binary, and Faults and Rounds are ignored.
	UpgradeFrom string
	// MaxClusterVersion is the newest cluster version that Binary supports, at which an upgrade must end.
	MaxClusterVersion uint32
	// Nodes is the number of simulated nodes, and Containers the number of containers held on them
	// throughout the drill. If Nodes is 0, it is derived from Containers.
	Nodes, Containers int
	// Seed determines the drill's random choices: when a fault is injected, which agent is killed,
	// and how long each task runs.
	Seed uint64
	// OnProgress, if set, is called when the cluster has started and after each round.
	OnProgress func(*Report)
}

// A drill is the state of one call to Run.
type drill struct {
	Options
	faults       []Fault
	fleet        loadgen.Fleet
	random       *rand.Rand
	checkTimeout time.Duration

	cluster   *localcluster.Cluster
	load      *loadgen.Load
	journal   taskJournal
	nodeNames []string // real and simulated

	masters                 []*trackedMaster // those of the workloads below, and of the simulated load
	job                     *backgroundJob
	probe                   *probe
	reservation, preemption blockedAsk
	eviction                evictionWorkload
	detachedJobs            []*detachedJob // in order of submission

	// Each of these belongs to the latest round that uses it.
	pinnedClient    *pinnedClient
	transfer        *snapshotTransfer
	slowDisk        *slowDisk
	unreachableNode string // a running agent that is frozen or partitioned, until restoreCluster

	initialClusterVersion uint32 // set only with UpgradeFrom
}

// Run starts a local cluster and runs the drill on it, up to the first round that fails. After the
// cluster has started, failures are recorded in the report, and Run returns an error only if ctx ends.
func Run(ctx context.Context, options Options) (*Report, error) {
	d, err := newDrill(options)
	if err != nil {
		return nil, err
	}
	d.cluster, err = localcluster.Launch(ctx, localcluster.Options{
		Binary: d.Binary, OldBinary: d.UpgradeFrom, Dir: d.Dir, Agents: newAgentSpecs(), Queues: newQueueConfig(),
		Relayed:     slices.ContainsFunc(d.faults, func(fault Fault) bool { return fault.needsRelays }),
		WriteDelays: slices.ContainsFunc(d.faults, func(fault Fault) bool { return fault.needsWriteDelays }),
	})
	if err != nil {
		return nil, err
	}
	report := &Report{Seed: d.Seed, Cluster: d.describeCluster(), PlannedRounds: d.Rounds, Rounds: []Round{}, FinalChecks: []Check{}}
	err = errors.Join(d.runRounds(ctx, report), d.cluster.Stop())
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if err != nil {
		report.Passed, report.Error = false, err.Error()
	}
	report.GapMs, report.Containers = summarizeGaps(report.Rounds), d.buildTimeline()
	return report, nil
}

// newDrill validates options, and starts nothing.
func newDrill(options Options) (d *drill, err error) {
	d = &drill{Options: options, random: rand.New(rand.NewPCG(options.Seed, 0)), checkTimeout: defaultCheckTimeout}
	if d.UpgradeFrom != "" {
		err = d.planUpgrade()
	} else {
		d.faults, err = findFaults(d.Faults)
	}
	if err != nil {
		return nil, err
	}
	switch entries, _ := os.ReadDir(d.Dir); { // Launch reports a directory that cannot be used
	case len(d.faults) == 0:
		return nil, errors.New("--fault must name at least one fault")
	case d.Rounds < 1:
		return nil, fmt.Errorf("--rounds must be at least 1, not %d", d.Rounds)
	case d.Nodes < 0 || d.Containers < 0:
		return nil, errors.New("--nodes and --containers cannot be negative")
	case d.Nodes > maxSimulatedNodes:
		return nil, fmt.Errorf("--nodes can be at most %d", maxSimulatedNodes)
	case len(entries) > 0:
		return nil, fmt.Errorf("%s is not empty; a drill needs a new directory", d.Dir)
	case d.Nodes == 0 && d.Containers > 0:
		d.Nodes = min((d.Containers-1)/loadgen.DefaultNodeCores+1, maxSimulatedNodes)
	}
	if d.Nodes > 0 {
		d.fleet, err = loadgen.NewFleet(d.Nodes, d.Containers)
		d.fleet.Labels = newRoleLabels(loadRole)
	}
	return d, err
}

func (d *drill) describeCluster() string {
	description := fmt.Sprintf("%d servers and %d agents, all real processes", len(d.cluster.Servers), len(d.cluster.Agents))
	if d.fleet.Nodes > 0 {
		description += fmt.Sprintf("; and %d containers held on %s", d.Containers, d.fleet)
	}
	if d.UpgradeFrom != "" {
		description += ", from " + d.UpgradeFrom
	}
	return description
}

// runRounds starts the workloads, and adds the rounds and the final check to report.
func (d *drill) runRounds(ctx context.Context, report *Report) error {
	d.load, ctx = loadgen.NewLoad(ctx, d.cluster)
	defer d.load.Close()
	d.reportProgress(report)
	if err := d.startWorkloads(ctx); err != nil {
		return fmt.Errorf("starting the workloads: %w", err)
	}
	for i := range d.Rounds {
		fault := d.faults[i%len(d.faults)]
		round, err := d.runRound(ctx, fault, d.hasEviction(i))
		if err != nil {
			return fmt.Errorf("round %d, %s: %w", i+1, fault.Name, err)
		}
		report.Rounds = append(report.Rounds, round)
		d.reportProgress(report)
		if !round.Passed() {
			return nil
		}
	}
	finalChecks := []checkFunc{(*drill).checkBlockedAsksAreGranted}
	if d.UpgradeFrom != "" {
		finalChecks = append(finalChecks, (*drill).checkOldClient)
	}
	checks, err := d.runChecks(ctx, finalChecks...)
	if err == nil {
		report.FinalChecks, report.Passed = checks, allPassed(checks)
	}
	return err
}

func (d *drill) reportProgress(report *Report) {
	if d.OnProgress != nil {
		d.OnProgress(report)
	}
}

func (d *drill) startWorkloads(ctx context.Context) (err error) {
	d.journal = taskJournal(filepath.Join(string(d.cluster.ClusterDirectory), "journal"))
	if err := os.WriteFile(string(d.journal), nil, 0o600); err != nil {
		return err
	}
	if err := d.createBlockedAsks(ctx); err != nil {
		return err
	}
	if d.job, err = d.submitBackgroundJob(ctx, rand.New(rand.NewPCG(d.Seed, 1))); err != nil {
		return err
	}
	if d.probe, err = d.submitProbe(ctx, "probe", workQueue); err != nil {
		return err
	}
	if err := d.addSimulatedLoad(ctx); err != nil {
		return err
	}
	if err := d.awaitReservations(ctx); err != nil {
		return err
	}
	if d.nodeNames, err = listConnectedNodes(ctx, d.cluster.Client); err != nil {
		return err
	}
	if expectedCount := len(d.cluster.Agents) + d.fleet.Nodes; len(d.nodeNames) != expectedCount {
		return fmt.Errorf("%d nodes are ready and connected, expected %d", len(d.nodeNames), expectedCount)
	}
	if err := d.startEvictionWorkload(ctx); err != nil || d.UpgradeFrom == "" {
		return err
	}
	return d.startUpgradeWorkload(ctx)
}
