package metrics

import (
	"slices"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/internal/monitor"
	"github.com/bobbin-sched/bobbin/raftnode"
)

var (
	serverReady   = monitor.NewGauge("bobbin_server_ready", "1 if /readyz reports that this server is ready.")
	serverLeading = monitor.NewGauge("bobbin_server_leading", "1 if this server is the leader.")
	serverTerm    = monitor.NewGauge("bobbin_server_term", "The current Raft term.")
	appliedIndex  = monitor.NewGauge("bobbin_server_applied_index", "The index of the last log entry that this server has applied.")
	serverLag     = monitor.NewGauge("bobbin_server_lag_entries", "Committed entries that this server has not yet applied.")
	snapshotBytes = monitor.NewGauge("bobbin_server_snapshot_bytes", "The size of the last snapshot that this process took.")
	backlogBytes  = monitor.NewGauge("bobbin_server_backlog_bytes", "The size of the entries applied since the last snapshot.")

	queuedRequests  = monitor.NewGauge("bobbin_leader_waiting_requests", "Requests in the leader's request queue.")
	replicaDiverged = monitor.NewGauge("bobbin_leader_replica_diverged", "1 if the server's replica is known to differ from another.", "server")
	peerUp          = monitor.NewGauge("bobbin_leader_peer_up", "1 if the peer is accepting the leader's log entries.", "peer")
	peerLag         = monitor.NewGauge("bobbin_leader_peer_lag_entries", "Log entries that a reachable peer has not yet stored.", "peer")
)

// SampleServer adds the Raft metrics of node to samples.
func SampleServer(samples monitor.Samples, node *raftnode.Node) {
	leadership, _ := node.Leadership()
	isLeader, stats := leadership.Proposer != nil, node.Stats()
	samples.AddBool(serverReady, node.CheckReady() == nil)
	samples.AddBool(serverLeading, isLeader)
	samples.Add(serverTerm, float64(leadership.Term))
	samples.Add(appliedIndex, float64(stats.AppliedIndex))
	samples.Add(serverLag, float64(stats.Lag))
	samples.Add(snapshotBytes, float64(stats.SnapshotBytes))
	samples.Add(backlogBytes, float64(stats.BacklogBytes))
	if isLeader {
		samples.Add(queuedRequests, float64(stats.QueuedRequests))
		var differingServers []string
		node.ReadState(func(state *fsm.State) {
			differingServers = slices.Concat(state.Divergence.GetDiverged(), state.Divergence.GetDisputed())
		})
		for _, member := range leadership.Members {
			samples.AddBool(replicaDiverged, slices.Contains(differingServers, member.Name), member.Name)
		}
	}
	for _, peer := range stats.Peers {
		samples.AddBool(peerUp, peer.Reachable, peer.Name)
		if peer.Reachable {
			samples.Add(peerLag, float64(peer.Lag), peer.Name)
		}
	}
}
