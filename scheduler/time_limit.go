package scheduler

import "github.com/bobbin-sched/bobbin/fsm/record"

// timeLimitBatchSize is the most containers in one EnforceTimeLimits command. It does not
// depend on the budget of Plan, so that the decisions do not either.
const timeLimitBatchSize = 256

// enforceTimeLimits sends the time limit notices that are due, and stops the containers
// that have reached their deadlines, until budget is spent. It precedes all other
// decisions, so that a scheduler that is never idle still does it.
func (s *Scheduler) enforceTimeLimits(budget int) {
	for s.budgetUsed < budget && s.state.NextTimeLimitAction() <= s.state.Now {
		batch := &record.EnforceTimeLimits{Containers: s.state.FindDueTimeLimits(timeLimitBatchSize)}
		s.executeDecision(&record.Command{Op: &record.Command_EnforceTimeLimits{EnforceTimeLimits: batch}})
		s.budgetUsed += len(batch.Containers) - 1 // executeDecision counted one
	}
}
