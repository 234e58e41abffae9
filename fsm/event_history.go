package fsm

import (
	"cmp"
	"fmt"
	"iter"
	"math"
	"strings"

	"github.com/tidwall/btree"

	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// An eventHistory holds the most recent events. Each event belongs to a retention bucket, and a
// full bucket evicts its own oldest event, so a burst of one kind evicts no other kind.
type eventHistory struct {
	events      btree.Map[uint64, *spec.Event] // by seq; values are immutable
	bucketIndex btree.Set[uint64]              // bucket<<eventSeqBits | seq, for each event
	bucketSizes [math.MaxUint8 + 1]uint16      // by bucket

	// The wall-clock time and the caller of the command being applied.
	unixMs int64
	caller string
}

// eventSeqBits is the number of low bits that hold the seq in a key of eventHistory.bucketIndex.
const eventSeqBits = 56

// retentionBucket returns e's bucket. Each kind has two: one for users' actions on their own apps,
// which any user can generate without limit, and one for all other events.
func retentionBucket(e *spec.Event) uint8 {
	bucket := uint8(e.Kind) << 1
	if e.By != "" && e.By == e.User {
		bucket++
	}
	return bucket
}

func (h *eventHistory) add(e *spec.Event) {
	bucket := retentionBucket(e)
	bucketStart := uint64(bucket) << eventSeqBits
	h.events.Load(e.Seq, e)
	h.bucketIndex.Insert(bucketStart | e.Seq)
	if h.bucketSizes[bucket] < spec.RetainedEvents {
		h.bucketSizes[bucket]++
		return
	}
	var oldest uint64
	h.bucketIndex.Ascend(bucketStart, func(key uint64) bool { oldest = key; return false })
	h.bucketIndex.Delete(oldest)
	h.events.Delete(oldest - bucketStart)
}

// LastEventSeq returns the seq of the newest event, or 0.
func (s *State) LastEventSeq() uint64 {
	seq, _, _ := s.history.events.Max()
	return seq
}

// EventsAfter yields the retained events after seq, oldest first.
func (s *State) EventsAfter(seq uint64) iter.Seq[*spec.Event] {
	return valuesFrom(&s.history.events, seq+1)
}

// EventsDescendingFrom yields the retained events up to and including seq, newest first.
func (s *State) EventsDescendingFrom(seq uint64) iter.Seq[*spec.Event] {
	return func(yield func(*spec.Event) bool) {
		s.history.events.Descend(seq, func(_ uint64, e *spec.Event) bool { return yield(e) })
	}
}

// recordEvent assigns e a seq and a timestamp, and adds it to the history, which takes ownership of
// it.
func (s *State) recordEvent(e *spec.Event) {
	e.Seq, e.UnixMs, e.Detail = s.LastEventSeq()+1, s.history.unixMs, spec.Truncate(e.Detail, spec.MaxTextBytes)
	s.history.add(e)
	s.changes.FirstEventSeq = cmp.Or(s.changes.FirstEventSeq, e.Seq)
}

// recordCallerEvent is recordEvent for a direct action of the command's caller, as opposed to a
// consequence of one. It sets e.By.
func (s *State) recordCallerEvent(e *spec.Event) {
	e.By = s.history.caller
	s.recordEvent(e)
}

func (a *App) newEvent(kind spec.Event_Kind, detail string) *spec.Event {
	return &spec.Event{Kind: kind, App: uint64(a.ID), User: a.User, Queue: a.QueuePath, Detail: detail}
}

func (n *Node) newEvent(kind spec.Event_Kind, detail string) *spec.Event {
	return &spec.Event{Kind: kind, Node: n.Spec.Name, Detail: detail}
}

func (s *State) recordTerminationEvent(kind spec.Event_Kind, c *Container, termination *PendingTermination) {
	e := s.App(c.App).newEvent(kind, termination.Message)
	e.Container, e.Node = uint64(c.ID), s.Node(c.Node).Spec.Name
	s.recordEvent(e)
}

// recordNodeStateEvent records node's transition to state. Call it before the transition, while the
// node still has its containers.
func (s *State) recordNodeStateEvent(node *Node, state spec.NodeState) {
	switch state {
	case spec.NodeState_NODE_STATE_READY:
		s.recordNodeJoinedEvent(node, 0)
	case spec.NodeState_NODE_STATE_SILENT:
		s.recordEvent(node.newEvent(spec.Event_KIND_NODE_SILENT, ""))
	case spec.NodeState_NODE_STATE_LOST:
		s.recordEvent(&spec.Event{Kind: spec.Event_KIND_NODE_LOST, Node: node.Spec.Name, Lost: uint64(node.ContainerCount)})
	}
}

func (s *State) recordNodeJoinedEvent(node *Node, lostContainerCount int) {
	s.recordEvent(&spec.Event{Kind: spec.Event_KIND_NODE_JOINED, Node: node.Spec.Name, Lost: uint64(lostContainerCount), Detail: node.Size.String()})
}

func (s *State) recordDrainEvent(node *Node, command *record.Drain) {
	if command.GraceMs == nil {
		s.recordCallerEvent(node.newEvent(spec.Event_KIND_NODE_REOPENED, ""))
		return
	}
	s.recordCallerEvent(node.newEvent(spec.Event_KIND_NODE_DRAINING, fmt.Sprint((command.GetGraceMs()+999)/1000)))
	s.recordEventIfDrained(node)
}

func (s *State) recordEventIfDrained(node *Node) {
	if node.ContainerCount == 0 && node.Draining() {
		s.recordEvent(node.newEvent(spec.Event_KIND_NODE_DRAINED, ""))
	}
}

func newEnrollmentEvent(command *record.Enroll) *spec.Event {
	if command.Node {
		return &spec.Event{Kind: spec.Event_KIND_NODE_ADDED, Node: command.Name}
	}
	role := "a user"
	if command.Admin {
		role = "an administrator"
	}
	if len(command.Groups) > 0 {
		role += " in " + strings.Join(command.Groups, ", ")
	}
	return &spec.Event{Kind: spec.Event_KIND_USER_ADDED, User: command.Name, Detail: role}
}

func newRevocationEvent(command *record.Revoke) *spec.Event {
	switch {
	case command.Node:
		return &spec.Event{Kind: spec.Event_KIND_NODE_REVOKED, Node: command.Name}
	case command.KeepApps:
		return &spec.Event{Kind: spec.Event_KIND_USER_REVOKED, User: command.Name, Detail: "kept"}
	}
	return &spec.Event{Kind: spec.Event_KIND_USER_REVOKED, User: command.Name, Detail: "killed"}
}

func newEventItem(e *spec.Event) *record.Item {
	return &record.Item{Item: &record.Item_Event{Event: e}}
}
