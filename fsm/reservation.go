package fsm

import (
	"cmp"
	"slices"

	"github.com/bobbin-sched/bobbin/fsm/record"
)

// A Reservation holds resources on a node for one future container of an ask.
type Reservation struct {
	ID         ReservationID
	Ask        AskID
	Since      Time
	Node       NodeID
	Preempting bool // containers are being preempted to free the resources
	Moved      bool // it replaced a reservation that made no progress
}

// compareReservationPriority orders a node's reservations: preempting ones first, then the oldest.
func compareReservationPriority(a, b Reservation) int {
	switch {
	case a.Preempting == b.Preempting:
		return cmp.Compare(a.ID, b.ID)
	case a.Preempting:
		return -1
	}
	return 1
}

func (s *State) applyReserve(command *record.Reserve) error {
	ask, err := s.findPendingAsk(command.Ask)
	if err != nil {
		return err
	}
	node, err := s.findNodeByID(command.Node)
	if err != nil {
		return err
	}
	// If the sum of a node's reservations fits its size, all of them can be granted once its
	// containers end, in any order. This prevents deadlock between gangs.
	if !node.Schedulable() || !ask.Size.FitsIn(node.Size.Sub(node.Reserved)) {
		return rejectf(FailedPrecondition, "cannot reserve %s on node %s: size %s, already reserved %s, schedulable %t",
			ask.Size, node.Spec.Name, node.Size, node.Reserved, node.Schedulable())
	}
	s.lastIDs.reservation++
	ask = s.editAsk(ask.ID)
	ask.reviewCountAtReset = s.ReviewCount
	s.setQuotaHold(ask, nil) // the reservation holds the quota now
	s.addReservation(ask, Reservation{
		ID: s.lastIDs.reservation, Ask: ask.ID, Node: node.ID, Since: s.Now, Preempting: command.Preempting, Moved: command.Moved,
	})
	return nil
}

func (s *State) addReservation(ask *Ask, r Reservation) {
	node := s.editNode(r.Node)
	i, _ := slices.BinarySearchFunc(node.HeldReservations, r, compareReservationPriority)
	node.HeldReservations, ask.HeldReservations = slices.Insert(node.HeldReservations, i, r), append(ask.HeldReservations, r)
	s.applyUsageDelta(node, s.editApp(ask.App), Usage{Reserved: ask.Size, ReservationCount: 1}, Counters{})
}

func (s *State) applyPromiseStart(command *record.PromiseStart) error {
	ask, err := s.findAsk(command.Ask)
	if err != nil {
		return err
	}
	if len(ask.HeldReservations) == 0 {
		return rejectf(FailedPrecondition, "cannot promise a start to ask %q of %s: it has no reservation", ask.Spec.Key, ask.App)
	}
	s.editAsk(ask.ID).LatestStart = command.LatestStartMs
	return nil
}

// recordProgress records that c, which has just ended on node, has made way for the reservations and
// quota holds that it preceded. The end of a later container is no progress: it only borrowed from them.
func (s *State) recordProgress(app *App, c *Container, node *Node) {
	precedes := func(r Reservation) bool { return c.GrantedAt <= r.Since }
	if s.ClusterVersion == Version1 || slices.ContainsFunc(node.HeldReservations, precedes) {
		node.ProgressAt = s.Now
	}
	s.recordQuotaHoldProgress(app, c)
}

func (s *State) applyUnreserve(command *record.Unreserve) error {
	ask, err := s.findAsk(command.Ask)
	if err != nil {
		return err
	}
	i, found := ask.reservationIndex(ReservationID(command.Reservation))
	if !found {
		return rejectf(NotFound, "ask %d has no reservation %d", command.Ask, command.Reservation)
	}
	s.removeReservation(s.editAsk(ask.ID), i)
	return nil
}

func (a *Ask) reservationIndex(id ReservationID) (int, bool) {
	return slices.BinarySearchFunc(a.HeldReservations, id, func(r Reservation, id ReservationID) int { return cmp.Compare(r.ID, id) })
}

// removeReservation removes ask.HeldReservations[i] from the ask and from its node.
func (s *State) removeReservation(ask *Ask, i int) {
	r := ask.HeldReservations[i]
	node := s.editNode(r.Node)
	j, _ := slices.BinarySearchFunc(node.HeldReservations, r, compareReservationPriority)
	node.HeldReservations, ask.HeldReservations = slices.Delete(node.HeldReservations, j, j+1), slices.Delete(ask.HeldReservations, i, i+1)
	ask.reviewCountAtReset = s.ReviewCount
	if len(ask.HeldReservations) == 0 {
		ask.LatestStart = 0
	}
	s.applyUsageDelta(node, s.editApp(ask.App), Usage{Reserved: ask.Size, ReservationCount: 1}.negated(), Counters{})
}

// trimReservations removes ask's newest reservations until at most maxCount remain.
func (s *State) trimReservations(ask *Ask, maxCount int64) {
	for int64(len(ask.HeldReservations)) > maxCount {
		s.removeReservation(ask, len(ask.HeldReservations)-1)
	}
}

// releaseClaims removes the reservations and the quota hold of ask.
func (s *State) releaseClaims(ask *Ask) {
	s.trimReservations(ask, 0)
	s.setQuotaHold(ask, nil)
}

func (s *State) removeNodeReservations(node *Node) {
	for len(node.HeldReservations) > 0 {
		r := node.HeldReservations[len(node.HeldReservations)-1]
		ask := s.editAsk(r.Ask)
		i, _ := ask.reservationIndex(r.ID)
		s.removeReservation(ask, i)
	}
}

// reservationConsumedBy returns the index of the reservation that a grant on node consumes: the
// ask's oldest on that node, or else its newest on any node.
func (a *Ask) reservationConsumedBy(node NodeID) int {
	if i := slices.IndexFunc(a.HeldReservations, func(r Reservation) bool { return r.Node == node }); i >= 0 {
		return i
	}
	return len(a.HeldReservations) - 1
}
