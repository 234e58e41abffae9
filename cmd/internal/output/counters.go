package output

import (
	"fmt"

	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// Counters holds the container counts of a spec.Counters. Unlike the generated type, it includes
// zero values in JSON.
type Counters struct {
	Granted   uint64 `json:"granted"`
	Completed uint64 `json:"completed"`
	Failed    uint64 `json:"failed"`
	Released  uint64 `json:"released"`
	Preempted uint64 `json:"preempted"`
	Lost      uint64 `json:"lost"`
	Expired   uint64 `json:"expired"`
}

// ToCounters converts the API's representation, which may be nil.
func ToCounters(c *spec.Counters) Counters {
	return Counters{c.GetGranted(), c.GetCompleted(), c.GetFailed(), c.GetReleased(), c.GetPreempted(), c.GetLost(), c.GetExpired()}
}

func (c Counters) String() string {
	text := fmt.Sprintf("%d granted, %d completed (%d failed), %d released, %d preempted, %d lost",
		c.Granted, c.Completed, c.Failed, c.Released, c.Preempted, c.Lost)
	if c.Expired > 0 {
		text += fmt.Sprintf(", %d expired", c.Expired)
	}
	return text
}
