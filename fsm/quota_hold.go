package fsm

import (
	"strconv"
	"strings"

	"github.com/bobbin-sched/bobbin/fsm/record"
)

// A QuotaHold is to a max or a user_max what a reservation is to a node: quota that is freed under
// the limit accumulates for the next grant to one ask. It holds no node, so other queues lose nothing.
type QuotaHold struct {
	// Queue is the highest queue whose max the hold counts against. It also counts against the
	// limits below that one, including the user_max. If it is 0, it counts only against the user_max.
	Queue      QueueID
	Since      Time
	ProgressAt Time // see recordProgress
}

func (s *State) applyHoldQuota(command *record.HoldQuota) error {
	ask, err := s.findPendingAsk(command.Ask)
	if err != nil {
		return err
	}
	queue := QueueID(command.Queue)
	switch app := s.App(ask.App); {
	case len(ask.HeldReservations) > 0:
		return rejectf(FailedPrecondition, "ask %q of %s cannot hold quota: it has reservations", ask.Spec.Key, app.ID)
	case queue != 0 && !s.QueueContains(queue, app.Queue):
		return rejectf(FailedPrecondition, "ask %q of %s cannot hold quota in queue %d, which does not contain the app", ask.Spec.Key, app.ID, queue)
	}
	s.setQuotaHold(s.editAsk(ask.ID), &QuotaHold{Queue: queue, Since: command.SinceMs, ProgressAt: s.Now})
	return nil
}

// formatQuotaScope returns the key prefix, in State.quotaHolders, of the holds whose Queue is queue
// and whose limit counts the containers of app.
func formatQuotaScope(queue QueueID, app *App) string {
	if queue == 0 {
		return app.userQueueKey() + "\x00"
	}
	return strconv.Itoa(int(queue)) + "\x00"
}

func (s *State) quotaHolderKey(ask *Ask) string {
	return formatQuotaScope(ask.QuotaHold.Queue, s.App(ask.App)) + strconv.FormatUint(uint64(ask.ID), 10)
}

// setQuotaHold replaces the hold of ask. hold may be nil.
func (s *State) setQuotaHold(ask *Ask, hold *QuotaHold) {
	if ask.QuotaHold != nil {
		s.quotaHolders.Delete(s.quotaHolderKey(ask))
	}
	if ask.QuotaHold = hold; hold != nil {
		s.quotaHolders.Set(s.quotaHolderKey(ask), ask.ID)
	}
}

func (s *State) recordQuotaHoldProgress(app *App, c *Container) {
	if s.quotaHolders.Len() == 0 {
		return
	}
	recordInScope := func(queue QueueID) {
		scope := formatQuotaScope(queue, app)
		s.quotaHolders.Ascend(scope, func(key string, id AskID) bool {
			if !strings.HasPrefix(key, scope) {
				return false
			}
			if hold := *s.Ask(id).QuotaHold; c.GrantedAt <= hold.Since && hold.ProgressAt != s.Now {
				hold.ProgressAt = s.Now
				s.editAsk(id).QuotaHold = &hold
			}
			return true
		})
	}
	recordInScope(0)
	for q := range s.QueueAndAncestors(app.Queue) {
		recordInScope(q.ID)
	}
}

func (c *checker) checkQuotaHolds() {
	holdCount := 0
	for ask := range c.Asks() {
		if ask.QuotaHold == nil || c.App(ask.App) == nil {
			continue
		}
		holdCount++
		if ask.Pending() == 0 || len(ask.HeldReservations) > 0 || getOrZero(&c.quotaHolders, c.quotaHolderKey(ask)) != ask.ID {
			c.failf("%s: the quota hold of ask %d is stale or not indexed", ask.App, ask.ID)
		}
	}
	c.checkCount("cluster", "quota hold count", c.quotaHolders.Len(), holdCount)
}
