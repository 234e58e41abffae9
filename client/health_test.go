package client

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"google.golang.org/grpc"

	"github.com/bobbin-sched/bobbin/rpc/api"
)

// A fakeServer reports "a" as the leader, and applies entriesPerCall entries on each Describe call.
type fakeServer struct {
	api.ClusterClient
	appliedIndex, entriesPerCall uint64
}

func (f *fakeServer) Describe(ctx context.Context, _ *api.DescribeRequest, _ ...grpc.CallOption) (*api.ServerInfo, error) {
	f.appliedIndex += f.entriesPerCall
	return &api.ServerInfo{Leader: "a", Term: 1, AppliedIndex: f.appliedIndex}, ctx.Err()
}

func TestStalledFollowerIsUnhealthy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		assert.Equal(t, []Health{
			{Name: "a", Healthy: true, Term: 1, AppliedIndex: 9},
			{Name: "b", Healthy: true, Term: 1, AppliedIndex: 9, Lag: 6},
			{Name: "c", Term: 1, AppliedIndex: 3, Lag: 6, Problem: "is up, but lags behind the leader"},
		}, CheckHealth(t.Context(), []Server{
			{Name: "a", Cluster: &fakeServer{appliedIndex: 9}},
			{Name: "b", Cluster: &fakeServer{entriesPerCall: 3}},
			{Name: "c", Cluster: &fakeServer{appliedIndex: 3}},
		}, "a"))
	})
}

func TestDivergedServerIsUnhealthy(t *testing.T) {
	servers := []Health{{Name: "a", Healthy: true}, {Name: "b", Healthy: true}, {Name: "c", Problem: "is unreachable"}}
	assert.Equal(t, []Health{
		{Name: "a", Healthy: true},
		{Name: "b", Diverged: true, Problem: "is up, and may have diverged: the replicas differ, and no state has a majority"},
		{Name: "c", Diverged: true, Problem: "has diverged from the other replicas, and must be replaced"},
	}, MarkDiverged(servers, &api.ClusterInfo{DisputedServers: []string{"b"}, DivergedServers: []string{"c"}}))
}
