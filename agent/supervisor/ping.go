package supervisor

import (
	"context"
	"slices"

	"github.com/bobbin-sched/bobbin/agent/internal/process"
	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/internal/wait"
)

// capabilityPing is in Handshake.Capabilities if the supervisor answers request.Ping.
const capabilityPing = "ping"

// probeTask is the ping for a supervisor without capabilityPing. It has no program to run, so the
// supervisor reports its exit immediately. No app has its ID.
var probeTask = TaskSpec{ID: client.TaskID{}, Command: process.Command{Args: []string{"probe"}}}

func isProbe(record TaskRecord) bool { return record.ID == probeTask.ID }

// sendPings requests a response in every PingInterval until ctx ends.
func (c *Conn) sendPings(ctx context.Context) {
	for wait.Sleep(ctx, c.watchdog.PingInterval) == nil {
		if slices.Contains(c.Capabilities, capabilityPing) {
			c.send(request{Ping: true})
		} else {
			c.StartTask(&probeTask)
			c.DropTask(probeTask.ID)
		}
	}
}

// answerPings answers the pings that the event loop passes on. It first acquires the locks that all
// tasks need in order to end, so that a hang under one of them is detected too.
func (s *supervisor) answerPings() {
	for range s.pinged {
		s.parent.WaitUntilUnlocked()
		s.journal.WaitUntilUnlocked()
		s.updates.modify(func(update *Update) { update.Pong = true })
	}
}
