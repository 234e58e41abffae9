package fsm

import (
	"iter"
	"slices"

	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// A pendingReport is a container report that the master has not acknowledged. Most report only a
// clean exit that ended the container; to save memory, their message is nil and is built on read.
type pendingReport struct {
	container ContainerID
	taskName  string
	message   *spec.Report
}

// cleanExit is the shared value for an exit with code 0 and no other fields. It is compared by
// pointer.
var cleanExit = &spec.Exit{}

// An Incident is a report of a failure, loss, preemption or expiry, retained for display.
type Incident struct {
	Node   NodeID
	Report *spec.Report
}

// ReportsAfter yields the unacknowledged reports after seq, in order.
func (a *App) ReportsAfter(seq uint64) iter.Seq[*spec.Report] {
	return func(yield func(*spec.Report) bool) {
		for i := a.pendingReportCountUpTo(seq); i < len(a.pendingReports); i++ {
			r := a.pendingReports[i]
			if r.message == nil {
				r.message = &spec.Report{
					Seq: a.lastReportSeq - uint64(len(a.pendingReports)-1-i), Container: uint64(r.container),
					Task: r.taskName, Exit: cleanExit, Outcome: spec.Outcome_OUTCOME_FINISHED,
				}
			}
			if !yield(r.message) {
				return
			}
		}
	}
}

// pendingReportCountUpTo returns the number of unacknowledged reports up to and including seq.
func (a *App) pendingReportCountUpTo(seq uint64) int {
	laterCount := a.lastReportSeq - min(seq, a.lastReportSeq)
	return len(a.pendingReports) - int(min(laterCount, uint64(len(a.pendingReports))))
}

// UnacknowledgedReportCount returns the number of reports that the master has not acknowledged.
func (a *App) UnacknowledgedReportCount() int { return len(a.pendingReports) }

// addReport queues message for the app's master, unless c is the master's own container, and
// retains it if it is an incident. A nil message means that c ended with a clean exit.
func (a *App) addReport(c *Container, message *spec.Report) {
	if c.ID != a.Master {
		a.lastReportSeq++
		a.pendingReports = append(a.pendingReports, pendingReport{c.ID, c.Task.GetName(), message})
	}
	if message == nil {
		return
	}
	message.Container = uint64(c.ID)
	if message.Exit != nil {
		message.Task = c.Task.GetName()
	}
	if c.ID != a.Master {
		message.Seq = a.lastReportSeq
	}
	if isIncident(message) {
		if len(a.Incidents) == spec.MaxIncidents {
			a.Incidents = slices.Delete(a.Incidents, 0, 1)
		}
		a.Incidents = append(a.Incidents, Incident{c.Node, message})
	}
}

func isIncident(report *spec.Report) bool {
	switch report.Outcome {
	case spec.Outcome_OUTCOME_FINISHED, spec.Outcome_OUTCOME_RELEASED:
		return false
	case spec.Outcome_OUTCOME_RUNNING:
		return report.Exit != nil && !report.Exit.Succeeded()
	}
	return true
}

// acknowledgeReports deletes app's reports up to and including seq, and the containers whose
// completion they report.
func (s *State) acknowledgeReports(app *App, seq uint64) {
	acknowledged := app.pendingReports[:app.pendingReportCountUpTo(seq)]
	for _, r := range acknowledged {
		if r.message == nil || r.message.Outcome != spec.Outcome_OUTCOME_RUNNING {
			s.deleteContainer(app, r.container)
		}
	}
	// If few reports remain, shift them to the front, which reuses memory that is in the CPU cache.
	if len(app.pendingReports) <= 2*len(acknowledged) && cap(app.pendingReports) <= 256 {
		app.pendingReports = slices.Delete(app.pendingReports, 0, len(acknowledged))
		return
	}
	clear(acknowledged)
	app.pendingReports = app.pendingReports[len(acknowledged):]
}
