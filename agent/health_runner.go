package agent

import (
	"errors"
	"fmt"
	"time"

	"github.com/bobbin-sched/bobbin/agent/internal/taskenv"
	"github.com/bobbin-sched/bobbin/agent/supervisor"
	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/internal/wait"
)

const (
	// firstScriptRunTimeout is how long an agent delays joining for its health script's first result.
	firstScriptRunTimeout = 3 * time.Second
	// scriptExitTimeout is how long a health script may outlast its timeout, when it cannot be killed.
	scriptExitTimeout = 5 * time.Second
)

// healthChecks are a runner's periodic checks.
type healthChecks struct {
	disk          *diskChecker
	diskMonitor   *healthMonitor
	scriptTrigger wait.Signal
}

// startHealthChecks runs each check once, so that an unhealthy node joins as such, and then keeps
// running them in the background.
func (r *runner) startHealthChecks() {
	paths := append(taskenv.ListWritableDirs(r.dir.path), supervisor.ListWritableDirs(r.dir.path)...)
	r.checks = healthChecks{
		disk:          &diskChecker{paths: paths, minFreeBytes: r.options.MinFreeDisk},
		diskMonitor:   &healthMonitor{health: r.health, check: diskCheck, interval: diskCheckInterval},
		scriptTrigger: wait.NewSignal(),
	}
	r.checks.diskMonitor.record(r.checkDisk(false))
	r.workers.Go(func() { r.checks.diskMonitor.run(r.ctx, nil, r.checkDisk) })
	r.workers.Go(func() { r.dir.expireOldOutput(r.ctx) })
	if r.options.HealthScript.Path != "" {
		r.startHealthScript()
	}
}

func (r *runner) startHealthScript() {
	script := r.options.HealthScript
	monitor := &healthMonitor{health: r.health, check: scriptCheck, interval: script.Interval}
	runScript := func(bool) error {
		defer monitor.failAfter(script.Timeout+scriptExitTimeout, errors.New("the health script is blocked, and cannot be killed"))()
		return script.run(r.ctx, r.nodeName)
	}
	hasResult := make(chan struct{})
	// This is not one of r.workers, because a script that is blocked must not block the agent's exit.
	go func() {
		monitor.record(runScript(false))
		close(hasResult)
		monitor.run(r.ctx, r.checks.scriptTrigger, runScript)
	}()
	select {
	case <-hasResult:
	case <-time.After(firstScriptRunTimeout):
		monitor.failUntilFirstResult(errors.New("the health script has not finished its first run"))
	}
}

// checkDisk checks the agent's directories. If space is low it deletes the files that are kept only for
// inspection, which could otherwise keep the node unhealthy indefinitely.
func (r *runner) checkDisk(isFailing bool) error {
	stopTimer := r.checks.diskMonitor.failAfter(diskCheckTimeout, fmt.Errorf("the disk of %s has not responded for %v", r.dir.path, diskCheckTimeout))
	err := r.checks.disk.check(isFailing)
	stopTimer()
	if errors.Is(err, errLowSpace) {
		r.cleaner.Purge()
		r.dir.deleteOldOutput(0)
	}
	return err
}

// mayBeNodeFault reports whether attributeFailure needs to examine exit.
func mayBeNodeFault(exit *spec.Exit) bool {
	return exit.Cause == spec.Exit_CAUSE_NOT_STARTED || exit.Cause == spec.Exit_CAUSE_EXITED && !exit.Succeeded()
}

// attributeFailure returns a loss in place of exit if the node's disk is to blame, so that the task's
// master runs it again without using a retry. The node is then already unhealthy. It does disk I/O.
//
// A task that has filled the disk by itself stays failed, or it would go on to close every node.
func (r *runner) attributeFailure(id client.TaskID, exit *spec.Exit) *spec.Exit {
	name, hasStarted := supervisor.FormatTaskID(id), exit.Cause != spec.Exit_CAUSE_NOT_STARTED
	if hasStarted {
		space, err := readDiskSpace(r.checks.disk.paths[0])
		if err != nil || !space.isExhausted() || r.cleaner.IsLarge(name, space.getDefaultMinFreeBytes(), minFreeInodes) {
			return exit
		}
	} else {
		r.cleaner.Delete(name)
		r.checks.scriptTrigger.Notify()
	}
	err := r.checkDisk(false)
	if err == nil {
		return exit
	}
	r.checks.diskMonitor.record(err)
	if !hasStarted {
		return spec.NewNodeFaultExit("its node could not start it: " + err.Error())
	}
	// This loss counts toward the task's limit, since it may have filled the disk outside its directory.
	lost := exit.CloneVT()
	lost.Cause, lost.Message = spec.Exit_CAUSE_LOST, fmt.Sprintf("it %s when %v", exit.Describe(), err)
	return lost
}
