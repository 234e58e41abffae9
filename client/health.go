package client

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

// healthCheckTimeout limits each of CheckHealth's two phases: waiting for a server to respond, and
// waiting for it to catch up with the leader.
const healthCheckTimeout = time.Second

// Health is the result of [CheckHealth] for one server.
type Health struct {
	Name    string `json:"name"`
	Address string `json:"address"`
	Healthy bool   `json:"healthy"`
	// AppliedIndex is the index of the last log entry that the server has applied.
	AppliedIndex uint64 `json:"applied_index"`
	// Lag is the number of log entries by which the server trailed the leader when first queried.
	Lag uint64 `json:"lag"`
	// Term is the server's Raft term, or 0 if it did not respond.
	Term    uint64 `json:"term"`
	Version string `json:"version"`
	// Diverged is set by [MarkDiverged] if the server's replica is known to differ from another.
	Diverged bool `json:"diverged,omitempty"`
	// Problem is the reason that the server is unhealthy, worded to follow its name. It is empty
	// for a healthy server.
	Problem string `json:"problem,omitempty"`
}

// CheckHealth queries servers concurrently and returns their health in the same order. A server is
// healthy if it responds, reports leaderName as the leader, and reaches the leader's applied index.
// The last condition detects a follower that still responds but has stopped applying the log.
func CheckHealth(ctx context.Context, servers []Server, leaderName string) []Health {
	results := make([]Health, len(servers))
	forEachServer := func(check func(context.Context, Server, *Health)) {
		ctx, cancel := context.WithTimeout(ctx, healthCheckTimeout)
		defer cancel()
		var calls sync.WaitGroup
		for i, server := range servers {
			calls.Go(func() { check(ctx, server, &results[i]) })
		}
		calls.Wait()
	}
	forEachServer(func(ctx context.Context, server Server, health *Health) {
		info, err := server.Cluster.Describe(ctx, &api.DescribeRequest{})
		problem := describeServerProblem(info, err, leaderName)
		if identity.IsValidityFailure(err) && server.client != nil {
			problem = "failed: " + server.client.probeClock(ctx, server.Address, err).Error()
		}
		*health = Health{
			Name: server.Name, Address: server.Address, Healthy: problem == "", Problem: problem,
			AppliedIndex: info.GetAppliedIndex(), Term: info.GetTerm(), Version: info.GetVersion(),
		}
	})
	var leaderIndex uint64
	if i := slices.IndexFunc(results, func(health Health) bool { return health.Name == leaderName }); i >= 0 {
		leaderIndex = results[i].AppliedIndex
	}
	forEachServer(func(ctx context.Context, server Server, health *Health) {
		if health.Term > 0 {
			health.Lag = leaderIndex - min(leaderIndex, health.AppliedIndex)
		}
		if !health.Healthy || health.AppliedIndex >= leaderIndex {
			return
		}
		if info, err := server.WaitForIndex(ctx, leaderIndex); err == nil {
			health.AppliedIndex = info.AppliedIndex
		} else {
			health.Healthy, health.Problem = false, "is up, but lags behind the leader"
		}
	})
	return results
}

// MarkDiverged marks the servers whose replicas info reports to differ as unhealthy, and returns servers.
func MarkDiverged(servers []Health, info *api.ClusterInfo) []Health {
	for i := range servers {
		switch server := &servers[i]; {
		case slices.Contains(info.GetDivergedServers(), server.Name):
			server.Healthy, server.Diverged, server.Problem = false, true, "has diverged from the other replicas, and must be replaced"
		case slices.Contains(info.GetDisputedServers(), server.Name):
			server.Healthy, server.Diverged = false, true
			server.Problem = cmp.Or(server.Problem, "is up") + ", and may have diverged: the replicas differ, and no state has a majority"
		}
	}
	return servers
}

// describeServerProblem returns Health.Problem for a Describe call that returned info and err.
func describeServerProblem(info *api.ServerInfo, err error, leaderName string) string {
	switch code := status.Code(err); {
	case code == codes.DeadlineExceeded:
		return fmt.Sprint("did not respond within ", healthCheckTimeout)
	case code == codes.Unavailable:
		return "is unreachable"
	case err != nil:
		return status.Convert(err).Message()
	case info.Leader == "":
		return "is up, but reports no leader"
	case info.Leader != leaderName:
		return "is up, but reports " + info.Leader + " as the leader"
	}
	return ""
}
