package drill

import (
	"context"
	"fmt"

	"github.com/bobbin-sched/bobbin/bench/loadgen"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

const (
	// evictionGracePeriod exceeds maxRandomDelay, so the fault is injected between the preemption
	// notice and the kill.
	evictionGracePeriod = 3 * maxRandomDelay
	// Only one in evictionPeriodRounds rounds of each fault includes an eviction, because the
	// scheduler issues preemption notices only once per second.
	evictionPeriodRounds = 3
)

var licenseAsk = newRoleAsk(workRole, &spec.Resources{Named: map[string]int64{licenseResource: 1}})

// An evictionWorkload causes preemptions whose grace period expires. victim holds both of the
// cluster's licenses, and preemptor, whose queue is guaranteed one, asks for it.
type evictionWorkload struct {
	victim    *trackedMaster
	preemptor *probe
	// Guarded by victim.mu.
	noticeCount      uint64
	earlyPreemptions problemList
}

// startEvictionWorkload shortens the cluster's grace period, and submits both apps. The notice that
// d.preemption has already caused keeps its deadline.
func (d *drill) startEvictionWorkload(ctx context.Context) error {
	err := d.updateSettings(ctx, func(settings *spec.Settings) { settings.PreemptionGraceMs = evictionGracePeriod.Milliseconds() })
	if err != nil {
		return err
	}
	e := &d.eviction
	e.victim, err = d.submitApp(ctx, "victim", victimQueue, func(master *loadgen.Master, update *api.MasterNews) error {
		e.handleVictimUpdate(update)
		return d.startLongTasks(master, update)
	})
	if err != nil {
		return err
	}
	e.victim.mu.Lock()
	e.victim.tracker.allowPreemption = true
	e.victim.mu.Unlock()
	if e.preemptor, err = d.submitProbe(ctx, "preemptor", preemptorQueue); err != nil {
		return err
	}
	return d.addVictimTasks(ctx, 2)
}

func (e *evictionWorkload) handleVictimUpdate(update *api.MasterNews) {
	for _, report := range update.Reports {
		if report.Notice != nil {
			e.noticeCount++
		}
		container := e.victim.tracker.containers[report.Container]
		if report.Outcome == spec.Outcome_OUTCOME_PREEMPTED && container != nil && update.NowMs < container.notice.GetDeadlineMs() {
			e.earlyPreemptions.addf("container %d was already preempted at %d ms, before its deadline of %d ms",
				report.Container, update.NowMs, container.notice.DeadlineMs)
		}
	}
}

// addVictimTasks makes the victim ask for count more licenses, and waits until its tasks have started.
func (d *drill) addVictimTasks(ctx context.Context, count int) error {
	victim := d.eviction.victim
	if err := victim.RequestContainers(licenseAsk, count); err != nil {
		return err
	}
	return loadgen.WaitForCount(ctx, func() (startCount uint64) {
		runCounts, _ := d.journal.readRunCounts() // checkTasks reports a read error
		victim.mu.Lock()
		defer victim.mu.Unlock()
		for id := range victim.tracker.containers {
			startCount += uint64(runCounts[id].starts)
		}
		return startCount
	}, victim.RequestedCount(), "tasks of the eviction's victim have started")
}

// hasEviction reports whether the round with the zero-based roundIndex includes an eviction.
func (d *drill) hasEviction(roundIndex int) bool {
	return (roundIndex/len(d.faults)+roundIndex%len(d.faults))%evictionPeriodRounds == 0
}

// triggerPreemption asks for a license, and waits until the victim has received the notice.
func (e *evictionWorkload) triggerPreemption(ctx context.Context) error {
	if err := e.preemptor.RequestContainers(licenseAsk, 1); err != nil {
		return err
	}
	return loadgen.WaitForCount(ctx, func() uint64 {
		e.victim.mu.Lock()
		defer e.victim.mu.Unlock()
		return e.noticeCount
	}, e.preemptor.RequestedCount(), "preemption notices have reached the eviction's victim")
}

// checkEviction waits for the preemption to complete, and makes the victim reacquire the license for
// the next eviction.
func (d *drill) checkEviction(ctx context.Context) (Check, error) {
	e := &d.eviction
	requestCount := e.preemptor.RequestedCount()
	for _, master := range []*trackedMaster{e.victim, e.preemptor.trackedMaster} {
		if err := master.awaitEndedCount(ctx, requestCount); err != nil {
			return Check{}, err
		}
	}
	if err := d.addVictimTasks(ctx, 1); err != nil {
		return Check{}, err
	}
	e.victim.mu.Lock()
	defer e.victim.mu.Unlock()
	problems, counters := e.earlyPreemptions, &spec.Counters{}
	if e.victim.tracker.addToCounters(counters); counters.Preempted != requestCount || e.noticeCount != requestCount {
		problems.addf("%d asks caused %d preemption notices and %d preemptions", requestCount, e.noticeCount, counters.Preempted)
	}
	claim := fmt.Sprintf("a second preemption completed: one task was preempted after its grace period of %s, and the pending ask was granted", evictionGracePeriod)
	return newCheck(claim, problems), nil
}
