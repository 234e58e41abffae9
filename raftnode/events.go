package raftnode

import (
	"context"
	"fmt"

	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// newEventCommand returns a command that records event on behalf of caller. Its request ID is
// derived from event, so the state machine ignores a duplicate.
func (p *Proposer) newEventCommand(event *spec.Event, caller string) *record.Command {
	// The ID includes the cluster ID because a restored cluster inherits the old cluster's
	// deduplication cache, but not its terms.
	requestID := fmt.Sprintf("%x %d %s %s", p.node.ClusterID(), event.Kind, event.Server, event.Detail)
	return &record.Command{Request: requestID, By: caller, Op: &record.Command_RecordEvent{RecordEvent: event}}
}

// recordElection adds the election event to the Proposer's first entry. If a term has several
// Proposers, only the first event is kept.
func (p *Proposer) recordElection() {
	event := &spec.Event{Kind: spec.Event_KIND_LEADER_ELECTED, Server: p.node.options.Name, Detail: fmt.Sprint(p.term)}
	_, _ = p.speculative.Execute(p.newEventCommand(event, "")) // this command cannot be rejected
}

// recordMembershipEvent commits the event for a membership change. Raft commits the change in a
// separate entry, so callers record the event first to ensure that no change lacks one.
func (p *Proposer) recordMembershipEvent(ctx context.Context, kind spec.Event_Kind, member Member, caller string) error {
	return p.Propose(ctx, func(speculative *SpeculativeState) error {
		_, err := speculative.Execute(p.newEventCommand(&spec.Event{Kind: kind, Server: member.Name, Detail: member.Address}, caller))
		return err
	})
}
