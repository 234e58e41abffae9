package stream

import (
	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/rpc/internal/convert"
	"github.com/bobbin-sched/bobbin/scheduler/admission"
)

// A masterCursor records what a master has been sent. Grants and reports are numbered sequentially
// and kept in the replicated state, so any leader can resume from lastContainer and lastReportSeq.
type masterCursor struct {
	app                fsm.AppID
	session            string
	needsInheritance   bool // the session is new, and has not been sent its first message
	supportsTimeLimits bool // as in api.MasterHello
	lastContainer      fsm.ContainerID
	lastReportSeq      uint64

	// The values in the last message that was sent.
	confirmedSeq uint64
	appState     spec.AppState
	headroom     resource.Vector
	isCaughtUp   bool // there was such a message, and it did not set More

	isAppFinished bool // the app will produce no further grants or reports
}

// advance fills buffer with what the master has not been sent, and reports whether the message should
// be sent. A change in headroom alone causes a message only if pollHeadroom is set.
func (c *masterCursor) advance(state *fsm.State, pollHeadroom bool, buffer *masterMessageBuffer) (shouldSend bool, _ error) {
	app, err := state.FindApp(c.app)
	if err != nil {
		return false, err
	}
	if app.Session != c.session {
		return false, fsm.NewFencedError(app.ID)
	}
	buffer.Confirmed, buffer.State, buffer.Message = app.ConfirmedSeq, app.State, app.Message
	c.readGrants(state, app, buffer)
	c.readReports(state, app, buffer)
	// An ended app is also finished when its only remaining container is that of the master itself.
	c.isAppFinished = app.Done() || app.State.Ended() && app.Master != 0 && app.ContainerCount == 1

	isUnchanged := c.isCaughtUp && len(buffer.Grants)+len(buffer.Reports) == 0 && buffer.Confirmed == c.confirmedSeq && buffer.State == c.appState
	if isUnchanged && !pollHeadroom {
		return false, nil
	}
	headroom := admission.Headroom(state, app)
	if isUnchanged && headroom.Equal(c.headroom) {
		return false, nil
	}
	buffer.Headroom = spec.NewResources(headroom)
	if c.needsInheritance {
		buffer.Inheritance = &api.Inheritance{Checkpoint: app.Checkpoint, AppElapsedMs: convert.ComputeAgeMs(state, app, app.SubmittedAt)}
		if queue := state.Queue(app.Queue); queue != nil && state.ClusterVersion >= fsm.Version2 {
			buffer.Inheritance.MaxTimeLimitMs = new(queue.TimeLimits.MaxMs)
		}
		if app.KeepsTaskRecords() {
			buffer.Inheritance.HasTaskRecords, buffer.Inheritance.HasDefinition = true, len(app.TaskRecords.Array.Definition) > 0
		}
		for ask := range state.AsksOf(app) {
			if !ask.Master {
				buffer.Inheritance.Asks = append(buffer.Inheritance.Asks, convert.ToAskInfo(state, ask))
			}
		}
	}
	c.needsInheritance, c.headroom = false, headroom
	c.confirmedSeq, c.appState, c.isCaughtUp = buffer.Confirmed, buffer.State, !buffer.More
	return true, nil
}

func (c *masterCursor) readGrants(state *fsm.State, app *fsm.App, buffer *masterMessageBuffer) {
	for container := range state.ContainersAfter(app, c.lastContainer) {
		if buffer.More = len(buffer.Grants) == convert.MaxPageItems; buffer.More {
			return
		}
		if c.lastContainer = container.ID; container.ID != app.Master {
			buffer.addGrant(state, container)
		}
	}
}

// readReports adds no reports while grants remain unsent, so that a container's grant always precedes
// its reports.
func (c *masterCursor) readReports(state *fsm.State, app *fsm.App, buffer *masterMessageBuffer) {
	for report := range app.ReportsAfter(c.lastReportSeq) {
		if buffer.More = buffer.More || len(buffer.Reports) == convert.MaxPageItems; buffer.More {
			return
		}
		if report.Outcome == spec.Outcome_OUTCOME_TIME_LIMIT && !c.supportsTimeLimits {
			report = downgradeTimeLimitReport(state, app, report)
		}
		c.lastReportSeq, buffer.Reports = report.Seq, append(buffer.Reports, report)
	}
}

// downgradeTimeLimitReport returns report in terms that a master from before time limits acts on
// correctly. Given an outcome that it does not know, it would rerun the task forever.
func downgradeTimeLimitReport(state *fsm.State, app *fsm.App, report *spec.Report) *spec.Report {
	container, _ := state.Container(app, fsm.ContainerID(report.Container))
	if state.Ask(container.Ask).Spec.TimeLimitMs != 0 {
		return report // a master that sets a time limit knows the outcome
	}
	report = report.CloneVT()
	if report.Exit != nil && container.TaskCount == 1 {
		report.Outcome, report.Exit.Cause, report.Exit.Message = spec.Outcome_OUTCOME_FAILED, spec.Exit_CAUSE_TIMED_OUT, report.Message
	} else {
		report.Outcome = spec.Outcome_OUTCOME_PREEMPTED
	}
	return report
}
