package fsm

import (
	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// Usage is the sum over the live containers and reservations of a node, app or queue. A parent
// queue's Usage is the sum of its children's.
type Usage struct {
	Used             resource.Vector
	Reserved         resource.Vector
	ContainerCount   int
	ReservationCount int
}

func (u *Usage) add(delta *Usage) {
	u.Used, u.Reserved = u.Used.Add(delta.Used), u.Reserved.Add(delta.Reserved)
	u.ContainerCount += delta.ContainerCount
	u.ReservationCount += delta.ReservationCount
}

func (u Usage) negated() Usage {
	var zero resource.Vector
	return Usage{zero.Sub(u.Used), zero.Sub(u.Reserved), -u.ContainerCount, -u.ReservationCount}
}

// Counters are the cumulative container counts that spec.Counters describes. They never decrease.
type Counters struct {
	Granted, Completed, Failed, Released, Preempted, Lost, Expired uint64
}

// Ended returns the number of granted containers that are no longer live.
func (c Counters) Ended() uint64 { return c.Completed + c.Released + c.Preempted + c.Lost + c.Expired }

// Proto converts c to its protobuf form.
func (c Counters) Proto() *spec.Counters {
	return &spec.Counters{
		Granted: c.Granted, Completed: c.Completed, Failed: c.Failed,
		Released: c.Released, Preempted: c.Preempted, Lost: c.Lost, Expired: c.Expired,
	}
}

func countersFromProto(c *spec.Counters) Counters {
	return Counters{c.GetGranted(), c.GetCompleted(), c.GetFailed(), c.GetReleased(), c.GetPreempted(), c.GetLost(), c.GetExpired()}
}

func (c *Counters) add(delta *Counters) {
	c.Granted += delta.Granted
	c.Completed += delta.Completed
	c.Failed += delta.Failed
	c.Released += delta.Released
	c.Preempted += delta.Preempted
	c.Lost += delta.Lost
	c.Expired += delta.Expired
}

// countersForOutcome returns the counter increments for one container that ends with outcome.
func countersForOutcome(outcome spec.Outcome) Counters {
	switch outcome {
	case spec.Outcome_OUTCOME_FINISHED:
		return Counters{Completed: 1}
	case spec.Outcome_OUTCOME_FAILED, spec.Outcome_OUTCOME_OUT_OF_MEMORY:
		return Counters{Completed: 1, Failed: 1}
	case spec.Outcome_OUTCOME_PREEMPTED:
		return Counters{Preempted: 1}
	case spec.Outcome_OUTCOME_LOST:
		return Counters{Lost: 1}
	case spec.Outcome_OUTCOME_TIME_LIMIT:
		return Counters{Expired: 1}
	}
	return Counters{Released: 1}
}

// applyUsageDelta adds usage to node, app, the app's user, and the app's queue and its ancestors.
// It adds counters to the app and those queues.
func (s *State) applyUsageDelta(node *Node, app *App, usage Usage, counters Counters) {
	node.add(&usage)
	app.add(&usage)
	app.Counters.add(&counters)
	s.addUserResources(app, &usage)
	for q := s.editQueue(app.Queue); q != nil; q = s.editQueue(q.Parent) {
		q.add(&usage)
		q.Counters.add(&counters)
	}
}
