package agent

import (
	"errors"
	"sync/atomic"

	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/internal/monitor"
)

var (
	agentReady          = monitor.NewGauge("bobbin_agent_ready", "1 if /readyz reports that this agent is ready.")
	agentCapacity       = monitor.NewGauge("bobbin_agent_capacity", "The resources that this agent offers.", "resource")
	agentEnforcesLimits = monitor.NewGauge("bobbin_agent_enforces_limits", "1 if this agent enforces the resource limits of tasks.")
	agentCheckFailing   = monitor.NewGauge("bobbin_agent_health_check_failing", "1 if this health check makes the node unhealthy.", "check")
	agentTasks          = monitor.NewGauge("bobbin_agent_tasks", "Tasks that are preparing or running.", "state")
	tasksEnded          = monitor.NewCounter("bobbin_agent_tasks_ended_total", "Tasks that have ended, by outcome.", "outcome")
)

// connectionState is the state of the agent's connection to the cluster, as reported by /readyz.
type connectionState struct{ joined, disconnected atomic.Bool }

func (s *connectionState) checkReady() error {
	switch {
	case !s.joined.Load():
		return errors.New("the agent has not joined the cluster")
	case s.disconnected.Load():
		return errors.New("the agent cannot reach a leader")
	}
	return nil
}

// exitOutcomes maps the exit cause of an unsuccessful task to its outcome label.
var exitOutcomes = map[spec.Exit_Cause]string{
	spec.Exit_CAUSE_EXITED: "failed", spec.Exit_CAUSE_NOT_STARTED: "not_started", spec.Exit_CAUSE_STOPPED: "stopped",
	spec.Exit_CAUSE_OUT_OF_MEMORY: "out_of_memory", spec.Exit_CAUSE_TIMED_OUT: "timed_out", spec.Exit_CAUSE_LOST: "lost",
}

// exitCounts counts ended tasks by outcome.
type exitCounts struct {
	succeeded     int
	failedByCause [spec.Exit_CAUSE_LOST + 1]int // indexed by spec.Exit_Cause
}

func (c *exitCounts) add(exit *spec.Exit) {
	if exit.Succeeded() {
		c.succeeded++
	} else if _, known := exitOutcomes[exit.Cause]; known { // a supervisor from another release may report an unknown cause
		c.failedByCause[exit.Cause]++
	}
}

// collectMetrics adds the metrics of the node and its tasks to samples.
func (r *runner) collectMetrics(samples monitor.Samples, connection *connectionState) {
	var preparing, running int
	r.mu.Lock()
	for _, t := range r.tasks {
		if t.cancelPrepare != nil {
			preparing++
		} else if !t.ended {
			running++
		}
	}
	exits, enforcesLimits := r.exits, r.supervisor.CgroupError == ""
	r.mu.Unlock()

	samples.AddBool(agentReady, connection.checkReady() == nil)
	samples.AddBool(agentEnforcesLimits, enforcesLimits)
	for check, isFailing := range r.health.listResults() {
		samples.AddBool(agentCheckFailing, isFailing, string(check))
	}
	samples.AddResources(agentCapacity, r.capacity.All())
	samples.Add(agentTasks, float64(preparing), "preparing")
	samples.Add(agentTasks, float64(running), "running")
	samples.Add(tasksEnded, float64(exits.succeeded), "finished")
	for cause, outcome := range exitOutcomes {
		samples.Add(tasksEnded, float64(exits.failedByCause[cause]), outcome)
	}
}
