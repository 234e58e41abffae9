package fsm

import (
	"crypto/sha256"
	"slices"

	"github.com/tidwall/btree"

	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// An App is a submitted application. Its lifecycle is:
//
//	queued   blocked by dependencies, or waiting for admission, initially or after a Requeue
//	running  its asks are scheduled
//	ended    succeeded, failed or killed; its tasks are being stopped
//	done     no live containers; retained until evicted by spec.RetainedApps newer done apps
type App struct {
	// The fields that every grant and exit accesses come first, to share CPU cache lines.
	ID          AppID
	Queue       QueueID // 0 once done
	State       spec.AppState
	Master      ContainerID // container of a managed master; 0 while there is none
	managed     bool
	userUsageID userQueueUsageID // 0 once done
	Usage
	Counters       Counters // Granted = live containers + Ended()
	containerIDs   containerIDList
	pendingReports []pendingReport // unacknowledged; the last has seq lastReportSeq
	lastReportSeq  uint64
	visitedNodes   nodeBitmap   // nodes on which its tasks have run
	TaskRecords    *TaskRecords // nil unless it was submitted with a spec.TaskArray

	Spec         *spec.App           // files, dependencies and the master's task are dropped once done
	FileDigests  [][sha256.Size]byte // of Spec.Files
	User         string
	Session      string // session of the current master; all others are fenced
	ConfirmedSeq uint64 // seq of the last update applied from that session
	asks         btree.Map[string, AskID]
	askBytes     int // sum of askSizeBytes over asks

	QueuePath  string
	Message    string // reason that the app ended
	Checkpoint []byte
	Status     *spec.Status
	Incidents  []Incident

	SubmittedUnixMs int64 // use State.ToUnixMs, for which this dates the times of Version1
	SubmittedAt     Time
	ReadyAt         Time // when Ready last became true
	EndedAt         Time
	StarvedSince    Time   // Never unless the app is below its share
	doneSeq         uint64 // position in the order in which apps became done; 0 until then

	// LongestTimeLimit is the longest that any of its asks has had, apart from the master's. It is 0
	// before the first ask, and Never if one had no limit.
	LongestTimeLimit Time

	// See dependency.go.
	PendingDependencyCount int
	releasedAt             Time             // when its last dependency was resolved, or 0
	CancelCause            *spec.AppOutcome // immutable; nil unless it was cancelled

	// The history of a managed master.
	Attempts        uint32
	Failures        uint32 // attempts that ended through the master's own fault
	Losses          uint32 // consecutive attempts that ended with their node, or in an outage or restore
	masterContactAt Time   // see recordMasterContact
}

// Copy implements [cowtable.Copier].
func (a *App) Copy() *App {
	// btree.Map.Copy writes to its receiver, and other states may be reading a, so call it on c.
	c := *a
	c.asks, c.TaskRecords = *c.asks.Copy(), a.TaskRecords.clone()
	c.containerIDs, c.visitedNodes.words = a.containerIDs.clone(), slices.Clone(a.visitedNodes.words)
	c.pendingReports, c.Incidents = slices.Clone(a.pendingReports), slices.Clone(a.Incidents)
	return &c
}

// Managed reports whether the cluster runs the app's master in a container.
func (a *App) Managed() bool { return a.managed }

// Ready reports whether the app can be granted containers other than its master's.
func (a *App) Ready() bool {
	return a.State == spec.AppState_APP_STATE_RUNNING && (!a.Managed() || a.Master != 0)
}

// HasTaskAllocation reports whether the app has a reservation, or a container other than its master's.
func (a *App) HasTaskAllocation() bool {
	return a.ReservationCount > 0 || a.ContainerCount > 1 || a.ContainerCount == 1 && a.Master == 0
}

// Done reports whether the app has ended and all its tasks have stopped.
func (a *App) Done() bool { return a.doneSeq != 0 }

// CleanedUp reports whether the app is done and its asks, containers and reports are deleted.
func (a *App) CleanedUp() bool { return a.Done() && a.asks.Len() == 0 }

// runningCount returns the app's contribution, 1 or 0, to its queues' count of running apps.
func (a *App) runningCount() int {
	if a.State == spec.AppState_APP_STATE_RUNNING {
		return 1
	}
	return 0
}

func computeFileDigests(files []*spec.File) (sums [][sha256.Size]byte) {
	for _, file := range files {
		sums = append(sums, sha256.Sum256(file.Content))
	}
	return sums
}

func (s *State) applySubmit(command *record.Submit, result *Result) error {
	queue, err := s.FindLeaf(command.App.Queue)
	switch {
	case err != nil:
		return err
	case s.Root().AppCount >= spec.MaxApps:
		return rejectf(LimitExceeded, "the cluster has reached its limit of %d active apps; wait for some to end", spec.MaxApps)
	case s.totalSpecBytes+specSizeBytes(command.App) > spec.MaxStoredBytes:
		return rejectf(LimitExceeded, "the files and dependencies of all active apps would exceed the limit of %d MiB; wait for some apps to end", spec.MaxStoredBytes>>20)
	}
	if err := s.checkDependencies(command.App); err != nil {
		return err
	}
	id, err := s.takeAppID(command)
	if err != nil {
		return err
	}
	s.apps.Add(id, &App{
		ID: id, Spec: command.App, managed: command.App.Master != nil, FileDigests: computeFileDigests(command.App.Files),
		User: command.User, Queue: queue.ID, QueuePath: queue.Path,
		SubmittedUnixMs: command.UnixMs, SubmittedAt: s.Now, StarvedSince: Never,
	})
	app := s.editApp(id)
	s.totalSpecBytes += specSizeBytes(command.App)
	s.addUserFootprint(app, computeSpecFootprint(command.App, +1))
	s.addAppCounts(app.Queue, 1, 0)
	s.addUserApp(app)
	s.addDependencies(app)
	s.createTaskRecords(app, command.TaskArray)
	if master := command.App.Master; master != nil {
		s.setAsk(app, &spec.Ask{
			Key: spec.MasterKey, Total: 1,
			Resources: master.Resources, Task: master.Task, Avoid: master.Avoid, Require: master.Require,
		})
	}
	s.recordEvent(app.newEvent(spec.Event_KIND_APP_SUBMITTED, ""))
	result.ID = uint64(app.ID)
	return nil
}

func (s *State) applyAdmit(command *record.Admit) error {
	app, err := s.FindApp(AppID(command.App))
	if err != nil {
		return err
	}
	if app.State != spec.AppState_APP_STATE_QUEUED {
		return rejectf(FailedPrecondition, "cannot admit %s: its state is %s, not queued", app.ID, app.State.Label())
	}
	if app.Blocked() {
		return rejectf(FailedPrecondition, "cannot admit %s: it waits for %s", app.ID, spec.FormatCount(app.PendingDependencyCount, "app"))
	}
	app = s.editApp(app.ID)
	app.State, app.ReadyAt = spec.AppState_APP_STATE_RUNNING, s.Now
	s.addAppCounts(app.Queue, 0, 1)
	return nil
}

func (s *State) applyRequeue(command *record.Requeue) error {
	app, err := s.FindApp(AppID(command.App))
	switch {
	case err != nil:
		return err
	case app.State != spec.AppState_APP_STATE_RUNNING:
		return rejectf(FailedPrecondition, "cannot requeue %s: its state is %s, not running", app.ID, app.State.Label())
	case app.HasTaskAllocation():
		return rejectf(FailedPrecondition, "cannot requeue %s: it has a reservation, or a container other than its master's", app.ID)
	}
	app = s.editApp(app.ID)
	app.State, app.StarvedSince = spec.AppState_APP_STATE_QUEUED, Never
	s.addAppCounts(app.Queue, 0, -1)
	return nil
}

func (s *State) applyEnd(command *record.End) error {
	app, err := s.FindApp(AppID(command.App))
	switch {
	case err != nil:
		return err
	case !command.State.Ended():
		return rejectf(InvalidArgument, "cannot end an app in state %s, which is not a final state", command.State.Label())
	case app.State.Ended():
		return errNoChange
	case command.State == spec.AppState_APP_STATE_KILLED:
		s.recordCallerEvent(app.newEvent(spec.Event_KIND_APP_KILLED, ""))
	}
	s.endApp(s.editApp(app.ID), command.State, command.Message, 0)
	return nil
}

// endApp puts app in a final state, cancels its pending asks, and stops its containers other than
// except.
func (s *State) endApp(app *App, state spec.AppState, message string, except ContainerID) {
	s.addAppCounts(app.Queue, 0, -app.runningCount())
	app.State, app.Message, app.EndedAt, app.StarvedSince = state, spec.Truncate(message, spec.MaxMessageBytes), s.Now, Never
	s.recordEvent(app.newEvent(spec.Event_KIND_APP_ENDED, state.Label()))
	s.removeDependencies(app)
	for _, id := range app.asks.Values() {
		ask := s.editAsk(id)
		s.setAskTotal(ask, ask.Granted)
	}
	s.releaseAllContainers(app, except)
}

// releaseAllContainers stops app's live containers other than except, which may be 0.
func (s *State) releaseAllContainers(app *App, except ContainerID) {
	termination := &PendingTermination{Outcome: spec.Outcome_OUTCOME_RELEASED}
	for _, id := range slices.Collect(app.containerIDs.idsAfter(0)) {
		if c := s.containers.Get(id); c != nil && !c.Ended && id != except {
			s.stopContainer(app, s.containers.Edit(id), termination)
		}
	}
	s.markDoneIfStopped(app)
}

// markDoneIfStopped marks app as done and removes it from its queue, if it has ended and has no
// live containers. It then evicts the oldest done app beyond spec.RetainedApps.
func (s *State) markDoneIfStopped(app *App) {
	if !app.State.Ended() || app.ContainerCount > 0 || app.Done() {
		return
	}
	s.addAppCounts(app.Queue, -1, 0)
	s.removeUserApp(app)
	s.totalSpecBytes -= specSizeBytes(app.Spec)
	s.addUserFootprint(app, computeSpecFootprint(app.Spec, -1).add(UserFootprint{AskBytes: -len(app.Checkpoint)}))
	retainedSpec := &spec.App{Name: app.Spec.Name, Queue: app.Spec.Queue, Priority: app.Spec.Priority, Kind: app.Spec.Kind, Tags: app.Spec.Tags}
	if app.Managed() {
		retainedSpec.Master = &spec.Master{Overhead: app.Spec.Master.Overhead}
	}
	s.retainSubmission(app)
	s.lastIDs.doneSeq++
	app.Spec, app.FileDigests, app.Checkpoint, app.Queue, app.doneSeq = retainedSpec, nil, nil, 0, s.lastIDs.doneSeq
	s.doneApps.Set(app.doneSeq, app.ID)
	s.dependencies.recordOutcome(app)
	s.enforceRecordLimits(app)
	// An attached master gets time to read its final reports; CleanUpApp deletes them later.
	if app.Session == "" {
		s.deleteAppObjects(app)
	}
	if s.doneApps.Len() > spec.RetainedApps {
		_, oldest, _ := s.doneApps.PopMin()
		s.deleteAppObjects(s.editApp(oldest))
		s.evictTaskRecords(s.editApp(oldest))
		s.apps.Remove(oldest)
		s.subjects.Delete(MasterSubject(oldest))
	}
}

func (s *State) applyCleanUpApp(command *record.CleanUpApp) error {
	app, err := s.FindApp(AppID(command.App))
	switch {
	case err != nil:
		return err
	case !app.State.Ended():
		return rejectf(FailedPrecondition, "cannot clean up %s: it has not ended", app.ID)
	case app.CleanedUp():
		return errNoChange
	case app.Done():
		s.deleteAppObjects(s.editApp(app.ID))
	default:
		s.releaseAllContainers(s.editApp(app.ID), 0)
	}
	return nil
}

// deleteAppObjects deletes the asks, containers and reports of a done app.
func (s *State) deleteAppObjects(app *App) {
	for id := range valuesFrom(&app.asks, "") {
		s.changes.Asks = append(s.changes.Asks, id)
		ask := s.asks.Remove(id)
		s.addUserFootprint(app, UserFootprint{AskBytes: -askFootprintBytes(ask.Spec)})
	}
	app.askBytes = 0
	app.asks.Clear()
	s.deleteAllContainers(app)
	app.pendingReports = nil
}
