package raftnode

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/raft"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/internal/wait"
	"github.com/bobbin-sched/bobbin/raftnode/internal/transport"
)

const (
	// maxMembers allows a cluster of five to add a replacement before it removes a server.
	maxMembers = 6
	// maxPromotionLag is how many entries a non-voter may be behind when it is promoted to voter.
	maxPromotionLag = 4 * maxEntriesInFlight

	quorumCheckInterval = electionTimeout / 20
	quorumCheckTimeout  = 5 * electionTimeout
	reconcileInterval   = 50 * time.Millisecond
)

// A Member is one of the cluster's servers.
type Member struct{ Name, Address string }

// indexOfMember returns the index of the named server in members, or -1.
func indexOfMember(members []Member, name string) int {
	return slices.IndexFunc(members, func(member Member) bool { return member.Name == name })
}

// newPreconditionError returns the error for a request that the cluster's current state does not allow.
func newPreconditionError(format string, args ...any) error {
	return &fsm.CommandError{Kind: fsm.FailedPrecondition, Err: fmt.Errorf(format, args...)}
}

// readMembership returns the membership and the names of the retired servers. It waits for a read
// barrier first, so both are current.
func (p *Proposer) readMembership(ctx context.Context) (leadership Leadership, retiredNames []string, _ error) {
	if err := p.AwaitReadBarrier(ctx); err != nil {
		return leadership, nil, err
	}
	p.node.refreshLeadership()
	leadership = p.node.getLeadership()
	p.node.ReadState(func(state *fsm.State) { retiredNames = state.RetiredServers() })
	return leadership, retiredNames, nil
}

// awaitConfigurationChange waits for a change to the Raft configuration to commit.
func (p *Proposer) awaitConfigurationChange(future raft.IndexFuture) error {
	defer p.node.refreshLeadership()
	if awaitFuture(p.ctx, future) != nil {
		return ErrNotLeader
	}
	return nil
}

// AddMember adds server as a non-voter, which does not affect the quorum. The leader promotes it once
// it has caught up. caller is the name recorded in the event.
func (p *Proposer) AddMember(ctx context.Context, server Member, caller string) error {
	p.membershipMu.Lock()
	defer p.membershipMu.Unlock()
	leadership, retiredNames, err := p.readMembership(ctx)
	switch {
	case err != nil:
		return err
	case slices.Contains(retiredNames, server.Name):
		return newPreconditionError("%s is a former member, and server names cannot be reused; choose another name", server.Name)
	case slices.Contains(leadership.Members, server) && leadership.isNonVoter(server.Name) && !p.node.store.HasPeerInstance(server.Name):
		return nil // a repeated request for a server that has not started yet
	case leadership.hasMember(server.Name):
		return newPreconditionError("%s is already a member; to replace it, remove it and add a server with another name", server.Name)
	case p.node.findMemberAt(server.Address).Name != "":
		return newPreconditionError("%s is the address of %s; remove that server first", server.Address, p.node.findMemberAt(server.Address).Name)
	case len(leadership.Members) >= maxMembers:
		return newPreconditionError("the cluster has %d servers, which is the limit; remove one first", len(leadership.Members))
	}
	if err := p.recordMembershipEvent(ctx, spec.Event_KIND_SERVER_ADDED, server, caller); err != nil {
		return err
	}
	return p.awaitConfigurationChange(p.node.raft.AddNonvoter(raft.ServerID(server.Name), raft.ServerAddress(server.Address), 0, 0))
}

// RemoveMember permanently removes the named server, unless the remaining voters would have no
// quorum. It first commits a command that retires the name, so that a later leader completes the
// removal if this one fails. caller is the name recorded in the event.
func (p *Proposer) RemoveMember(ctx context.Context, name, caller string) error {
	p.membershipMu.Lock()
	defer p.membershipMu.Unlock()
	leadership, retiredNames, err := p.readMembership(ctx)
	switch {
	case err != nil:
		return err
	case !leadership.hasMember(name) && slices.Contains(retiredNames, name):
		return nil // a repeated request
	case !leadership.hasMember(name):
		return &fsm.CommandError{Kind: fsm.NotFound, Err: fmt.Errorf("unknown server %.300q; `bobbin status` shows the servers", name)}
	}
	// Only responses to requests sent after start count, since a server may have just crashed.
	for start := time.Now(); ; _ = wait.Sleep(ctx, quorumCheckInterval) {
		err := p.checkQuorumWithout(leadership, append(retiredNames, name), start)
		if err == nil {
			break
		}
		if time.Since(start) > quorumCheckTimeout || ctx.Err() != nil {
			return err
		}
	}
	if err := p.Propose(ctx, func(speculative *SpeculativeState) error {
		_, err := speculative.Execute(&record.Command{By: caller, Op: &record.Command_RetireServer{RetireServer: &record.RetireServer{Server: name}}})
		return err
	}); err != nil {
		return err
	}
	return p.removeRetiredMember(leadership, name)
}

// checkQuorumWithout returns an error unless a majority of the voters that are not in excludedNames
// have acknowledged a request that was sent after since.
func (p *Proposer) checkQuorumWithout(leadership Leadership, excludedNames []string, since time.Time) error {
	var responsive, unresponsive []string
	for _, member := range leadership.Members {
		switch _, isResponsive := p.node.transport.GetProgress(transport.Peer(member), since); {
		case slices.Contains(excludedNames, member.Name), leadership.isNonVoter(member.Name):
		case isResponsive, member.Name == p.node.options.Name:
			responsive = append(responsive, member.Name)
		default:
			unresponsive = append(unresponsive, member.Name)
		}
	}
	switch {
	case len(responsive)+len(unresponsive) == 0:
		return newPreconditionError("the removal would leave no voter; add another server first")
	case len(responsive) <= len(unresponsive):
		return newPreconditionError("the removal would leave no quorum, because %s is not responding; restart or remove that server first",
			strings.Join(unresponsive, ", "))
	}
	return nil
}

// removeRetiredMember removes a retired server from the Raft configuration. It checks the quorum
// again, because another server may have failed since the name was retired.
func (p *Proposer) removeRetiredMember(leadership Leadership, name string) error {
	if err := p.checkQuorumWithout(leadership, []string{name}, time.Now().Add(-responsiveWindow)); err != nil {
		return err
	}
	// If a leader crashed while removing itself, no server might be able to win an election. The next
	// leader performs the removal instead, and ErrNotLeader makes the client retry there.
	if name == p.node.options.Name {
		return cmp.Or(p.node.TransferLeadership(), ErrNotLeader)
	}
	p.node.logger.Info("removing a server", "name", name)
	return p.awaitConfigurationChange(p.node.raft.RemoveServer(raft.ServerID(name), 0, 0))
}

// reconcileMembership removes retired servers from the Raft configuration, and promotes non-voters
// that have caught up, until the Proposer stops. Errors are ignored, because the next iteration or
// the next leader retries.
func (p *Proposer) reconcileMembership() {
	for ; p.ctx.Err() == nil; _ = wait.Sleep(p.ctx, reconcileInterval) {
		p.membershipMu.Lock()
		leadership := p.node.getLeadership()
		for _, member := range leadership.Members {
			isRetired := p.node.isRetired(member.Name)
			matchIndex, isResponsive := p.node.getPeerProgress(member)
			if isRetired {
				_ = p.removeRetiredMember(leadership, member.Name)
			} else if leadership.isNonVoter(member.Name) && isResponsive && matchIndex+maxPromotionLag >= p.node.raft.LastIndex() {
				_ = p.promoteMember(member)
			}
		}
		p.membershipMu.Unlock()
	}
}

func (p *Proposer) promoteMember(member Member) error {
	p.node.logger.Info("promoting a server to voter", "name", member.Name)
	if err := p.recordMembershipEvent(p.ctx, spec.Event_KIND_SERVER_PROMOTED, member, ""); err != nil {
		return err
	}
	return p.awaitConfigurationChange(p.node.raft.AddVoter(raft.ServerID(member.Name), raft.ServerAddress(member.Address), 0, 0))
}
