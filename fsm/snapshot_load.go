package fsm

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// maxItemBytes is far above the size of any valid item. It prevents a huge allocation when a length
// prefix is corrupt.
const maxItemBytes = 64 << 20

// Load reads a snapshot that Save wrote, and verifies the invariants of the resulting state.
func Load(r io.Reader) (*State, error) {
	s, err := readSnapshot(bufio.NewReaderSize(r, 256<<10))
	if err == nil {
		err = s.Check()
	}
	switch {
	case errors.Is(err, ErrTooNew):
		return nil, fmt.Errorf("the snapshot is unsupported: %w", err)
	case err != nil:
		return nil, fmt.Errorf("the snapshot is corrupt: %w", err)
	}
	return s, nil
}

func readSnapshot(r *bufio.Reader) (*State, error) {
	l := loader{lastTasks: lastTaskByAsk{}}
	for index := 0; ; index++ {
		done, err := l.readItem(r)
		if err != nil {
			return nil, fmt.Errorf("item %d: %w", index, err)
		}
		if done {
			break
		}
	}
	for node := range l.Nodes() {
		slices.SortFunc(node.Slots, func(a, b Slot) int { return cmp.Compare(a.Container, b.Container) })
		l.adjustClusterTotals(node, resource.Vector.Add, +1)
	}
	l.changes = Changes{}
	return l.State, nil
}

// A loader adds snapshot items to a state, and rebuilds the totals and indexes from them.
type loader struct {
	*State         // nil until the header is read
	app       *App // the last app added, which owns the asks and reports that follow
	lastTasks lastTaskByAsk
	buffer    []byte
}

// readItem reads and adds one length-prefixed item. done is true for the terminating empty item.
func (l *loader) readItem(r *bufio.Reader) (done bool, _ error) {
	size, err := binary.ReadUvarint(r)
	switch {
	case err != nil:
		return false, err
	case size > maxItemBytes:
		return false, fmt.Errorf("length %d exceeds the limit of %d bytes", size, maxItemBytes)
	case size == 0 && l.State != nil:
		return true, nil
	}
	l.buffer = slices.Grow(l.buffer[:0], int(size))[:size]
	if _, err := io.ReadFull(r, l.buffer); err != nil {
		return false, err
	}
	var item record.Item
	if err := item.UnmarshalVT(l.buffer); err != nil {
		return false, err
	}
	return false, l.addItem(&item)
}

func (l *loader) addItem(item *record.Item) error {
	switch isHeader := item.GetHeader() != nil; {
	case l.State == nil && !isHeader:
		return errors.New("the first item is not a header")
	case l.State != nil && isHeader:
		return errors.New("duplicate header")
	}
	switch item := item.Item.(type) {
	case *record.Item_Header:
		return l.addHeader(item.Header)
	case *record.Item_Queue:
		return l.addQueue(item.Queue)
	case *record.Item_Node:
		return l.addNode(item.Node)
	case *record.Item_App:
		return l.addApp(item.App)
	case *record.Item_Principal:
		l.putPrincipal(item.Principal)
		return nil
	case *record.Item_Subject:
		l.putSubject(item.Subject)
		return nil
	case *record.Item_UserHistory:
		return l.addUserHistory(item.UserHistory)
	case *record.Item_DependencyEdge:
		return l.addDependencyEdge(item.DependencyEdge)
	case *record.Item_DoneDependency:
		l.dependencies.done.Set(AppID(item.DoneDependency.Outcome.GetApp()), item.DoneDependency)
		return nil
	case *record.Item_Event:
		return l.addEvent(item.Event)
	case *record.Item_RequestResult:
		r := item.RequestResult
		l.deduplication.put(r.Seq, r.Request, Result{ID: r.Id, Resources: r.Resources.Vector()})
		return nil
	}
	if l.app == nil {
		return fmt.Errorf("item of type %T precedes the first app", item.Item)
	}
	switch item := item.Item.(type) {
	case *record.Item_Ask:
		return l.addAsk(item.Ask)
	case *record.Item_TaskRecords:
		return l.addTaskRecords(item.TaskRecords)
	case *record.Item_TaskBlock:
		return l.addTaskBlock(item.TaskBlock)
	case *record.Item_Container:
		return l.addContainer(item.Container)
	case *record.Item_Report:
		l.app.pendingReports = append(l.app.pendingReports, pendingReport{container: ContainerID(item.Report.GetContainer()), message: item.Report})
		return nil
	}
	return errors.New("unknown item type")
}

func (l *loader) addHeader(h *record.Header) error {
	if h.Version > MaxSupportedVersion {
		return fmt.Errorf("the header has format version %d, but this build supports up to %d: %w", h.Version, MaxSupportedVersion, ErrTooNew)
	}
	if h.Config.GetSettings() == nil {
		return errors.New("the header has no settings")
	}
	l.State = &State{
		ClusterVersion: max(h.Version, Version1), Index: h.Index, Seq: h.Seq, Now: h.NowMs, Config: h.Config, ConfigVersion: h.ConfigVersion, RestoredUnixMs: h.RestoredUnixMs,
		ReviewCount: h.Reviews, ReviewedAt: h.ReviewedMs, ChangedSinceReview: h.Changed, retiredServers: h.Retired, TokenKey: h.TokenKey, trust: h.Trust,
		Divergence: h.Divergence, earlierLeases: h.EarlierLeases,
		clockSyncs: h.ClockSyncs,
		ledger:     usageLedgerFromProto(h.UsageLedger),
		lastIDs: idSequences{
			queue: QueueID(h.LastQueue), node: NodeID(h.LastNode), app: AppID(h.LastApp), ask: AskID(h.LastAsk),
			container: ContainerID(h.LastContainer), reservation: ReservationID(h.LastReservation), doneSeq: h.LastDone,
		},
	}
	return nil
}

func (l *loader) addEvent(event *spec.Event) error {
	switch seq := event.GetSeq(); {
	case seq <= l.LastEventSeq():
		return fmt.Errorf("event %d is out of order: the previous event is %d", seq, l.LastEventSeq())
	case seq >= 1<<eventSeqBits:
		return fmt.Errorf("event seq %d does not fit in %d bits", seq, eventSeqBits)
	}
	l.history.add(event)
	return nil
}

func (l *loader) addQueue(r *record.Queue) error {
	q := &Queue{
		ID: QueueID(r.Id), Parent: QueueID(r.Parent), Path: r.Path, Spec: r.Spec, Rank: r.Rank,
		Leaf: r.Leaf, Draining: r.Draining, Counters: countersFromProto(r.Counters), netMovedContainers: r.Moved,
		RecentUsage: recentUsageFromProto(r.RecentUsage), LastUntimedApp: AppID(r.LastUntimedApp),
	}
	switch {
	case q.Spec == nil:
		return fmt.Errorf("queue %d has no spec", q.ID)
	case q.Parent >= q.ID:
		return fmt.Errorf("queue %d has parent %d, whose ID is not lower", q.ID, q.Parent)
	case l.Queue(q.ID) != nil:
		return fmt.Errorf("duplicate queue %d", q.ID)
	case q.ID != RootID && l.Queue(q.Parent) == nil:
		return fmt.Errorf("queue %d refers to unknown parent %d", q.ID, q.Parent)
	}
	q.TimeLimits = l.resolveTimeLimits(q)
	l.queues.Add(q.ID, q)
	if !q.Draining {
		l.queueIDsByPath.Set(q.Path, q.ID)
	}
	return nil
}

func (l *loader) addNode(r *record.Node) error {
	node := &Node{
		ID: NodeID(r.Id), Spec: r.Spec, Incarnation: r.Incarnation, State: r.State,
		Size: r.Size.Vector(), FreedAt: r.FreedMs, ProgressAt: r.ProgressMs, DrainDeadline: r.DrainMs, Restored: r.Restored,
		UnhealthyReason: r.Status.GetUnhealthyReason(), Capabilities: r.Status.GetCapabilities(), Network: r.Status.GetNetwork(),
		removalSeq: r.RemovalSeq,
	}
	switch {
	case node.Spec == nil:
		return fmt.Errorf("node %d has no spec", node.ID)
	case node.ID == 0:
		return errors.New("node has ID 0")
	case l.Node(node.ID) != nil:
		return fmt.Errorf("duplicate node %d", node.ID)
	}
	if l.ClusterVersion == Version1 {
		node.ProgressAt = node.FreedAt
	}
	l.nodes.Add(node.ID, node)
	l.nodeIDsByName.Set(node.Spec.Name, node.ID)
	return nil
}

func (l *loader) addApp(r *record.App) error {
	switch queueExists := l.Queue(QueueID(r.Queue)) != nil; {
	case r.Spec == nil:
		return fmt.Errorf("app %d has no spec", r.Id)
	case l.App(AppID(r.Id)) != nil:
		return fmt.Errorf("duplicate app %d", r.Id)
	case r.Done == 0 && !queueExists:
		return fmt.Errorf("app %d refers to unknown queue %d", r.Id, r.Queue)
	case r.Done != 0 && queueExists:
		return fmt.Errorf("app %d is done, but is still in queue %d", r.Id, r.Queue)
	}
	app := &App{
		ID: AppID(r.Id), Spec: r.Spec, managed: r.Spec.Master != nil, FileDigests: computeFileDigests(r.Spec.Files),
		User: r.User, Queue: QueueID(r.Queue), QueuePath: r.QueuePath,
		State: r.State, Message: r.Message, doneSeq: r.Done,
		SubmittedUnixMs: r.SubmittedUnixMs, SubmittedAt: r.SubmittedMs, ReadyAt: r.ReadyMs, EndedAt: r.EndedMs, StarvedSince: r.StarvedMs,
		Session: r.Session, ConfirmedSeq: r.Confirmed, Checkpoint: r.Checkpoint, Status: r.Status, lastReportSeq: r.LastReport,
		Master: ContainerID(r.MasterContainer), Attempts: r.Attempts, Failures: r.Failures, Counters: countersFromProto(r.Counters),
		Losses: r.Losses, masterContactAt: r.MasterContactMs, LongestTimeLimit: r.LongestTimeLimitMs,
		releasedAt: r.ReleasedMs, CancelCause: r.CancelCause,
	}
	for _, incident := range r.Incidents {
		app.Incidents = append(app.Incidents, Incident{NodeID(incident.Node), incident.Report})
	}
	for _, node := range r.Visited {
		app.visitedNodes.add(NodeID(node), NodeID(node))
	}
	l.app = app
	l.apps.Add(app.ID, app)
	if app.Done() {
		l.doneApps.Set(app.doneSeq, app.ID)
	} else {
		l.totalSpecBytes += specSizeBytes(app.Spec)
		l.addUserFootprint(app, computeSpecFootprint(app.Spec, +1).add(UserFootprint{AskBytes: len(app.Checkpoint)}))
		l.addAppCounts(app.Queue, 1, app.runningCount())
		l.addUserApp(app)
	}
	return nil
}

func (l *loader) addAsk(r *record.Ask) error {
	switch {
	case r.Spec == nil:
		return fmt.Errorf("ask %d has no spec", r.Id)
	case l.Ask(AskID(r.Id)) != nil:
		return fmt.Errorf("duplicate ask %d", r.Id)
	}
	ask := &Ask{
		ID: AskID(r.Id), App: l.app.ID, Spec: r.Spec, Size: computeAskSize(l.app, r.Spec),
		Master: l.app.Managed() && r.Spec.Key == spec.MasterKey, Total: r.Total, Granted: r.Granted,
		WaitingSince: r.WaitingMs, ServedAt: r.ServedMs, LocalityMissCount: r.Missed, reviewCountAtReset: r.ResetReview,
		LatestStart: r.LatestStartMs, HasLostMember: r.HasLostMember,
	}
	ask.timeLimit = l.computeTimeLimit(ask)
	l.asks.Add(ask.ID, ask)
	l.app.askBytes += askSizeBytes(ask.Spec)
	l.addUserFootprint(l.app, UserFootprint{AskBytes: askFootprintBytes(ask.Spec)})
	l.app.asks.Load(ask.Spec.Key, ask.ID)
	if hold := r.QuotaHold; hold != nil {
		l.setQuotaHold(ask, &QuotaHold{QueueID(hold.Queue), hold.SinceMs, hold.ProgressMs})
	}
	for _, reservation := range r.Reservations {
		switch {
		case l.Node(NodeID(reservation.Node)) == nil:
			return fmt.Errorf("reservation %d refers to unknown node %d", reservation.Id, reservation.Node)
		case l.app.Done():
			return fmt.Errorf("reservation %d belongs to %s, which is done", reservation.Id, l.app.ID)
		}
		l.addReservation(ask, Reservation{
			ID: ReservationID(reservation.Id), Ask: ask.ID, Node: NodeID(reservation.Node),
			Since: reservation.SinceMs, Preempting: reservation.Preempting, Moved: reservation.Moved,
		})
	}
	return nil
}

func (l *loader) addContainer(r *record.Container) error {
	c := &Container{
		ID: ContainerID(r.Id), Ask: AskID(r.Ask), Node: NodeID(r.Node), Size: r.Size.Vector(),
		GrantedAt: r.GrantedMs, TaskChangedAt: r.SinceMs, TaskCount: r.Tasks, Task: r.Task, Ended: r.Ended,
		Deadline: cmp.Or(r.DeadlineMs, Never), noticeAt: r.NoticeMs,
	}
	// A state that is being loaded has no clones, so these objects may be modified in place.
	ask, node := l.Ask(c.Ask), l.Node(c.Node)
	switch {
	case ask == nil:
		return fmt.Errorf("container %d refers to unknown ask %d", c.ID, c.Ask)
	case node == nil:
		return fmt.Errorf("container %d refers to unknown node %d", c.ID, c.Node)
	case l.containers.Get(c.ID) != nil:
		return fmt.Errorf("duplicate container %d", c.ID)
	}
	app := l.App(ask.App)
	switch {
	case !c.Ended && app.Done():
		return fmt.Errorf("live container %d belongs to %s, which is done", c.ID, app.ID)
	case app.containerIDs.last() >= c.ID:
		return fmt.Errorf("container %d is out of order: the previous container of %s is %d", c.ID, app.ID, app.containerIDs.last())
	}
	c.App = app.ID
	if r.Size == nil {
		c.Size = ask.Size
	}
	if r.SameTask {
		c.Task = l.lastTasks.get(ask)
	} else if c.Task != nil {
		l.lastTasks[ask.ID] = c.Task
	}
	if termination := r.Termination; termination != nil {
		c.Termination = &PendingTermination{
			Outcome: termination.Outcome, Message: termination.Message,
			Deadline: termination.DeadlineMs, Beneficiary: AppID(termination.ForApp),
		}
	}
	if r.Borrowed != nil {
		c.borrowed = new(r.Borrowed.Vector())
		node.Borrowed = node.Borrowed.Add(*c.borrowed)
	}
	l.insertContainer(app, c)
	if !c.Ended {
		ask.LiveContainerCount++
		node.addSlot(newSlot(c))
		l.deadlines.add(c)
		l.applyUsageDelta(node, app, Usage{Used: c.Size, ContainerCount: 1}, Counters{})
	}
	return nil
}
