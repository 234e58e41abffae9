package client

import (
	"sync"
	"time"

	"github.com/bobbin-sched/bobbin/internal/wait"
)

// A heartbeatTimer tracks when a node must send a heartbeat, which is when it has sent no message
// for the interval that the leader set.
type heartbeatTimer struct {
	mu       sync.Mutex
	interval time.Duration // 0 disables heartbeats
	lastSend time.Time
	due      bool
	timer    *time.Timer
}

// newHeartbeatTimer returns a disabled heartbeatTimer that notifies dueSignal whenever a heartbeat
// becomes due.
func newHeartbeatTimer(dueSignal wait.Signal) *heartbeatTimer {
	h := &heartbeatTimer{lastSend: time.Now()}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.timer = time.AfterFunc(time.Hour, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.interval == 0 {
			return
		}
		// Rescheduling h.timer here is cheaper than resetting it for every message sent.
		remaining := h.interval - time.Since(h.lastSend)
		if remaining <= 0 {
			h.due, remaining = true, h.interval
			dueSignal.Notify()
		}
		h.timer.Reset(remaining)
	})
	return h
}

// setInterval sets the heartbeat interval. An interval of 0 stops heartbeats.
func (h *heartbeatTimer) setInterval(interval time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.interval = interval
	h.timer.Reset(0)
}

// takeHeartbeat reports whether the caller must send a heartbeat now, and assumes that it will.
// hasOtherMessage is true if the caller is about to send another message, which counts as one.
func (h *heartbeatTimer) takeHeartbeat(hasOtherMessage bool) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	due := h.due
	if due || hasOtherMessage {
		h.due, h.lastSend = false, time.Now()
	}
	return due && !hasOtherMessage
}
