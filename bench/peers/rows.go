package main

import "fmt"

// The units of a row. Higher is better only for perSecond.
const (
	perSecond    = "/s"
	milliseconds = "ms"
	kibibytes    = "KiB"
)

// A row compares one metric of Bobbin with a baseline.
type row struct {
	id, description, unit string
	bobbin, peer          source
	target                target
	// chartLabel is the row's label in the chart. If it is empty, the chart omits the row.
	chartLabel string
}

// A source selects one metric of a trial.
type source struct {
	name   string
	trial  *trial
	metric metric
}

// A target is the performance goal of a row. At most one field is set.
type target struct {
	// MinImprovement is the minimum factor by which Bobbin must be better than the peer.
	MinImprovement float64 `json:"times,omitempty"`
	// MaxSlowdown is the maximum factor by which Bobbin may be worse than the peer.
	MaxSlowdown float64 `json:"within,omitempty"`
	// MaxValue is an upper bound on Bobbin's own median.
	MaxValue float64 `json:"most,omitempty"`
}

func (t target) describe(unit string) string {
	switch {
	case t.MinImprovement > 0:
		return fmt.Sprintf("at least %g×", t.MinImprovement)
	case t.MaxSlowdown > 0:
		return fmt.Sprintf("at most %g×", t.MaxSlowdown)
	case t.MaxValue > 0:
		return fmt.Sprintf("at most %g %s", t.MaxValue, unit)
	}
	return "none"
}

var (
	twoQueues  = fillSize{Nodes: 1000, Queues: 2, Apps: 100, Containers: 20_000}
	manyQueues = fillSize{Nodes: 1000, Queues: 100, Apps: 1000, Containers: 20_000}
	manyNodes  = fillSize{Nodes: 5000, Queues: 2, Apps: 2, Containers: 10_000}
)

const churnRow = "churn"

// rows are listed in the order in which they are measured and displayed. Rows with the same trial
// share its runs.
var rows = func() []row {
	fromBobbin := func(t *trial, m metric) source { return source{"Bobbin", t, m} }
	fromYuniKorn := func(s fillSize) source { return source{"YuniKorn", newYuniKornFillTrial(s), metricRate} }
	fill, churn := newBenchTrial(twoQueues.toFlags()...), newBenchTrial("--workload=churn")
	idle := fromBobbin(newBenchTrial("--containers=100"), metricLatency)
	yuniKornQueues := fromYuniKorn(manyQueues)
	bobbinChurn := source{"Bobbin's churn", churn, metricRate}
	commit := source{"a bare Raft commit", bareRaftTrial, metricLatency}
	nomadKill := source{"Nomad, 100 nodes", newNomadFailoverTrial("kill"), metricLatency}

	return []row{
		{"fill", "fill: 1,000 nodes, 2 queues, 100 apps", perSecond,
			fromBobbin(fill, metricRate), fromYuniKorn(twoQueues), target{MinImprovement: 10}, "Fill 1,000 nodes, 2 queues"},
		{"fill-nomad", "fill: 1,000 nodes, 2 queues, 100 apps", perSecond,
			fromBobbin(fill, metricRate), source{"Nomad, tuned", newNomadFillTrial("--tuned"), metricRate}, target{MinImprovement: 100}, "Fill 1,000 nodes, 2 queues"},
		{"fill-nodes", "fill: 5,000 nodes, 2 queues, 2 apps", perSecond,
			fromBobbin(newBenchTrial(manyNodes.toFlags()...), metricRate), fromYuniKorn(manyNodes), target{MinImprovement: 10}, "Fill 5,000 nodes, 2 queues"},
		{"fill-queues", "fill: 1,000 nodes, 100 queues, 1,000 apps", perSecond,
			fromBobbin(newBenchTrial(manyQueues.toFlags()...), metricRate), yuniKornQueues, target{MinImprovement: 10}, "Fill 1,000 nodes, 100 queues"},
		{churnRow, "churn: 5,000 nodes, 100 queues, 1,000 apps", perSecond,
			fromBobbin(churn, metricRate), source{"YuniKorn's fill", yuniKornQueues.trial, metricRate}, target{MinImprovement: 8}, "Churn 5,000 nodes, 100 queues"},
		{"contended", "churn with locality, labels, reservations and preemption", perSecond,
			fromBobbin(newBenchTrial("--workload=contended"), metricRate), bobbinChurn, target{MinImprovement: 0.5}, ""},
		{"mixed", "churn with time limits, gangs and GPUs", perSecond,
			fromBobbin(newBenchTrial("--workload=mixed"), metricRate), bobbinChurn, target{MinImprovement: 0.5}, ""},
		{"churn-10x", "churn: 50,000 nodes, 1,000 queues, 10,000 apps", perSecond,
			fromBobbin(newBenchTrial(append(fillSize{50_000, 1000, 10_000, 800_000}.toFlags(), "--workload=churn")...), metricRate), bobbinChurn, target{MinImprovement: 0.5}, ""},
		{"fill-10x", "fill: 10,000 nodes, 20 queues, 1,000 apps", perSecond,
			fromBobbin(newBenchTrial(fillSize{10_000, 20, 1000, 200_000}.toFlags()...), metricRate), source{"Bobbin's first fill", fill, metricRate}, target{MinImprovement: 0.5}, ""},
		{"connections", "churn: 2,000 nodes with connections of their own", perSecond,
			fromBobbin(withSingleSample(newBenchTrial("--workload=churn", "--nodes=2000", "--own-connections")), metricRate), bobbinChurn, target{}, ""},
		{"paced", "ask to grant at half of churn's rate, p99", milliseconds,
			fromBobbin(pacedTrial, metricLatencyP99), commit, target{MaxSlowdown: 25}, ""},
		{"idle", "idle, ask to grant, median", milliseconds,
			idle, commit, target{MaxSlowdown: 2.5}, ""},
		{"idle-nomad", "idle, ask to grant, median", milliseconds,
			idle, source{"Nomad, tuned", nomadLatencyTrial, metricLatency}, target{MinImprovement: 3}, "Idle, from ask to grant"},
		{"kill", "`kill -9` of the leader to the next grant, 100 nodes", milliseconds,
			fromBobbin(newDrillTrial("kill-leader", "--nodes=100"), metricLatency), nomadKill, target{MinImprovement: 50}, "Leader killed, 100 nodes"},
		{"kill-large", "`kill -9` of the leader, 5,000 nodes and 100,000 containers", milliseconds,
			fromBobbin(newDrillTrial("kill-leader", "--nodes=5000", "--containers=100000"), metricLatency), nomadKill, target{MinImprovement: 12}, "Leader killed, 5,000 nodes"},
		{"freeze", "a frozen leader to the next grant, 100 nodes", milliseconds,
			fromBobbin(newDrillTrial("freeze-leader", "--nodes=100"), metricLatency), source{"Nomad", newNomadFailoverTrial("stop"), metricLatency}, target{MinImprovement: 25}, "Leader frozen, 100 nodes"},
		{"tasks", "200 real tasks of `true`, submit to all complete", milliseconds,
			fromBobbin(realTasksTrial, metricLatency), source{"Nomad", nomadTasksTrial, metricLatency}, target{MinImprovement: 10}, "200 real tasks"},
		{"memory", "the leader's memory for each live container", kibibytes,
			fromBobbin(newBenchTrial(fillSize{5000, 100, 1000, 500_000}.toFlags()...), metricMemory), source{"Nomad", withSingleSample(newNomadFillTrial()), metricMemory}, target{MaxValue: 1}, ""},
	}
}()

func listRowIDs() (ids []string) {
	for _, r := range rows {
		ids = append(ids, r.id)
	}
	return ids
}
