package job

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/client/pool"
	"github.com/bobbin-sched/bobbin/client/rendezvous"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

const (
	// restartCountEnv holds the number of a gang's earlier attempts.
	restartCountEnv = "BOBBIN_RESTART_COUNT"
	// wholeGangEnv is set for the master of a detached gang that fails or restarts as a whole. A job
	// without it may also be run by masters of the first release, which restart each member alone, and
	// all the masters of one job must agree.
	wholeGangEnv = "BOBBIN_JOB_WHOLE_GANG"
)

// largestMember has values that are at least as long as any real ones.
var largestMember = rendezvous.Member{
	Rank: spec.MaxGangSize, WorldSize: spec.MaxGangSize, LocalRank: spec.MaxGangSize, LocalWorldSize: spec.MaxGangSize,
	MasterAddress: strings.Repeat("a", spec.MaxTextBytes), MasterPort: math.MaxUint16, Interface: strings.Repeat("a", spec.MaxTextBytes),
}

func (j *Job) isWholeGang() bool { return j.Ask.GetGang() && j.Tasks > 0 && !j.restartsMembersAlone }

// adaptGangToCluster returns j or, if it is a gang and the cluster's version cannot choose a master that
// restarts it as a whole, a copy that any master can run.
func (j *Job) adaptGangToCluster(ctx context.Context, c *client.Client) (*Job, error) {
	if !j.isWholeGang() {
		return j, nil
	}
	status, err := c.Cluster.Status(ctx, &api.StatusRequest{})
	adapted := *j
	adapted.restartsMembersAlone = status.GetClusterVersion() < 2
	return &adapted, err
}

// configureGangMaster prepares the master of a detached gang. As node overhead, it keeps neither its own
// gang nor any other from whole nodes. Only the master of very large inputs needs too much memory for that.
func configureGangMaster(master *spec.Master) {
	master.Task.Env[wholeGangEnv] = "1"
	master.Task.Capabilities = append(master.Task.Capabilities, spec.CapabilityGang)
	master.Overhead = master.Resources.Memory <= spec.MaxOverheadMemory
}

// A gangRunner runs a job as a gang, which fails or restarts as a whole.
type gangRunner struct {
	job       *Job
	pool      *pool.Pool
	group     *pool.Group
	state     *jobState
	timeLimit *timeLimit
	reporter  *progressReporter

	isQueued, isReleased bool // for the current attempt
}

// run is the main loop of runTasks for a gang.
func (r *gangRunner) run(ctx context.Context) error {
	r.group.SetHistory(&r.state.History)
	for {
		if err := r.advance(ctx); err != nil {
			return err
		}
		r.reporter.updateProgress(r.state)
		if done, failure := r.state.getResult(); done {
			return failure
		}
		events, err := r.pool.Next(ctx)
		if err != nil {
			return err
		}
		for _, event := range events {
			if r.timeLimit.extendAfter(event) {
				event.StartedLate = true
			}
			r.state.applyGangEvent(event)
		}
	}
}

// advance stops an attempt that cannot succeed, counts one that has ended, and queues the next.
func (r *gangRunner) advance(ctx context.Context) error {
	gang := r.state.Gang
	if gang.hasAttemptEnded() {
		note := gang.describeFault()
		if !r.state.finishAttempt() {
			return nil
		}
		if note != "" {
			r.reporter.addNote(note + "; the whole gang will run again")
		}
		r.isQueued, r.isReleased = false, false
		r.pool.RequestCheckpoint()
	}
	switch {
	case gang.Cause != noFault && !r.isReleased:
		r.isReleased = true
		r.group.ReleaseAll()
	case gang.countStarted() == 0 && !r.isQueued:
		r.isQueued = true
		if _, err := r.pool.Group(r.timeLimit.buildAsk()); err != nil {
			return err
		}
		return r.group.RetryGang(ctx, gangName, r.state.Summary.Tasks, r.buildTasks)
	}
	return nil
}

// buildTasks returns the member to start in each of containers. Ranks follow the order of the indexes.
func (r *gangRunner) buildTasks(containers []pool.Container) []*spec.Task {
	indexes := slices.Collect(r.state.indexes.All())
	tasks := make([]*spec.Task, len(containers))
	for i, member := range rendezvous.Assign(containers) {
		tasks[i] = r.job.buildTask(indexes[member.Rank])
		setMemberEnv(tasks[i], member, r.state.Gang.RestartCount)
		tasks[i].KeepContainer = false // each attempt has new containers
	}
	return tasks
}

func setMemberEnv(task *spec.Task, member rendezvous.Member, restartCount int) {
	task.Env = member.BuildEnv(task.Env)
	if _, isSet := task.Env[restartCountEnv]; !isSet {
		task.Env[restartCountEnv] = strconv.Itoa(restartCount)
	}
}

// describeGangFailure returns the error of a gang that has failed.
func (s *jobState) describeGangFailure() error {
	return fmt.Errorf("the gang of %s failed, because %v", spec.FormatCount(s.Summary.Tasks, "task"), s.Gang.Culprit)
}
