package drill

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// A checkFunc performs one check. It returns an error only if the check could not be completed.
type checkFunc func(*drill, context.Context) (Check, error)

// auditCluster compares an idle cluster with what its masters and tasks recorded. It runs
// roundChecks first, because they may wait for work that is still in progress.
func (d *drill) auditCluster(ctx context.Context, roundChecks ...checkFunc) ([]Check, error) {
	return d.runChecks(ctx, append(roundChecks, (*drill).checkGrants, (*drill).checkTasks, (*drill).checkCounters, (*drill).checkReplicas)...)
}

func (d *drill) runChecks(ctx context.Context, checkFuncs ...checkFunc) (checks []Check, _ error) {
	for _, runCheck := range checkFuncs {
		check, err := runCheck(d, ctx)
		if err != nil {
			return checks, err
		}
		checks = append(checks, check)
	}
	return checks, nil
}

func (d *drill) checkGrants(ctx context.Context) (Check, error) {
	var problems problemList
	var grantedCount, endedCount uint64
	ownerByContainer := map[uint64]string{}
	for _, master := range d.masters {
		liveContainers, err := d.listContainers(ctx, master)
		if err != nil {
			return Check{}, err
		}
		master.mu.Lock()
		for _, problem := range master.tracker.findDiscrepancies(liveContainers, master.RequestedCount()) {
			problems.addf("%s: %s", master.name, problem)
		}
		for id := range master.tracker.containers {
			if owner, ok := ownerByContainer[id]; ok {
				problems.addf("container %d was granted to both %s and %s", id, owner, master.name)
			}
			ownerByContainer[id] = master.name
		}
		grantedCount += master.tracker.grantedCount()
		endedCount += master.tracker.endedCount
		master.mu.Unlock()
	}
	claim := fmt.Sprintf("masters received %d grants: %d still exist, %d ended exactly once, none was duplicated", grantedCount, grantedCount-endedCount, endedCount)
	return newCheck(claim, problems), nil
}

func (d *drill) checkTasks(context.Context) (Check, error) {
	actual, err := d.journal.readRunCounts()
	if err != nil {
		return Check{}, err
	}
	expected := map[uint64]runCount{}
	for _, master := range []*trackedMaster{d.job.trackedMaster, d.reservation.holder, d.preemption.holder, d.eviction.victim} {
		master.mu.Lock()
		master.tracker.addExpectedRunCounts(expected, actual)
		master.mu.Unlock()
	}
	problems := compareRunCounts(actual, expected)
	if launchedCount := d.load.LaunchedCount(); launchedCount != uint64(d.Containers) {
		problems.addf("the simulated nodes received %d tasks for %d containers", launchedCount, d.Containers)
	}
	return newCheck(fmt.Sprintf("%d tasks each ran exactly once (at most once on a lost node), according to the tasks' own journal", len(expected)), problems), nil
}

func (d *drill) checkCounters(ctx context.Context) (Check, error) {
	const clusterScope = "the cluster"
	c := d.cluster.Client
	// Both maps are keyed by scope: an app, a queue or the cluster.
	actual, expected := map[string]*spec.Counters{}, map[string]*spec.Counters{}
	for _, scope := range []string{"queue " + spec.QueuePath(detachedQueue), "queue " + spec.Root, clusterScope} {
		expected[scope] = &spec.Counters{}
		for _, job := range d.detachedJobs {
			job.addToCounters(expected[scope])
		}
	}
	for _, master := range d.masters {
		app, err := c.Apps.Get(ctx, &api.GetAppRequest{App: master.App})
		if err != nil {
			return Check{}, err
		}
		actual["app "+master.name] = app.Info.GetCounters()
		master.mu.Lock()
		for _, scope := range []string{"app " + master.name, "queue " + spec.QueuePath(master.queue), "queue " + spec.Root, clusterScope} {
			if expected[scope] == nil {
				expected[scope] = &spec.Counters{}
			}
			master.tracker.addToCounters(expected[scope])
		}
		master.mu.Unlock()
	}
	response, err := c.Queues.List(ctx, &api.ListQueuesRequest{})
	if err != nil {
		return Check{}, err
	}
	for _, queue := range response.Queues {
		actual["queue "+queue.Path] = queue.Counters
	}
	status, err := c.Cluster.Status(ctx, &api.StatusRequest{})
	if err != nil {
		return Check{}, err
	}
	actual[clusterScope] = status.Counters

	var problems problemList
	for _, scope := range slices.Sorted(maps.Keys(expected)) {
		// Omitted counters are zero.
		if counters := cmp.Or(actual[scope], &spec.Counters{}); !counters.EqualVT(expected[scope]) {
			problems.addf("%s has counters {%v}, but masters received {%v}", scope, counters, expected[scope])
		}
	}
	return newCheck("the counters of the cluster, each queue and each app match the masters' records", problems), nil
}

func (d *drill) checkReplicas(ctx context.Context) (Check, error) {
	return verifyReplicas(ctx, d.cluster.Client)
}

// verifyReplicas performs the check of `bobbin cluster verify`.
func verifyReplicas(ctx context.Context, c *client.Client) (Check, error) {
	verification, err := c.Verify(ctx)
	if verification == nil || ctx.Err() != nil {
		return Check{}, err
	}
	var problems problemList
	if err != nil {
		problems.addf("%v", err)
	}
	claim := fmt.Sprintf("all %d replicas have the same digest at index %d, and the invariants hold", len(verification.Replicas), verification.Index)
	return newCheck(claim, problems), nil
}
