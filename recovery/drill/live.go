package drill

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/bobbin-sched/bobbin/bench"
	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

const liveDrillTimeout = 4 * operationTimeout

// liveContainerSize is the size of each of a live drill's two containers, which run no task.
var liveContainerSize = &spec.Resources{Memory: 1 << 20}

// A liveDrill is a drill on a cluster that is in use by other apps.
type liveDrill struct {
	client  *client.Client
	master  *client.Master
	tracker *grantTracker
}

// RunLive transfers the leadership of an existing cluster, and runs the checks that need no knowledge
// of its other apps. It submits one app to queue, or by the placement rules if queue is empty, and
// always ends that app before it returns. If the cluster is not healthy enough for a transfer, it
// returns an error without attempting one.
func RunLive(ctx context.Context, c *client.Client, queue string) (*Report, error) {
	return runLive(ctx, c, queue, defaultCheckTimeout)
}

func runLive(ctx context.Context, c *client.Client, queue string, reconnectTimeout time.Duration) (report *Report, err error) {
	verification, err := c.Verify(ctx)
	if err != nil {
		return nil, fmt.Errorf("a live drill requires every server to be healthy, so leadership was not transferred: %w", err)
	}
	if len(verification.Replicas) < 2 {
		return nil, errors.New("the cluster has only one server, so leadership cannot be transferred")
	}
	d := &liveDrill{client: c, tracker: newGrantTracker()}
	// If Submit were canceled, the app might exist without an ID by which to end it.
	uncancelableCtx := context.WithoutCancel(ctx)
	if d.master, err = c.Submit(uncancelableCtx, &spec.App{Name: "drill", Queue: queue}); err != nil {
		return nil, fmt.Errorf("submitting the drill's app (use --queue to choose its queue): %w", err)
	}
	defer d.master.Close()
	defer func() {
		var appErr error
		if report == nil || !report.Passed {
			appErr = errors.New("the drill did not pass")
		}
		ctx, cancel := context.WithTimeout(uncancelableCtx, operationTimeout)
		defer cancel()
		if finishErr := d.master.Finish(ctx, appErr); finishErr != nil {
			report, err = nil, errors.Join(err, fmt.Errorf("ending the drill's app, which will otherwise expire: %w", finishErr))
		}
	}()

	ctx, cancel := context.WithTimeoutCause(ctx, liveDrillTimeout, fmt.Errorf("the drill did not complete within %s", liveDrillTimeout))
	defer cancel()
	if _, err := d.requestGrant(ctx); err != nil {
		return nil, fmt.Errorf("leadership was not transferred, because %w", err)
	}
	round, err := d.runRound(ctx, reconnectTimeout)
	if err != nil {
		return nil, err
	}
	rounds := []Round{round}
	return &Report{
		Passed: round.Passed(), Cluster: fmt.Sprintf("%d servers and %d nodes, live", len(verification.Replicas), round.Before.Nodes),
		PlannedRounds: 1, Rounds: rounds, FinalChecks: []Check{}, GapMs: summarizeGaps(rounds), Containers: d.tracker.buildTimeline("drill"),
	}, nil
}

// requestGrant asks for one more container, and returns the time at which it was granted. It fails
// rather than wait for free resources, because a pending ask could cause a task to be preempted.
func (d *liveDrill) requestGrant(ctx context.Context) (time.Time, error) {
	total := d.tracker.grantedCount() + 1
	if err := d.master.Ask(&spec.Ask{Key: "drill", Total: total, Resources: liveContainerSize}); err != nil {
		return time.Time{}, err
	}
	if err := d.master.Flush(ctx); err != nil {
		return time.Time{}, err
	}
	committedAt := time.Now()
	explanation, err := d.client.Apps.Why(ctx, &api.WhyRequest{App: d.master.App})
	if err != nil {
		return time.Time{}, err
	}
	if len(explanation.Asks) > 0 {
		return time.Time{}, fmt.Errorf("the drill's ask for 1 MiB would have to wait: %s; try another --queue, or again later", explanation.Asks[0].Reason)
	}
	// An ask and its grant commit together, so the grant is in the update that confirmed the ask.
	for d.tracker.grantedCount() < total {
		update, err := d.master.Next(ctx)
		if err != nil {
			return time.Time{}, err
		}
		d.tracker.handleUpdate(update)
	}
	return committedAt, nil
}

func (d *liveDrill) runRound(ctx context.Context, reconnectTimeout time.Duration) (round Round, err error) {
	round.Fault = "step-down"
	nodeNames, err := listConnectedNodes(ctx, d.client)
	if err != nil {
		return round, err
	}
	if err := round.Before.readStatus(ctx, d.client); err != nil {
		return round, err
	}
	round.InjectedAt = time.Now()
	if _, err := d.client.Cluster.StepDown(ctx, &api.StepDownRequest{}); err != nil {
		return round, fmt.Errorf("transferring leadership: %w", err)
	}
	grantedAt, err := d.requestGrant(ctx)
	if err != nil {
		return round, fmt.Errorf("after the leadership transfer: %w", err)
	}
	round.Action, round.GapMs = "Transferred leadership from "+round.Before.Leader, bench.ToMilliseconds(grantedAt.Sub(round.InjectedAt))
	// The counters are read afterward, because a node's containers can be lost when it rejoins.
	nodeProblems, err := awaitNodesConnected(ctx, d.client, nodeNames, reconnectTimeout)
	if err != nil {
		return round, err
	}
	if err := round.After.readStatus(ctx, d.client); err != nil {
		return round, err
	}
	nodesCheck := newCheck(fmt.Sprintf("the nodes that were ready and connected (%d) have reconnected to the new leader", len(nodeNames)), nodeProblems)
	grantsCheck, err := d.checkGrants(ctx)
	if err != nil {
		return round, err
	}
	replicasCheck, err := verifyReplicas(ctx, d.client)
	round.Checks = []Check{checkTransfer(round.Before, round.After), grantsCheck, nodesCheck, replicasCheck}
	return round, err
}

func (d *liveDrill) checkGrants(ctx context.Context) (Check, error) {
	liveContainers, err := client.Collect(d.client.ListContainers(ctx, d.master.App))
	if err != nil {
		return Check{}, err
	}
	app, err := d.client.Apps.Get(ctx, &api.GetAppRequest{App: d.master.App})
	if err != nil {
		return Check{}, err
	}
	problems, expected := d.tracker.findDiscrepancies(liveContainers, 2), &spec.Counters{}
	if d.tracker.addToCounters(expected); !expected.EqualVT(app.Info.GetCounters()) {
		problems.addf("the app has counters {%v}, but its master received {%v}", app.Info.GetCounters(), expected)
	}
	return newCheck("the containers granted before and after the transfer both exist, and are counted once", problems), nil
}

// checkTransfer cannot require exact counters, because other apps keep running. It checks that the
// leader changed, and that the counters are consistent and did not decrease.
func checkTransfer(before, after View) Check {
	var problems problemList
	if after.Leader == before.Leader {
		problems.addf("%s is still the leader", before.Leader)
	}
	if after.Granted <= before.Granted || after.Completed < before.Completed || after.Released < before.Released ||
		after.Preempted < before.Preempted || after.Lost < before.Lost {
		problems.addf("the counters changed from %+v to %+v", before, after)
	}
	if after.Lost > before.Lost {
		problems.addf("%d containers were lost", after.Lost-before.Lost)
	}
	if endedCount := after.Completed + after.Released + after.Preempted + after.Lost; after.Granted != after.Containers+endedCount {
		problems.addf("%d containers were granted, but %d are live and %d have ended", after.Granted, after.Containers, endedCount)
	}
	return newCheck("the leader changed, the cluster's counters are consistent and none decreased, and no container was lost", problems)
}
