package drill

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// A View is the state of the cluster as its leader reported it at one time.
type View struct {
	Leader         string `json:"leader"`
	ClusterVersion uint32 `json:"cluster_version"`
	Nodes          uint64 `json:"nodes"`
	Containers     uint64 `json:"containers"`
	Granted        uint64 `json:"granted"`
	Completed      uint64 `json:"completed"`
	Released       uint64 `json:"released"`
	Preempted      uint64 `json:"preempted"`
	Lost           uint64 `json:"lost"`
	Reservations   uint64 `json:"reservations"`
	// Reservation waits for a task to exit, and Preemption waits for Notice to expire.
	Reservation Reservation `json:"reservation"`
	Preemption  Reservation `json:"preemption"`
	Notice      Notice      `json:"notice"`
}

// A Reservation describes the reservation of one ask. SinceMs is on the cluster's clock.
type Reservation struct {
	Node           string `json:"node"`
	Preempting     bool   `json:"preempting"`
	SinceMs        int64  `json:"since_ms"`
	ReReservations uint64 `json:"re_reservations"`
}

// A Notice describes a preemption notice. DeadlineMs is on the cluster's clock.
type Notice struct {
	Container  uint64 `json:"container"`
	DeadlineMs int64  `json:"deadline_ms"`
}

// readView queries the leader for the current View. The reads are concurrent, so that they share a
// commit on a slow disk.
func (d *drill) readView(ctx context.Context) (view View, _ error) {
	var reads errgroup.Group
	reads.Go(func() (err error) {
		view.Reservation, err = d.readReservation(ctx, d.reservation.waiter)
		return err
	})
	reads.Go(func() (err error) {
		view.Preemption, err = d.readReservation(ctx, d.preemption.waiter)
		return err
	})
	reads.Go(func() error {
		containers, err := d.listContainers(ctx, d.preemption.holder)
		for _, container := range containers {
			if container.Notice != nil {
				view.Notice = Notice{container.Id, container.Notice.DeadlineMs}
			}
		}
		return err
	})
	reads.Go(func() error { return view.readStatus(ctx, d.cluster.Client) })
	err := reads.Wait()
	return view, err
}

// readStatus sets the cluster-wide fields of v.
func (v *View) readStatus(ctx context.Context, c *client.Client) error {
	status, err := c.Cluster.Status(ctx, &api.StatusRequest{})
	if err != nil {
		return err
	}
	counters := status.Counters
	v.Leader, v.Nodes, v.Containers, v.Reservations = status.Leader, status.Nodes, status.Containers, status.Reservations
	v.Granted, v.Completed, v.Released = counters.GetGranted(), counters.GetCompleted(), counters.GetReleased()
	v.Preempted, v.Lost = counters.GetPreempted(), counters.GetLost()
	v.ClusterVersion = max(status.ClusterVersion, 1) // the first release reports none
	return nil
}

// readReservation returns the reservation of waiter's app, or the zero value if it has none.
func (d *drill) readReservation(ctx context.Context, waiter *trackedMaster) (result Reservation, _ error) {
	app, err := d.cluster.Client.Apps.Get(ctx, &api.GetAppRequest{App: waiter.App})
	for _, ask := range app.GetAsks() {
		for _, reservation := range ask.Reservations {
			result = Reservation{reservation.Node, reservation.Preempting, reservation.SinceMs, ask.ReReservations}
		}
	}
	return result, err
}
