package fsm

import (
	"errors"
	"slices"

	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// findPendingAsk returns the ask with the given ID if it is eligible for a grant or reservation.
func (s *State) findPendingAsk(id uint64) (*Ask, error) {
	ask, err := s.findAsk(id)
	if err != nil {
		return nil, err
	}
	app := s.App(ask.App)
	if ask.Pending() == 0 || app.State != spec.AppState_APP_STATE_RUNNING || !ask.Master && !app.Ready() {
		return nil, rejectf(FailedPrecondition, "ask %q of %s is not schedulable: %d containers pending, app state %s, app ready %t",
			ask.Spec.Key, app.ID, ask.Pending(), app.State.Label(), app.Ready())
	}
	return ask, nil
}

func (s *State) applyGrant(command *record.Grant) error {
	ask, err := s.findPendingAsk(command.Ask)
	if err != nil {
		return err
	}
	if err := s.checkGrant(ask, command.Nodes); err != nil {
		return err
	}
	ask = s.editAsk(ask.ID)
	app := s.editApp(ask.App)
	ask.Granted += uint64(len(command.Nodes))
	ask.ServedAt, ask.LatestStart, ask.HasLostMember = s.Now, 0, false
	s.setQuotaHold(ask, nil)
	if ask.Pending() == 0 {
		s.trimReservations(ask, 0)
	}
	for _, id := range command.Nodes {
		if len(ask.HeldReservations) > 0 {
			s.removeReservation(ask, ask.reservationConsumedBy(NodeID(id)))
		}
		s.addContainer(app, ask, s.editNode(NodeID(id)))
	}
	return nil
}

// applyGrants applies each grant of batch independently, and returns the joined errors.
func (s *State) applyGrants(batch *record.Grants) error {
	if len(batch.Asks) != len(batch.Nodes) {
		return rejectf(InvalidArgument, "Grants has lists of unequal length: %d asks and %d nodes", len(batch.Asks), len(batch.Nodes))
	}
	var errs []error
	for i, ask := range batch.Asks {
		if err := s.applyGrant(&record.Grant{Ask: ask, Nodes: batch.Nodes[i : i+1]}); err != nil {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// checkGrant verifies that nodes lists one node, or one for each pending container of a gang, and
// that each node can run its containers.
func (s *State) checkGrant(ask *Ask, nodes []uint32) error {
	requiredCount := int64(1)
	if ask.Spec.Gang {
		requiredCount, nodes = ask.Pending(), slices.Sorted(slices.Values(nodes))
	}
	if int64(len(nodes)) != requiredCount {
		return rejectf(FailedPrecondition, "ask %q of %s requires %d containers per grant, got %d", ask.Spec.Key, ask.App, requiredCount, len(nodes))
	}
	for len(nodes) > 0 {
		node, err := s.findNodeByID(nodes[0])
		if err != nil {
			return err
		}
		if missing := spec.FindMissingCapability(node.Capabilities, ask.Spec.RequiredCapabilities()); missing != "" {
			return rejectf(FailedPrecondition, "node %s lacks the capability %s", node.Spec.Name, missing)
		}
		count := 1
		for count < len(nodes) && nodes[count] == nodes[0] {
			count++
		}
		required := ask.Size
		if count > 1 {
			required = required.Times(int64(count))
		}
		if !node.Schedulable() || len(node.Slots)+count > spec.MaxContainersPerNode || !required.FitsIn(node.Capacity().Sub(node.Used)) && !required.IsZero() {
			return rejectf(FailedPrecondition, "node %s cannot fit %s: free resources %s, container count %d, schedulable %t",
				node.Spec.Name, required, node.Capacity().Sub(node.Used), len(node.Slots), node.Schedulable())
		}
		nodes = nodes[count:]
	}
	return nil
}
