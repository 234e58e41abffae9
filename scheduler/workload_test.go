package scheduler

import (
	"fmt"
	"slices"

	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/fsmtest"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

const minuteMs = 60_000

// A jobWorkload runs batch jobs, each with one ask and a runtime, on a random cluster
// that does not preempt.
type jobWorkload struct {
	*testCluster
	generator fsmtest.CommandGenerator
	leafPaths []string
	runtimes  map[fsm.AppID]fsm.Time
	afterPlan func([]*record.Command)
}

func newJobWorkload(c *testCluster, generator fsmtest.CommandGenerator) *jobWorkload {
	w := &jobWorkload{testCluster: c, generator: generator, runtimes: map[fsm.AppID]fsm.Time{}, afterPlan: func([]*record.Command) {}}
	configure := generator.RandomConfigure(c.state)
	var disablePreemption func([]*spec.Queue)
	disablePreemption = func(queues []*spec.Queue) {
		for _, q := range queues {
			q.PreemptAfterMs = nil
			disablePreemption(q.Queues)
		}
	}
	disablePreemption(configure.GetConfigure().Config.Queues)
	c.mustExecute(configure)
	for q := range c.state.Queues() {
		if q.Leaf {
			w.leafPaths = append(w.leafPaths, q.Path)
		}
	}
	for range 8 {
		c.mustExecute(generator.RandomRegister(c.state))
	}
	return w
}

// newRandomAsk returns an ask for a gang, or for one or a few independent containers.
func (w *jobWorkload) newRandomAsk() *spec.Ask {
	ask := &spec.Ask{Key: "k", Total: 1, Resources: w.generator.RandomSize(), Gang: w.generator.OneIn(2)}
	if ask.Gang || w.generator.OneIn(3) {
		ask.Total += w.generator.Uint64N(8)
	}
	if w.generator.OneIn(8) {
		ask.Require = map[string]string{"disk": "ssd"}
	}
	return ask
}

func (w *jobWorkload) getRandomLeafPath() string {
	return w.leafPaths[w.generator.IntN(len(w.leafPaths))]
}

// submitJob submits an app whose containers each run for runtime.
func (w *jobWorkload) submitJob(queuePath string, ask *spec.Ask, runtime fsm.Time) {
	app := w.submitAppAs(fmt.Sprint("u", w.generator.IntN(3)), &spec.App{Queue: queuePath})
	w.runtimes[app] = runtime
	w.setAsk(app, ask)
}

// runFor advances the clock by duration. Tasks exit on time, and an app ends with its last task.
func (w *jobWorkload) runFor(duration fsm.Time) {
	for end := w.state.Now + duration; ; {
		w.afterPlan(w.plan())
		next := min(end, w.scheduler.NextPlanTime())
		for app := range w.state.Apps() {
			for container := range w.state.ContainersAfter(app, 0) {
				if !container.Ended {
					next = min(next, container.GrantedAt+w.runtimes[app.ID])
				}
			}
		}
		if w.state.Now == end {
			return
		}
		require.Greater(w, next, w.state.Now)
		w.state.Advance(next)
		w.endFinishedTasks()
	}
}

func (w *jobWorkload) endFinishedTasks() {
	for _, node := range slices.Collect(w.state.Nodes()) {
		for _, slot := range slices.Clone(node.Slots) {
			if container, _ := w.state.Container(w.state.App(slot.App), slot.Container); container.GrantedAt+w.runtimes[slot.App] <= w.state.Now {
				w.mustExecute(fsmtest.NewExitCommand(node, slot, &spec.Exit{}))
				if app := w.state.App(slot.App); app.ContainerCount == 0 && w.state.AskByKey(app, "k").Pending() == 0 {
					w.mustExecute(&record.Command{Op: &record.Command_End{End: &record.End{App: uint64(app.ID), State: spec.AppState_APP_STATE_SUCCEEDED}}})
				}
			}
		}
	}
}
