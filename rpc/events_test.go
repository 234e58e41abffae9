package rpc_test

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/deploy/deploytest"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/recovery"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

func TestEvents(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	t.Run("changes are recorded and redacted for each viewer", c.testAuditEvents)
	t.Run("follow resumes after failovers", c.testFollowAcrossFailovers)
	t.Run("follow reports a gap after events expire", c.testFollowReportsGap)
}

func listEvents(t *testing.T, caller *client.Client, filter *api.EventFilter) []*spec.Event {
	t.Helper()
	events, _, err := caller.RecentEvents(newTimeoutContext(t), filter, math.MaxInt)
	require.NoError(t, err)
	return events
}

func summarizeEvents(events []*spec.Event) (lines []string) {
	for _, e := range events {
		lines = append(lines, strings.TrimSpace(e.Kind.Label()+" "+e.By))
	}
	return lines
}

func (c testCluster) testAuditEvents(t *testing.T) {
	dir, owner, other := t.TempDir(), c.Dial(t, ann), c.Dial(t, bob)
	c.startAgent(t, "n1", newCPUResources(1))
	master := submitApp(t, owner, &spec.App{Name: "a secret"})
	master.requestContainers(t, "n1", 1, &spec.Task{Command: []string{"a secret"}, Env: map[string]string{"KEY": "a secret"}})
	c.updateConfig(t, func(config *spec.Config) { config.Queues = append(config.Queues, &spec.Queue{Name: "etl"}) })
	must(owner.Apps.Move(newTimeoutContext(t), &api.MoveRequest{App: master.App, Queue: "etl"}))(t)
	must(c.Client.Cluster.AddServer(newTimeoutContext(t), &api.Member{Name: "spare", Address: "127.0.0.1:1"}))(t)
	must(c.Client.Cluster.RemoveServer(newTimeoutContext(t), &api.RemoveServerRequest{Name: "spare"}))(t)
	must(c.Client.Cluster.StepDown(newTimeoutContext(t), &api.StepDownRequest{}))(t)
	backup := filepath.Join(dir, "backup")
	for _, command := range []string{
		"app kill app-1", "node drain n1", "node drain n1 --cancel", "node resize n1 cpu=2",
		"user add cy --out " + dir + "/cy", "user revoke cy", "node add n2 --out " + dir + "/n2", "node revoke n2", "cluster backup " + backup,
	} {
		c.MustRun(t, strings.Fields(command)...)
	}
	changesFilter := &api.EventFilter{Changes: true}
	auditEvents := listEvents(t, c.Client, changesFilter)
	require.Equal(t, []string{
		"queue.applied admin", "app.moved ann", "server.added admin", "server.removed admin", "leader.resigned admin", "app.killed admin",
		"node.draining admin", "node.reopened admin", "node.resized admin",
		"user.added admin", "user.revoked admin", "node.added admin", "node.revoked admin", "cluster.backup admin",
	}, summarizeEvents(auditEvents))
	assert.Equal(t, "the queue file was applied as version 1, which added root.etl", auditEvents[0].Text())
	assert.NotContains(t, fmt.Sprint(listEvents(t, c.Client, nil)), "secret")

	assert.Equal(t, []string{"app.moved ann", "app.killed admin"}, summarizeEvents(listEvents(t, owner, changesFilter)))
	assert.Equal(t, []string{"app.moved", "app.killed", "app.ended"}, summarizeEvents(listEvents(t, other, &api.EventFilter{Queue: "etl"})))
	assert.NotRegexp(t, `admin|"cy"|"n2"|BACKUP`, fmt.Sprint(listEvents(t, other, nil)))
	assert.Empty(t, listEvents(t, other, &api.EventFilter{User: "admin"}))
	assert.Regexp(t, `(?s)^TIME.*node.resized +admin +n1 was resized from 1 cpu to 2 cpu\n$`, c.MustRun(t, "events", "--node=n1", "--changes", "-n1", "--since=1h"))
	assert.Contains(t, c.Run(t, "events", "--kind=nod").Stderr, "node.lost")

	backupEvents := slices.Collect(must(recovery.ReadBackup(backup))(t).EventsAfter(0))
	assert.Equal(t, summarizeEvents(auditEvents), summarizeEvents(slices.DeleteFunc(backupEvents, func(e *spec.Event) bool { return e.By == "" })))
	for _, server := range c.Servers {
		deploytest.WaitUntil(t, func(collect *assert.CollectT) {
			for _, e := range auditEvents {
				assert.Contains(collect, must(c.ReadLog(server))(collect), e.Text()+": by="+e.By)
			}
		})
		c.Process(server).Kill()
	}
	c.Restart(t)
	assert.Equal(t, fmt.Sprint(auditEvents), fmt.Sprint(listEvents(t, c.Client, changesFilter)))
}

// resizeNode resizes the node n1. Each distinct number produces exactly one event.
func (c testCluster) resizeNode(ctx context.Context, number int) error {
	return getError(c.Client.Nodes.Resize(ctx, &api.ResizeRequest{Node: "n1", Amounts: map[string]int64{"slot": int64(number) + 1}}))
}

func (c testCluster) testFollowAcrossFailovers(t *testing.T) {
	followCommand := c.NewCommand(t, "events", "-f", "--all", "-o", "json")
	lines := bufio.NewScanner(must(followCommand.StdoutPipe())(t))
	var stderr strings.Builder
	followCommand.Stderr = &stderr
	require.NoError(t, followCommand.Start())
	require.True(t, lines.Scan())

	const roundCount, eventsPerRound = 3, 60
	for round := range roundCount {
		var writers errgroup.Group
		for i := range eventsPerRound {
			if writers.Go(func() error { return c.resizeNode(t.Context(), round*eventsPerRound+i) }); i == eventsPerRound/2 {
				c.KillLeader(t)
			}
		}
		require.NoError(t, writers.Wait())
		c.Restart(t)
	}
	allEvents, countByKind := listEvents(t, c.Client, nil), map[string]int{}
	for _, expected := range allEvents[1:] {
		require.True(t, lines.Scan())
		var actual struct {
			Seq           uint64
			Kind, Message string
		}
		require.NoError(t, json.Unmarshal(lines.Bytes(), &actual))
		require.Equal(t, fmt.Sprint(expected.Seq, expected.Text()), fmt.Sprint(actual.Seq, actual.Message))
		countByKind[actual.Kind]++
	}
	assert.Equal(t, 1+roundCount*eventsPerRound, countByKind["node.resized"])
	assert.Greater(t, countByKind["leader.elected"], roundCount)
	require.NoError(t, followCommand.Process.Signal(os.Interrupt))
	require.NoError(t, followCommand.Wait())
	assert.NotContains(t, stderr.String(), "missing")
}

func (c testCluster) testFollowReportsGap(t *testing.T) {
	_, latestSeq, err := c.Client.RecentEvents(newTimeoutContext(t), nil, 0)
	require.NoError(t, err)
	assertRejected(t, c.Client.FollowEvents(newTimeoutContext(t), nil, math.MaxUint64, nil), codes.OutOfRange, "the newest is")

	var writers errgroup.Group
	writers.SetLimit(500)
	for i := range spec.RetainedEvents + 1 {
		writers.Go(func() error { return c.resizeNode(t.Context(), 1000+i) })
	}
	require.NoError(t, writers.Wait())
	assert.Len(t, listEvents(t, c.Client, &api.EventFilter{Kinds: []spec.Event_Kind{spec.Event_KIND_NODE_RESIZED}}), spec.RetainedEvents)
	assert.Len(t, listEvents(t, c.Client, &api.EventFilter{User: "cy"}), 2)

	followCommand := c.NewCommand(t, "events", "-f", "--after", fmt.Sprint(latestSeq))
	stderr := bufio.NewScanner(must(followCommand.StderrPipe())(t))
	require.NoError(t, followCommand.Start())
	require.True(t, stderr.Scan())
	assert.Contains(t, stderr.Text(), fmt.Sprintf("some events between seq %d and", latestSeq))
	require.NoError(t, followCommand.Process.Signal(os.Interrupt))
	require.NoError(t, followCommand.Wait())
}
