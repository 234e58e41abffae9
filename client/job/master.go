package job

import (
	"context"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/client/pool"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// runTasks is the master's main loop, shared by Run and Serve. It runs the job's unfinished tasks
// until state has a result, master's session ends or ctx ends. It returns nil only if every task
// has succeeded.
func runTasks(ctx context.Context, master *client.Master, job *Job, state *jobState, reporter *progressReporter, options pool.Options) error {
	state.canRerun = master.Inheritance.GetHasDefinition()
	p, err := pool.New(ctx, master, options)
	if err != nil {
		return err
	}
	restore := state.restoreCheckpoint
	if state.Gang != nil {
		restore = state.restoreGang
	}
	if err := restore(master.Inheritance.GetCheckpoint(), p.Inherited); err != nil {
		return err
	}
	timeLimit, err := newTimeLimit(job, master.Inheritance)
	if err != nil {
		return err
	}
	if note := timeLimit.describeCap(); note != "" {
		reporter.addNote(note)
	}
	if job, err = applyFencing(ctx, master, job, reporter); err != nil {
		return err
	}
	state.job = job // from which retries are built
	group, err := p.Group(timeLimit.buildAsk())
	if err != nil {
		return err
	}
	if state.Gang != nil {
		return (&gangRunner{job: job, pool: p, group: group, state: state, timeLimit: timeLimit, reporter: reporter}).run(ctx)
	}
	group.SetHistory(&state.History)
	group.RunEach(state.countWaiting()-len(state.retryQueue), func(pool.Container) *spec.Task { return job.buildTask(state.takeIndex()) })

	for {
		state.queueRetries(group)
		if state.checkStartError() {
			group.Limit(job.Parallel)
		} else {
			group.Limit(0)
		}
		reporter.updateProgress(state)
		state.markFailedTasks(master)
		if done, failure := state.getResult(); done {
			return failure
		}
		events, err := p.Next(ctx)
		if err != nil {
			return err
		}
		for _, event := range events {
			if timeLimit.extendAfter(event) {
				event.StartedLate = true
				if _, err := p.Group(timeLimit.buildAsk()); err != nil {
					return err
				}
			}
			willRetry := state.applyEvent(event)
			if err := state.input.handleEvent(event, willRetry); err != nil {
				return err
			}
			reporter.handleEvent(state, event, willRetry)
		}
	}
}
