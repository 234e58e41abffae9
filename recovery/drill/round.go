package drill

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/bobbin-sched/bobbin/bench"
	"github.com/bobbin-sched/bobbin/deploy/localcluster"
	"github.com/bobbin-sched/bobbin/recovery/internal/linearizability"
)

// runRound runs fault while recording a call history, waits until the cluster is idle, and runs the
// checks.
func (d *drill) runRound(ctx context.Context, fault Fault, withEviction bool) (round Round, err error) {
	round.Fault = fault.Name
	if fault.prepare != nil {
		if err := fault.prepare(d, ctx); err != nil {
			return round, err
		}
	}
	var nodeProblems problemList
	historyCheck, err := d.checkLinearizabilityDuring(ctx, func() (err error) {
		nodeProblems, err = d.runFault(ctx, fault, withEviction, &round)
		return err
	})
	if err != nil {
		return round, err
	}
	if err := d.job.drainTasks(ctx); err != nil {
		return round, err
	}
	if err := d.probe.awaitEndedCount(ctx, d.probe.RequestedCount()); err != nil {
		return round, err
	}
	restoredView, err := d.readView(ctx)
	if err != nil {
		return round, err
	}
	restoredNodeProblems, err := d.awaitRunningNodesConnected(ctx)
	if err != nil {
		return round, err
	}
	nodesCheck := newCheck(
		fmt.Sprintf("all %d nodes are ready, and each running one connected to the leader during the fault", len(d.nodeNames)),
		slices.Concat(nodeProblems, restoredNodeProblems))
	roundChecks := slices.Clone(fault.checks)
	if withEviction {
		roundChecks = append(roundChecks, (*drill).checkEviction)
	}
	checks, err := d.auditCluster(ctx, roundChecks...)
	round.Checks = append([]Check{checkReservationsPreserved(round.Before, round.After, restoredView), nodesCheck, historyCheck}, checks...)
	return round, err
}

// runFault injects fault while the background job runs, records the views and the gap in round, and
// restores the cluster. It returns the problems of the nodes that did not connect to the leader before
// the fault ended.
func (d *drill) runFault(ctx context.Context, fault Fault, withEviction bool, round *Round) (nodeProblems problemList, err error) {
	if err := d.job.resumeTasks(ctx); err != nil {
		return nil, err
	}
	if withEviction {
		if err := d.eviction.triggerPreemption(ctx); err != nil {
			return nil, err
		}
	}
	d.sleepRandomDelay()
	if round.Before, err = d.readView(ctx); err != nil {
		return nil, err
	}
	leader := d.cluster.Process(round.Before.Leader)
	if err := d.injectFault(ctx, fault, leader, round); err != nil {
		return nil, err
	}

	var reads errgroup.Group
	reads.Go(func() (err error) {
		round.After, err = d.readView(ctx)
		return err
	})
	reads.Go(func() (err error) {
		nodeProblems, err = d.awaitRunningNodesConnected(ctx)
		return err
	})
	if err := reads.Wait(); err != nil {
		return nil, err
	}

	if fault.finish != nil {
		if err := fault.finish(d, ctx, leader); err != nil {
			return nil, err
		}
	}
	d.sleepRandomDelay()
	// The job's remaining tasks finish while the cluster is being restored.
	d.job.setRunning(false)
	return nodeProblems, d.restoreCluster(ctx)
}

// injectFault injects fault, waits for the next grant, and records the action and the gap in round.
func (d *drill) injectFault(ctx context.Context, fault Fault, leader *localcluster.Process, round *Round) (err error) {
	if fault.beforeInject != nil {
		if err := fault.beforeInject(d, ctx); err != nil {
			return err
		}
	}
	round.InjectedAt = time.Now()
	if round.Action, err = fault.inject(d, ctx, leader); err != nil {
		return err
	}
	grantedAt, err := d.probe.requestGrant(ctx)
	if err != nil {
		return fmt.Errorf("%s, and no grant followed: %w", round.Action, err)
	}
	if !fault.affectsNoServer {
		round.GapMs = bench.ToMilliseconds(grantedAt.Sub(round.InjectedAt))
	}
	return nil
}

func (d *drill) sleepRandomDelay() { time.Sleep(time.Duration(d.random.Int64N(int64(maxRandomDelay)))) }

// registerQueues are the values that the linearizability check writes to its register.
var registerQueues = []string{workQueue, loadQueue, spareQueue, victimQueue, detachedQueue}

// checkLinearizabilityDuring records the calls of concurrent clients while action runs, and checks
// their history, which must have answered calls both before and after action. If action fails, it
// returns that error.
func (d *drill) checkLinearizabilityDuring(ctx context.Context, action func() error) (Check, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	recorder, err := linearizability.StartRecorder(ctx, d.cluster.Client, registerQueues)
	if err != nil {
		return Check{}, err
	}
	var problems problemList
	problems.addError("before the fault", recorder.AwaitAnswers(ctx, d.checkTimeout))
	if err := action(); err != nil {
		cancel()
		_, _ = recorder.Stop(ctx) // only waits for the clients, because ctx has ended
		return Check{}, err
	}
	problems.addError("after the fault", recorder.AwaitAnswers(ctx, d.checkTimeout))
	history, err := recorder.Stop(ctx)
	problems.addError("a call failed", err)
	problems.addError("the history", history.Check())
	return newCheck(fmt.Sprintf("%d answered calls from concurrent clients are linearizable", history.CountAnswered()), problems), nil
}
