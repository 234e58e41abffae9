package liveness

import (
	"time"

	"github.com/bobbin-sched/bobbin/fsm"
)

const (
	// reconnectGracePeriod is how long a node remains schedulable after its stream ends. It covers an
	// agent restart.
	reconnectGracePeriod = 3 * time.Second
	// maxMissedHeartbeats is how many heartbeats a node may miss and remain schedulable.
	maxMissedHeartbeats = 3
	// masterExitGracePeriod is how long a managed master may keep running after its app has ended.
	masterExitGracePeriod = 10 * time.Second
)

func toDuration(milliseconds int64) time.Duration {
	return time.Duration(milliseconds) * time.Millisecond
}

// HeartbeatInterval returns the maximum time between an agent's messages.
func HeartbeatInterval(state *fsm.State) time.Duration {
	return min(toDuration(state.Config.Settings.NodeExpiryMs)/5, 5*time.Second)
}

// RejoinWindow returns the period over which agents should spread their joins to a new leader. It is
// short enough that no node times out meanwhile.
func RejoinWindow(state *fsm.State) time.Duration {
	const perNode, maxWindow = 125 * time.Microsecond, 2 * time.Second
	return min(time.Duration(state.LiveNodeCount)*perNode, HeartbeatInterval(state), maxWindow)
}
