package trust

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/internal/wait"
	"github.com/bobbin-sched/bobbin/raftnode"
	"github.com/bobbin-sched/bobbin/rpc/identity"
	"github.com/bobbin-sched/bobbin/rpc/serverdir"
)

const (
	syncInterval = 100 * time.Millisecond
	probeTimeout = time.Second
)

// Start connects the Keeper to the server's node. CheckPeer waits until it has been called.
func (k *Keeper) Start(node *raftnode.Node, dial DialFunc) {
	k.node, k.dial = node, dial
	close(k.started)
}

// CheckPeer returns an error unless chain is the certificate of the server that it names. It accepts
// any certificate under a retired name: the Raft handshake rejects that, and tells the server why.
func (k *Keeper) CheckPeer(ctx context.Context, chain *identity.Chain) (err error) {
	select {
	case <-k.started:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	isMember := k.isMember(chain.Identity.Name)
	k.node.ReadState(func(state *fsm.State) {
		if !state.IsServerRetired(chain.Identity.Name) {
			err = checkPeer(chain, k.local.Load().bundle.Merge(k.GetBundle(state)), state.Trust(), k.node.ClusterID(), isMember)
		}
	})
	return err
}

// MayStayConnected reports whether a Raft connection that presented chain is still allowed.
func (k *Keeper) MayStayConnected(ctx context.Context, chain *identity.Chain) bool {
	var isRetired bool
	k.node.ReadState(func(state *fsm.State) { isRetired = state.IsServerRetired(chain.Identity.Name) })
	return (!isRetired || k.isMember(chain.Identity.Name)) && (k.CheckPeer(ctx, chain) == nil || ctx.Err() != nil)
}

func (k *Keeper) isMember(name string) bool {
	leadership, _ := k.node.Leadership()
	return slices.ContainsFunc(leadership.Members, func(member raftnode.Member) bool { return member.Name == name })
}

// checkPeer must accept a server that joined or was rotated after trust was replicated, or a follower
// that missed the change could never catch up.
func checkPeer(chain *identity.Chain, bundle identity.Bundle, trust *record.Trust, clusterID string, isMember bool) error {
	if err := bundle.CheckServer(chain); err != nil {
		return err
	}
	if chain.IssuerServer != "" { // the root authority has stated which server holds the issuer
		if !raftnode.IsSameLineage(chain.IssuerCluster, clusterID) {
			return fmt.Errorf("%s belongs to another cluster", chain.Identity.Name)
		}
		return nil
	}
	hasKeys := false
	for _, keys := range trust.GetServers() {
		if keys.Server == chain.Identity.Name {
			if hasKeys = true; keys.Key == chain.Key {
				return nil
			}
		}
	}
	if hasKeys || trust.GetEnforced() && !isMember {
		return fmt.Errorf("the certificate of %s does not have the key of a member of this cluster", chain.Identity)
	}
	return nil
}

// Run follows the replicated state until ctx ends. It saves the trust bundle, has closeRevokedPeers
// enforce it, and registers the servers' keys while this server is the leader.
func (k *Keeper) Run(ctx context.Context, closeRevokedPeers func(context.Context)) {
	var workers sync.WaitGroup
	defer workers.Wait()
	workers.Go(func() { // on its own goroutine, because an unreachable member delays it
		for ; ctx.Err() == nil; _ = wait.Sleep(ctx, syncInterval) {
			_ = k.registerServers(ctx) // the next iteration or the next leader retries
		}
	})
	var last *publishedBundle
	var lastMembers []raftnode.Member
	for ; ctx.Err() == nil; _ = wait.Sleep(ctx, syncInterval) {
		var published *publishedBundle
		k.node.ReadState(func(state *fsm.State) { published = k.getPublished(state) })
		leadership, _ := k.node.Leadership()
		if published == last && slices.Equal(leadership.Members, lastMembers) {
			continue
		}
		if err := k.saveBundle(published.bundle); err != nil {
			k.logger.Warn("cannot save the trust bundle for a restart", "error", err)
		}
		closeRevokedPeers(ctx)
		if last != nil && last.text != published.text {
			k.notifyChanged()
		}
		last, lastMembers = published, leadership.Members
	}
}

// registerServers records the keys of each member that has none.
func (k *Keeper) registerServers(ctx context.Context) error {
	leadership, _ := k.node.Leadership()
	if leadership.Proposer == nil {
		return nil
	}
	var members []raftnode.Member
	k.node.ReadState(func(state *fsm.State) {
		for _, member := range leadership.Members {
			if state.ClusterVersion >= fsm.Version2 && !state.IsServerRetired(member.Name) && !isRegistered(state, member.Name) {
				members = append(members, member)
			}
		}
	})
	if members == nil {
		return nil
	}
	chains := k.ProbeServers(ctx, members)
	return leadership.Proposer.Propose(ctx, func(speculative *raftnode.SpeculativeState) error {
		_, err := speculative.Execute(NewRegisterCommand(chains))
		return err
	})
}

func isRegistered(state *fsm.State, server string) bool {
	return state.Trust().GetEnforced() && slices.ContainsFunc(state.Trust().Servers, func(keys *record.ServerKeys) bool { return keys.Server == server })
}

// NewRegisterCommand returns the command that registers the result of ProbeServers, which must cover
// every member that is not registered.
func NewRegisterCommand(chains []*identity.Chain) *record.Command {
	command := &record.RegisterServerKeys{Complete: !slices.Contains(chains, nil)}
	for _, chain := range chains {
		if chain != nil {
			command.Servers = append(command.Servers, serverdir.ToServerKeys(chain))
		}
	}
	return &record.Command{Op: &record.Command_RegisterServerKeys{RegisterServerKeys: command}}
}

// ProbeServers returns the certificate that each of members presents, or nil if it does not respond.
func (k *Keeper) ProbeServers(ctx context.Context, members []raftnode.Member) []*identity.Chain {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	chains := make([]*identity.Chain, len(members))
	var probes sync.WaitGroup
	for i, member := range members {
		probes.Go(func() {
			if member.Name == k.name {
				chains[i] = k.local.Load().chain
			} else if chain, err := k.dial(ctx, member); err == nil && chain.IssuerKey != "" {
				chains[i] = chain
			}
		})
	}
	probes.Wait()
	return chains
}
