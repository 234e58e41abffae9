package rpc_test

import (
	"context"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/deploy/deploytest"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// A largeOutputAgent has one full page of output. It counts the long polls and page reads that it
// serves.
type largeOutputAgent struct {
	*fakeAgent
	longPollCount, pageReadCount *atomic.Int64
}

func (a largeOutputAgent) Read(request *api.ReadOutput) {
	page := &api.OutputPage{Id: request.Id, Next: request.Offset}
	switch {
	case request.Offset > 0 && request.WaitMs > 0:
		return
	case request.WaitMs > 0:
		page.More = true
		defer a.longPollCount.Add(1)
	case request.Offset == 0:
		page.Next, page.Output = 1, []*api.Output{{Data: make([]byte, 1<<20)}}
		a.pageReadCount.Add(1)
	}
	_, _ = a.client.Agents.PutOutput(context.Background(), page) // an error fails the test that reads the output
}

// runTaskOnEachNode starts nodeCount nodes, and an app with one task on each.
func runTaskOnEachNode(t *testing.T, c testCluster, nodeCount int, newRunner func(*fakeAgent) client.Runner) *testMaster {
	t.Helper()
	var agents sync.WaitGroup
	t.Cleanup(agents.Wait)
	fleet := c.Dial(t, newAgentIdentity("n*"))
	for i := range nodeCount {
		agent := &fakeAgent{Node: client.NewNode(newNodeSpec(fmt.Sprint("n", i), newCPUResources(1)), "first"), client: fleet}
		agents.Go(func() { _ = fleet.ServeNode(t.Context(), agent.Node, newRunner(agent), nil) })
	}
	master := submitApp(t, c.Client, &spec.App{})
	require.NoError(t, master.Ask(&spec.Ask{Key: "k", Total: uint64(nodeCount), Resources: newCPUResources(1), Task: newTask()}))
	master.waitForCounts(t, nodeCount, 0)
	return master
}

func TestSlowLogReaderBoundsBufferedPages(t *testing.T) {
	t.Parallel()
	const nodeCount = 40
	c := startCluster(t)
	var longPollCount, pageReadCount atomic.Int64
	master := runTaskOnEachNode(t, c, nodeCount, func(agent *fakeAgent) client.Runner { return largeOutputAgent{agent, &longPollCount, &pageReadCount} })

	stream := must(api.NewAppsClient(c.dialLeader(t, admin)).Logs(newTimeoutContext(t), &api.LogsRequest{App: master.App, Follow: true}))(t)
	deploytest.WaitUntil(t, func(collect *assert.CollectT) {
		assert.EqualValues(collect, nodeCount, longPollCount.Load())
		assert.Positive(collect, pageReadCount.Load())
	})
	require.NoError(t, master.Finish(newTimeoutContext(t), nil))
	assert.Less(t, pageReadCount.Load(), int64(nodeCount/2), "only the pages buffered by the leader and by gRPC may have been read")

	seenNodes := map[string]bool{}
	page, err := stream.Recv()
	for ; err == nil; page, err = stream.Recv() {
		require.Len(t, page.Output, 1)
		require.False(t, seenNodes[page.Node])
		seenNodes[page.Node] = true
	}
	require.ErrorIs(t, err, io.EOF)
	assert.Len(t, seenNodes, nodeCount)
}

// A blockingAgent has two pages of output. It replies only after a second request has been sent to
// any agent, so the test hangs unless the leader prefetches.
type blockingAgent struct {
	*fakeAgent
	requestCount  *atomic.Int64
	secondRequest chan struct{}
}

func (a blockingAgent) Read(request *api.ReadOutput) {
	if a.requestCount.Add(1) == 2 {
		close(a.secondRequest)
	}
	<-a.secondRequest
	page := &api.OutputPage{Id: request.Id, Next: request.Offset + 1, More: request.Offset == 0, Output: []*api.Output{{Data: []byte("x")}}}
	_, _ = a.client.Agents.PutOutput(context.Background(), page) // an error fails the test that reads the output
}

func TestLogsArePrefetchedAndSentInNodeOrder(t *testing.T) {
	t.Parallel()
	const nodeCount = 20
	c := startCluster(t)
	var requestCount atomic.Int64
	secondRequest := make(chan struct{})
	master := runTaskOnEachNode(t, c, nodeCount, func(agent *fakeAgent) client.Runner { return blockingAgent{agent, &requestCount, secondRequest} })

	readPageSources := func() (nodeNames []string) {
		require.NoError(t, c.Client.StreamLogs(newTimeoutContext(t), &api.LogsRequest{App: master.App}, func(page *api.LogsResponse) error {
			assert.Empty(t, page.Gap)
			nodeNames = append(nodeNames, page.Node)
			return nil
		}))
		return nodeNames
	}
	firstRead := readPageSources()
	assert.Equal(t, firstRead, readPageSources())
	assert.Len(t, firstRead, 2*nodeCount)
	assert.Len(t, slices.Compact(firstRead), nodeCount, "each node's pages must be contiguous")
}
