package fsm

import (
	"cmp"
	"encoding/binary"
	"io"
	"iter"

	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// Save writes a snapshot of s, from which Load reconstructs an equal state.
func (s *State) Save(w io.Writer) error {
	const flushThresholdBytes = 64 << 10
	var buffer []byte
	for item := range s.snapshotItems() {
		size := item.SizeVT()
		buffer = append(binary.AppendUvarint(buffer, uint64(size)), make([]byte, size)...)
		if _, err := item.MarshalToSizedBufferVT(buffer[len(buffer)-size:]); err != nil {
			return err
		}
		if len(buffer) >= flushThresholdBytes {
			if _, err := w.Write(buffer); err != nil {
				return err
			}
			buffer = buffer[:0]
		}
	}
	_, err := w.Write(append(buffer, 0)) // an empty item terminates the snapshot
	return err
}

// snapshotItems yields the parts of the state that cannot be derived, in a deterministic order.
// Each item is valid only until the next is yielded.
func (s *State) snapshotItems() iter.Seq[*record.Item] {
	return func(yield func(*record.Item) bool) {
		if !yield(&record.Item{Item: &record.Item_Header{Header: s.newHeader()}}) ||
			!yieldAll(yield, s.Queues(), (*Queue).toItem) ||
			!yieldAll(yield, s.nodes.All(), s.newNodeItem) ||
			!yieldAll(yield, valuesFrom(&s.principals, ""), newPrincipalItem) ||
			!yieldAll(yield, valuesFrom(&s.subjects, ""), newSubjectItem) ||
			!yieldAll(yield, s.userHistories(), (*userQueueUsage).toItem) ||
			!yieldAll(yield, s.EventsAfter(0), newEventItem) {
			return
		}
		for app := range s.Apps() {
			if !yield(app.toItem()) ||
				!app.TaskRecords.yieldItems(yield) ||
				!yieldAll(yield, s.AsksOf(app), (*Ask).toItem) ||
				!yieldAll(yield, app.ReportsAfter(0), newReportItem) {
				return
			}
		}
		for item := range s.dependencies.snapshotItems() {
			if !yield(item) {
				return
			}
		}
		encoder := containerEncoder{state: s, lastTasks: lastTaskByAsk{}}
		if !yieldAll(yield, s.containers.All(), encoder.toItem) {
			return
		}
		s.deduplication.requestIDs.Scan(func(seq uint64, request string) bool {
			result := getOrZero(&s.deduplication.results, request)
			return yield(&record.Item{Item: &record.Item_RequestResult{RequestResult: &record.RequestResult{
				Seq: seq, Request: request, Id: result.ID, Resources: spec.NewResources(result.Resources),
			}}})
		})
	}
}

func yieldAll[T any](yield func(*record.Item) bool, values iter.Seq[T], toItem func(T) *record.Item) bool {
	for value := range values {
		if !yield(toItem(value)) {
			return false
		}
	}
	return true
}

func (s *State) newHeader() *record.Header {
	return &record.Header{
		Version: s.ClusterVersion, Index: s.Index, Seq: s.Seq, NowMs: s.Now, ClockSyncs: s.clockSyncs, UsageLedger: s.ledger.toProto(),
		Config: s.Config, ConfigVersion: s.ConfigVersion, Trust: s.trust, RestoredUnixMs: s.RestoredUnixMs, Divergence: s.Divergence,
		EarlierLeases: s.earlierLeases,
		Reviews:       s.ReviewCount, ReviewedMs: s.ReviewedAt, Changed: s.ChangedSinceReview, Retired: s.retiredServers, TokenKey: s.TokenKey,
		LastQueue: uint32(s.lastIDs.queue), LastNode: uint32(s.lastIDs.node),
		LastApp: uint64(s.lastIDs.app), LastAsk: uint64(s.lastIDs.ask), LastDone: s.lastIDs.doneSeq,
		LastContainer: uint64(s.lastIDs.container), LastReservation: uint64(s.lastIDs.reservation),
	}
}

func (q *Queue) toItem() *record.Item {
	return &record.Item{Item: &record.Item_Queue{Queue: &record.Queue{
		Id: uint32(q.ID), Parent: uint32(q.Parent), Path: q.Path, Spec: q.Spec, Rank: q.Rank,
		Leaf: q.Leaf, Draining: q.Draining, Counters: q.Counters.Proto(), Moved: q.netMovedContainers,
		RecentUsage: q.RecentUsage.toProto(), LastUntimedApp: uint64(q.LastUntimedApp),
	}}}
}

func (s *State) newNodeItem(n *Node) *record.Item {
	r := &record.Node{
		Id: uint32(n.ID), Spec: n.Spec, Incarnation: n.Incarnation, State: n.State,
		Size: spec.NewResources(n.Size), FreedMs: n.FreedAt, DrainMs: n.DrainDeadline, Restored: n.Restored,
		Status: n.Status(), RemovalSeq: n.removalSeq,
	}
	if s.ClusterVersion >= Version2 {
		r.ProgressMs = n.ProgressAt
	}
	return &record.Item{Item: &record.Item_Node{Node: r}}
}

func (a *App) toItem() *record.Item {
	r := &record.App{
		Id: uint64(a.ID), Spec: a.Spec, User: a.User, Queue: uint32(a.Queue), QueuePath: a.QueuePath,
		State: a.State, Message: a.Message, Done: a.doneSeq,
		SubmittedUnixMs: a.SubmittedUnixMs, SubmittedMs: a.SubmittedAt, ReadyMs: a.ReadyAt, EndedMs: a.EndedAt, StarvedMs: a.StarvedSince,
		Session: a.Session, Confirmed: a.ConfirmedSeq, Checkpoint: a.Checkpoint, Status: a.Status, LastReport: a.lastReportSeq,
		MasterContainer: uint64(a.Master), Attempts: a.Attempts, Failures: a.Failures, Counters: a.Counters.Proto(),
		Losses: a.Losses, MasterContactMs: a.masterContactAt, LongestTimeLimitMs: a.LongestTimeLimit,
		ReleasedMs: a.releasedAt, CancelCause: a.CancelCause,
	}
	for _, incident := range a.Incidents {
		r.Incidents = append(r.Incidents, &record.Incident{Node: uint32(incident.Node), Report: incident.Report})
	}
	for _, node := range a.VisitedNodes() {
		r.Visited = append(r.Visited, uint32(node))
	}
	return &record.Item{Item: &record.Item_App{App: r}}
}

func (a *Ask) toItem() *record.Item {
	r := &record.Ask{
		Id: uint64(a.ID), Spec: a.Spec, Total: a.Total, Granted: a.Granted,
		WaitingMs: a.WaitingSince, ServedMs: a.ServedAt, ResetReview: a.reviewCountAtReset, Missed: a.LocalityMissCount,
		LatestStartMs: a.LatestStart, HasLostMember: a.HasLostMember,
	}
	if hold := a.QuotaHold; hold != nil {
		r.QuotaHold = &record.QuotaHold{Queue: uint32(hold.Queue), SinceMs: hold.Since, ProgressMs: hold.ProgressAt}
	}
	for _, reservation := range a.HeldReservations {
		r.Reservations = append(r.Reservations, &record.Reservation{
			Id: uint64(reservation.ID), Node: uint32(reservation.Node), SinceMs: reservation.Since,
			Preempting: reservation.Preempting, Moved: reservation.Moved,
		})
	}
	return &record.Item{Item: &record.Item_Ask{Ask: r}}
}

// lastTaskByAsk holds, for each ask, the last task written in full in one of its containers' items.
// An item with SameTask set refers to it.
type lastTaskByAsk map[AskID]*spec.Task

func (t lastTaskByAsk) get(ask *Ask) *spec.Task { return cmp.Or(t[ask.ID], ask.Spec.Task) }

// A containerEncoder builds container items, which make up most of a snapshot. It reuses one item
// to avoid allocation.
type containerEncoder struct {
	state     *State
	lastTasks lastTaskByAsk
	record    record.Container
	oneof     record.Item_Container
	item      record.Item
}

func (e *containerEncoder) toItem(c *Container) *record.Item {
	e.record = record.Container{
		Id: uint64(c.ID), Ask: uint64(c.Ask), Node: uint32(c.Node),
		GrantedMs: c.GrantedAt, SinceMs: c.TaskChangedAt, Tasks: c.TaskCount, Ended: c.Ended,
	}
	r, ask := &e.record, e.state.Ask(c.Ask)
	if !c.Size.Equal(ask.Size) {
		r.Size = spec.NewResources(c.Size)
	}
	if c.Task != nil {
		if r.SameTask = c.Task.EqualVT(e.lastTasks.get(ask)); !r.SameTask {
			r.Task, e.lastTasks[ask.ID] = c.Task, c.Task
		}
	}
	if termination := c.Termination; termination != nil {
		r.Termination = &record.PendingTermination{
			Outcome: termination.Outcome, Message: termination.Message,
			DeadlineMs: termination.Deadline, ForApp: uint64(termination.Beneficiary),
		}
	}
	if c.Deadline != Never {
		r.DeadlineMs, r.NoticeMs = c.Deadline, c.noticeAt
	}
	if c.borrowed != nil {
		r.Borrowed = spec.NewResources(*c.borrowed)
	}
	e.oneof.Container, e.item.Item = r, &e.oneof
	return &e.item
}

func newReportItem(report *spec.Report) *record.Item {
	return &record.Item{Item: &record.Item_Report{Report: report}}
}

func newPrincipalItem(principal *record.Principal) *record.Item {
	return &record.Item{Item: &record.Item_Principal{Principal: principal}}
}
