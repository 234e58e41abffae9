package raftnode

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/internal/wait"
)

// versionProbeInterval is how often the leader checks its peers' versions during a rolling upgrade.
const versionProbeInterval = 500 * time.Millisecond

// errClusterUpgraded stops the Proposer after it has raised the cluster version. Every stream then
// reconnects, so agents and masters state again whatever the old version could not store.
var errClusterUpgraded = errors.New("the cluster version was raised")

func newRaiseVersionCommand(version fsm.Version) *record.Command {
	return &record.Command{Op: &record.Command_RaiseClusterVersion{RaiseClusterVersion: &record.RaiseClusterVersion{Version: version}}}
}

// upgradeClusterVersion raises the cluster version as soon as every member supports a later one. It
// returns once the version is the newest that this build supports, or the Proposer has stopped.
func (p *Proposer) upgradeClusterVersion() {
	var current fsm.Version
	p.node.ReadState(func(state *fsm.State) { current = state.ClusterVersion })
	for ; current < fsm.MaxSupportedVersion && p.ctx.Err() == nil; _ = wait.Sleep(p.ctx, versionProbeInterval) {
		members := p.node.getLeadership().Members
		versions := p.node.probeVersions(p.ctx, members)
		var blockers []string
		for i, version := range versions {
			if version == 0 {
				blockers = append(blockers, "start or remove "+members[i].Name+", which is not responding")
			} else if version < fsm.MaxSupportedVersion {
				blockers = append(blockers, "upgrade "+members[i].Name)
			}
		}
		p.node.upgradeAdvice.Store(new(strings.Join(blockers, "; ")))
		if supported := slices.Min(versions); supported > current && p.raiseClusterVersion(supported, members) == nil {
			p.cancel(errClusterUpgraded)
		}
	}
}

// probeVersions returns the newest version that both this server and each of members support, or 0
// for a member that does not respond. It connects anew, because a server may have been downgraded
// since any earlier connection.
func (n *Node) probeVersions(ctx context.Context, members []Member) []fsm.Version {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	versions := make([]fsm.Version, len(members))
	var probes sync.WaitGroup
	for i, member := range members {
		probes.Go(func() {
			if member.Name == n.options.Name {
				versions[i] = fsm.MaxSupportedVersion
			} else if conn, err := n.options.Dial(ctx, member); err == nil {
				versions[i] = conn.Version
				_ = conn.Close() // nothing was written
			}
		})
	}
	probes.Wait()
	return versions
}

// raiseClusterVersion commits version, unless the membership is no longer probedMembers.
func (p *Proposer) raiseClusterVersion(version fsm.Version, probedMembers []Member) error {
	p.membershipMu.Lock()
	defer p.membershipMu.Unlock()
	if !slices.Equal(p.node.getLeadership().Members, probedMembers) {
		return errors.New("the membership changed while versions were being probed")
	}
	p.node.logger.Info("raising the cluster version", "version", version)
	return p.Propose(p.ctx, func(speculative *SpeculativeState) error {
		if _, err := speculative.Execute(newRaiseVersionCommand(version)); err != nil {
			return err
		}
		_, err := speculative.Execute(p.newEventCommand(&spec.Event{Kind: spec.Event_KIND_CLUSTER_UPGRADED, Detail: fmt.Sprint(version)}, ""))
		return err
	})
}

// addUpgradeAdvice names the servers that hold back the cluster version, if err is a
// fsm.VersionError. It returns any other error unchanged.
func (n *Node) addUpgradeAdvice(err error) error {
	if _, isVersionError := errors.AsType[*fsm.VersionError](err); !isVersionError {
		return err
	}
	if advice := n.upgradeAdvice.Load(); advice != nil && *advice != "" {
		return newPreconditionError("%w; %s", err, *advice)
	}
	return newPreconditionError("%w; the leader is checking the servers' versions, so try again", err)
}
