package sim

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/scheduler/internal/yamlfile"
	"github.com/bobbin-sched/bobbin/scheduler/sim/swf"
)

const (
	// MaxNodeCPUs is the maximum of Cluster.NodeCPUs.
	MaxNodeCPUs = 10_000_000
	// maxSubmitTime allows Unix timestamps, and keeps every time within the range of a time.Duration.
	maxSubmitTime    = 100 * spec.MaxDurationMs
	millicoresPerCPU = 1000
)

// A Cluster is the set of identical nodes on which a log is replayed.
type Cluster struct {
	NodeCount int64 `json:"nodes"`
	NodeCPUs  int64 `json:"node_cpus"`
	// NodeMemoryBytes is 0 if memory is not simulated.
	NodeMemoryBytes int64 `json:"node_memory_bytes"`
}

// A LogSummary accounts for every job line of a log.
type LogSummary struct {
	Cluster
	JobCount      int           `json:"jobs"`
	ReplayedCount int           `json:"replayed"`
	Skipped       []SkippedJobs `json:"skipped"`
}

// SkippedJobs counts the jobs that cannot be replayed for one reason.
type SkippedJobs struct {
	Reason    string `json:"reason"`
	Count     int    `json:"jobs"`
	FirstLine int    `json:"first_line"`
}

// NewReplay returns a scenario that submits each job in log as an app with one gang, and runs until
// the last one ends. If cluster.NodeCount or cluster.NodeCPUs is 0, it is derived from log's header.
func NewReplay(log *swf.Log, cluster Cluster) (*Scenario, error) {
	filePosition := yamlfile.Position{File: log.Name}
	cluster, err := cluster.withDefaults(log)
	if err != nil {
		return nil, filePosition.Wrap(err)
	}
	summary := &LogSummary{Cluster: cluster, JobCount: len(log.Jobs), Skipped: []SkippedJobs{}}
	var jobEvents []Event
	var containerCount uint64
	firstSubmitTime, seenNumbers := fsm.Never, map[int64]bool{}
	for _, job := range log.Jobs {
		ask, skipReason := cluster.newAsk(job)
		if skipReason != "" {
			summary.addSkippedJob(skipReason, job.Line)
			continue
		}
		if ask.App = "job" + strconv.FormatInt(job.Number, 10); seenNumbers[job.Number] {
			ask.App += "-line" + strconv.Itoa(job.Line)
		}
		seenNumbers[job.Number] = true
		position := yamlfile.Position{File: log.Name, Line: job.Line}
		jobEvents = append(jobEvents, Event{job.SubmitTimeMs, newSubmit(ask.App, job), position}, Event{job.SubmitTimeMs, ask, position})
		firstSubmitTime, containerCount = min(firstSubmitTime, job.SubmitTimeMs), containerCount+ask.Spec.Total
		summary.ReplayedCount++
	}
	if summary.ReplayedCount == 0 {
		position := yamlfile.Position{File: log.Name, Line: summary.Skipped[0].FirstLine}
		return nil, position.Wrap(fmt.Errorf("no job in the log can be replayed; for the first, %s", summary.Skipped[0].Reason))
	} else if containerCount > MaxContainers {
		return nil, filePosition.Wrap(fmt.Errorf("the jobs need %d containers, and the limit is %d; use larger nodes with --node-cpus, or split the log",
			containerCount, MaxContainers))
	}
	// The nodes join with the first job, so that the time before it does not lower utilization.
	return &Scenario{Events: append(cluster.newNodeEvents(firstSubmitTime, filePosition), jobEvents...), Until: fsm.Never, Log: summary}, nil
}

func (s *LogSummary) addSkippedJob(reason string, line int) {
	if i := slices.IndexFunc(s.Skipped, func(skipped SkippedJobs) bool { return skipped.Reason == reason }); i >= 0 {
		s.Skipped[i].Count++
	} else {
		s.Skipped = append(s.Skipped, SkippedJobs{reason, 1, line})
	}
}

// withDefaults fills in the unset fields of c from log's header, and validates the result.
func (c Cluster) withDefaults(log *swf.Log) (Cluster, error) {
	headerNodeCount := max(0, log.MaxNodes)
	processorCount := cmp.Or(max(0, log.MaxProcs), headerNodeCount)
	if c.NodeCPUs == 0 {
		// If the nodes were not identical, only 1-cpu nodes give the exact total.
		if c.NodeCPUs = 1; headerNodeCount > 0 && processorCount%headerNodeCount == 0 {
			c.NodeCPUs = processorCount / headerNodeCount
		}
	}
	c.NodeCount = cmp.Or(c.NodeCount, divideRoundingUp(processorCount, c.NodeCPUs))
	switch {
	case c.NodeCount == 0:
		return c, errors.New("the header has neither MaxProcs nor MaxNodes; specify the cluster with --nodes and --node-cpus")
	case c.NodeCount < 0 || c.NodeCount > spec.MaxNodes:
		return c, fmt.Errorf("the cluster has %d nodes, but must have from 1 to %d; specify --nodes or --node-cpus", c.NodeCount, spec.MaxNodes)
	case c.NodeCPUs < 0 || c.NodeCPUs > MaxNodeCPUs:
		return c, fmt.Errorf("each node has %d cpu, but must have from 1 to %d; specify --node-cpus", c.NodeCPUs, MaxNodeCPUs)
	}
	return c, nil
}

func (c Cluster) newNodeEvents(at fsm.Time, position yamlfile.Position) []Event {
	events := make([]Event, c.NodeCount)
	for i := range events {
		capacity := &spec.Resources{Cpu: c.NodeCPUs * millicoresPerCPU, Memory: c.NodeMemoryBytes}
		events[i] = Event{at, AddNode{&spec.Node{Name: "node" + strconv.Itoa(i), Capacity: capacity}}, position}
	}
	return events
}

// newSubmit returns job's submission. Its queue and partition become groups, so that placement
// rules can match them.
func newSubmit(app string, job swf.Job) Submit {
	submit := Submit{App: app}
	if job.User >= 0 {
		submit.User = "user" + strconv.FormatInt(job.User, 10)
	}
	addGroup := func(prefix string, number int64) {
		if number >= 0 {
			submit.Groups = append(submit.Groups, prefix+strconv.FormatInt(number, 10))
		}
	}
	addGroup("group", job.Group)
	addGroup("queue", job.Queue)
	addGroup("partition", job.Partition)
	return submit
}

// newAsk returns job's ask, or the reason that job cannot be replayed on c. The ask is a gang of
// the fewest equal containers that each fit a node.
func (c Cluster) newAsk(job swf.Job) (_ Ask, skipReason string) {
	processorCount := cmp.Or(max(0, job.RequestedProcessors), max(0, job.AllocatedProcessors))
	switch {
	case job.IsPartialExecution():
		return Ask{}, "the line is a partial execution (status 2, 3 or 4)"
	case job.SubmitTimeMs < 0:
		return Ask{}, "the submit time is unknown"
	case job.SubmitTimeMs > maxSubmitTime:
		return Ask{}, "the submit time is over 100 years"
	case job.RuntimeMs <= 0:
		return Ask{}, "the run time is 0 or unknown"
	case job.RuntimeMs > spec.MaxDurationMs:
		return Ask{}, "the run time is over 366 days"
	case processorCount == 0:
		return Ask{}, "the number of processors is 0 or unknown"
	case processorCount > c.NodeCount*c.NodeCPUs:
		return Ask{}, "the job needs more processors than the cluster has"
	}
	processorsPerNode, processorMemory := c.NodeCPUs, int64(0)
	if c.NodeMemoryBytes > 0 {
		processorMemory = cmp.Or(max(0, job.RequestedMemoryBytes), max(0, job.UsedMemoryBytes), c.NodeMemoryBytes/c.NodeCPUs, 1)
		processorsPerNode = min(processorsPerNode, c.NodeMemoryBytes/processorMemory)
	}
	if processorCount > c.NodeCount*processorsPerNode {
		return Ask{}, "the job needs more memory than the nodes have"
	}
	memberCount := divideRoundingUp(processorCount, processorsPerNode)
	if memberCount > spec.MaxGangSize {
		return Ask{}, fmt.Sprintf("the job needs more than %d nodes, which is the limit of a gang", spec.MaxGangSize)
	}
	ask := &spec.Ask{Key: defaultAskKey, Total: uint64(memberCount), Gang: true, Resources: &spec.Resources{
		Cpu:    processorCount * millicoresPerCPU / memberCount,
		Memory: resource.MulDiv(processorCount, processorMemory, memberCount),
	}}
	// Logs write a very large number for "unlimited".
	if job.RequestedTimeMs > 0 && job.RequestedTimeMs <= spec.MaxDurationMs {
		ask.TimeLimitMs = job.RequestedTimeMs
	}
	return Ask{Spec: ask, Runtime: new(job.RuntimeMs)}, ""
}

func divideRoundingUp(dividend, divisor int64) int64 { return (dividend + divisor - 1) / divisor }
