package sim

import (
	"fmt"

	"github.com/bobbin-sched/bobbin/fsm"
)

// handleTimeLimits records the time limit notice of each container in ids or, if it has reached
// its deadline, simulates the exit of its task.
func (s *simulation) handleTimeLimits(ids []uint64) error {
	var noticeText string // shared by consecutive containers, which usually have the same deadline
	var noticeDeadline fsm.Time
	for _, id := range ids {
		c := s.liveContainers[fsm.ContainerID(id)]
		if c.deadline <= s.state.Now {
			if err := s.stopContainer(c, Expired); err != nil {
				return err
			}
			continue
		}
		if c.deadline != noticeDeadline {
			noticeText, noticeDeadline = fmt.Sprintf("under notice until %s for the time limit", Seconds(c.deadline)), c.deadline
		}
		s.timeline.addNodeLine(s.containerLocation(id), noticeText)
	}
	return nil
}

// handleRejectedAsk handles err, with which the state machine rejected d's latest request. If the
// cause is the queue's max_time_limit, it records the refusal and reverts d. Otherwise it returns err.
func (s *simulation) handleRejectedAsk(a *simulatedApp, d *demand, err error) error {
	queue := s.state.Queue(s.state.App(a.id).Queue)
	if d.request == d.accepted || queue.TimeLimits.Check(d.spec.TimeLimitMs, queue.Path) == nil {
		return err
	}
	a.Refusal = fmt.Sprintf("the time limit exceeds the max_time_limit of %s in %s", Seconds(queue.TimeLimits.MaxMs), queue.Path)
	s.timeline.addLinef(a.Name, "%s: refused: %s", d.spec.Key, a.Refusal)
	a.updateDemand(d, s.state.Now, func() {
		if d.accepted.spec == nil {
			d.requestedCount = 0
			return
		}
		d.request = d.accepted
		// The rejected update may also have requested replacements.
		s.markDemandUnsent(a, d)
	})
	return nil
}
