package loadgen

import (
	"time"

	"github.com/bobbin-sched/bobbin/client"
)

// A simulated node renews a lease, so that it costs the leader as much as a real one. It has no
// processes to freeze.
var _ client.LeaseHolder = (*simulatedNode)(nil)

var clockOrigin = time.Now()

func (*simulatedNode) ReadClock() time.Duration    { return time.Since(clockOrigin) }
func (*simulatedNode) SetLease(_, _ time.Duration) {}
