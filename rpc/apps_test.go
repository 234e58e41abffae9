package rpc_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"

	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

func TestApps(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	t.Run("a request ID deduplicates writes", c.testRequestID)
	t.Run("a removed queue drains", c.testRemovedQueue)
	t.Run("a timeout returns the context's cause", c.testTimeout)
}

func (c testCluster) testRequestID(t *testing.T) {
	submitWithID := func(caller identity.Identity, id string) uint64 {
		ctx := metadata.AppendToOutgoingContext(newTimeoutContext(t), api.RequestIDHeader, id)
		return must(api.NewAppsClient(c.dialLeader(t, caller)).Submit(ctx, &api.SubmitRequest{App: &spec.App{}}))(t).App
	}
	firstApp := submitWithID(ann, "one")
	assert.Equal(t, firstApp, submitWithID(ann, "one"))
	c.failOver(t)
	assert.Equal(t, firstApp, submitWithID(ann, "one"))
	assert.EqualValues(t, 1, c.getStatus(t).Apps)
	assert.NotEqual(t, firstApp, submitWithID(ann, "two"))
	assert.NotEqual(t, firstApp, submitWithID(bob, "one"), "request IDs must be scoped to the caller")
}

func (c testCluster) testRemovedQueue(t *testing.T) {
	listQueues := func() map[string]*api.QueueInfo {
		byPath := map[string]*api.QueueInfo{}
		for _, queue := range must(c.Client.Queues.List(t.Context(), &api.ListQueuesRequest{}))(t).Queues {
			byPath[queue.Path] = queue
		}
		return byPath
	}
	c.updateConfig(t, func(config *spec.Config) {
		config.Queues = append(config.Queues, &spec.Queue{Name: "tiny", Max: &spec.Quota{Amounts: map[string]int64{"cpu": 1000}}}, &spec.Queue{Name: "old"})
	})
	agent, master := c.startAgent(t, "n", newCPUResources(2)), submitApp(t, c.Client, &spec.App{Queue: "old"})
	master.requestContainers(t, "n", 1, newTask())

	c.updateConfig(t, func(config *spec.Config) { config.Queues = config.Queues[:2] })
	assert.True(t, listQueues()["root.old"].GetDraining())
	assertRejected(t, getError(c.Client.Submit(t.Context(), &spec.App{Queue: "old"})), codes.NotFound, `unknown queue "old"`)
	master.requestContainers(t, "n", 2, newTask())
	master.waitForCounts(t, 2, 0)

	moveApp := func(queue string) error {
		return getError(c.Client.Apps.Move(t.Context(), &api.MoveRequest{App: master.App, Queue: queue}))
	}
	assertRejected(t, moveApp("tiny"), codes.FailedPrecondition, "would exceed the maximum of 1 cpu in root.tiny")
	require.NoError(t, moveApp("default"))
	assert.NotContains(t, listQueues(), "root.old")
	assert.Equal(t, newCPUResources(2).Vector(), listQueues()["root.default"].Used.Vector())
	assert.Equal(t, "root.default", c.getApp(t, master.App).Info.Queue)

	agent.ReportExit(agent.waitForOrders(t, 2)[0].task, &spec.Exit{})
	master.waitForCounts(t, 2, 1)
	assert.Equal(t, spec.Outcome_OUTCOME_FINISHED, master.reports[0].Outcome)
	require.NoError(t, master.Finish(newTimeoutContext(t), nil))
}

func (c testCluster) testTimeout(t *testing.T) {
	app, timeoutCause := submitApp(t, c.Client, &spec.App{}).App, errors.New("test timeout")
	for range 100 {
		ctx, cancel := context.WithTimeoutCause(t.Context(), 2*time.Millisecond, timeoutCause)
		_, err := c.Client.Apps.Wait(ctx, &api.WaitRequest{App: app})
		cancel()
		require.ErrorIs(t, err, timeoutCause)
	}
}
