package drill

import (
	"context"
	"errors"

	"github.com/bobbin-sched/bobbin/bench/loadgen"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// A blockedAsk is a pair of apps: holder fills a node with tasks that never exit, and waiter has a
// reservation on that node. The drill keeps two of them pending through all its faults.
type blockedAsk struct{ holder, waiter *trackedMaster }

// createBlockedAsk waits until the holder has holderCount containers of holderAsk, and then makes the
// waiter request one container of waiterAsk.
func (d *drill) createBlockedAsk(
	ctx context.Context, name, holderQueue, waiterQueue string, holderAsk *spec.Ask, holderCount int, waiterAsk *spec.Ask,
) (blocked blockedAsk, err error) {
	blocked.holder, err = d.submitApp(ctx, name+"-holder", holderQueue, d.startLongTasks)
	if err != nil {
		return blocked, err
	}
	if blocked.waiter, err = d.submitApp(ctx, name+"-waiter", waiterQueue, nil); err != nil {
		return blocked, err
	}
	if err := blocked.holder.RequestContainers(holderAsk, holderCount); err != nil {
		return blocked, err
	}
	if err := blocked.holder.awaitAllGrants(ctx); err != nil {
		return blocked, err
	}
	return blocked, blocked.waiter.RequestContainers(waiterAsk, 1)
}

// startLongTasks starts a task that outlasts the drill in each container that update grants.
func (d *drill) startLongTasks(master *loadgen.Master, update *api.MasterNews) (err error) {
	for _, grant := range update.Grants {
		err = errors.Join(err, master.Start(grant.Id, d.journal.newTask(grant.Id, indefiniteDuration)))
	}
	return err
}

func (d *drill) createBlockedAsks(ctx context.Context) (err error) {
	// With 3 of the node's 4 cores in use, an ask for 2 can only reserve the node.
	threeCores, twoCores := newRoleAsk(reserveRole, newCPUResources(3)), newRoleAsk(reserveRole, newCPUResources(2))
	d.reservation, err = d.createBlockedAsk(ctx, "reservation", workQueue, workQueue, threeCores, 1, twoCores)
	if err != nil {
		return err
	}
	// The cluster has two GPUs. spareQueue takes both, and urgentQueue is guaranteed one.
	oneGPU := newRoleAsk(preemptRole, &spec.Resources{Named: map[string]int64{gpuResource: 1}})
	d.preemption, err = d.createBlockedAsk(ctx, "preemption", spareQueue, urgentQueue, oneGPU, 2, oneGPU)
	return err
}

// awaitReservations waits until the cluster has all the state that a failover could lose: both
// reservations, a nonzero re-reservation count, a preemption notice, and running tasks.
func (d *drill) awaitReservations(ctx context.Context) error {
	return loadgen.WaitUntil(ctx, func() (bool, string) {
		view, err := d.readView(ctx)
		if err != nil {
			return false, err.Error()
		}
		runCounts, err := d.journal.readRunCounts()
		switch {
		case err != nil:
			return false, err.Error()
		case view.Reservation.Node == "":
			return false, "an ask that fits in no node's free resources has no reservation"
		case view.Reservation.ReReservations == 0:
			return false, "the reservation's re-reservation count is still 0"
		case !view.Preemption.Preempting || view.Notice.Container == 0:
			return false, "no preemption has started for a queue that is below its guarantee"
		}
		return uint64(len(runCounts)) == d.reservation.holder.RequestedCount()+d.preemption.holder.RequestedCount(), "not all the long-running tasks have started"
	})
}

// checkReservationsPreserved checks that the reservations and the preemption notice are the same in
// each of views as in the one before.
func checkReservationsPreserved(views ...View) Check {
	var problems problemList
	for i, after := range views[1:] {
		before := views[i]
		for _, pair := range [][2]Reservation{{before.Reservation, after.Reservation}, {before.Preemption, after.Preemption}} {
			// The scheduler keeps renewing reservations, so ReReservations may increase.
			expected, actual := pair[0], pair[1]
			expected.ReReservations = max(expected.ReReservations, actual.ReReservations)
			if actual != expected {
				problems.addf("a reservation changed from %+v to %+v", pair[0], actual)
			}
		}
		if after.Notice != before.Notice {
			problems.addf("the preemption notice changed from %+v to %+v", before.Notice, after.Notice)
		}
	}
	return newCheck("reservations kept their nodes and counts, and the preemption notice kept its deadline", problems)
}

// checkBlockedAsksAreGranted checks that the reservations still work: it releases each holder's
// containers, and the waiter's ask must then be granted.
func (d *drill) checkBlockedAsksAreGranted(ctx context.Context) (Check, error) {
	var problems problemList
	for _, blocked := range []blockedAsk{d.reservation, d.preemption} {
		containers, err := d.listContainers(ctx, blocked.holder)
		for _, container := range containers {
			err = errors.Join(err, blocked.holder.Release(container.Id))
		}
		if err != nil {
			return Check{}, err
		}
		if err := blocked.waiter.awaitAllGrants(ctx); err != nil {
			if ctx.Err() != nil {
				return Check{}, err
			}
			problems.addf("%v", err)
		}
	}
	view, err := d.readView(ctx)
	if view.Reservation.Node != "" || view.Preemption.Node != "" {
		problems.addf("%d reservations remain", view.Reservations)
	}
	return newCheck("both pending asks were granted once the containers that blocked them were released", problems), err
}
