package rpc_test

import (
	"context"
	"hash/crc32"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

const (
	invalidUTF8        = "caf\xe9"
	invalidUTF8Escaped = `caf\xe9` // as it appears in error messages
)

// A rawClient sends unvalidated requests to the leader of a cluster that has the node "n" and one
// app.
type rawClient struct {
	ctx                  context.Context
	adminConn, agentConn *grpc.ClientConn
	app                  uint64
}

func (raw rawClient) submitApp(app *spec.App) error {
	return getError(api.NewAppsClient(raw.adminConn).Submit(raw.ctx, &api.SubmitRequest{App: app}))
}

// sendRequests returns a function that sends requests on stream, and returns the error that ends
// the stream.
func sendRequests[Request, Response any](stream grpc.BidiStreamingClient[Request, Response], err error) func(...*Request) error {
	return func(requests ...*Request) error {
		for _, request := range requests {
			if err == nil {
				_ = stream.Send(request) // Recv returns any error
			}
		}
		for err == nil {
			_, err = stream.Recv()
		}
		return err
	}
}

func (raw rawClient) newHello(session string) *api.MasterRequest {
	return &api.MasterRequest{Request: &api.MasterRequest_Hello{Hello: &api.MasterHello{App: raw.app, Session: session}}}
}

func (raw rawClient) attachMaster(requests ...*api.MasterRequest) error {
	return sendRequests(api.NewAppsClient(raw.adminConn).Attach(raw.ctx))(requests...)
}

func (raw rawClient) sendUpdate(update *spec.Update) error {
	update.Seq = 1
	return raw.attachMaster(raw.newHello("session"), &api.MasterRequest{Request: &api.MasterRequest_Update{Update: update}})
}

func (raw rawClient) sendAsk(ask *spec.Ask) error {
	return raw.sendUpdate(&spec.Update{Asks: []*spec.Ask{ask}})
}

func (raw rawClient) joinNode(node *spec.Node, incarnation string) error {
	return sendRequests(api.NewAgentsClient(raw.agentConn).Join(raw.ctx))(&api.NodeNews{Hello: &api.NodeHello{Node: node, Incarnation: incarnation}})
}

func (raw rawClient) applyConfig(modify func(*spec.Config)) error {
	config := spec.DefaultConfig()
	modify(config)
	return getError(api.NewQueuesClient(raw.adminConn).Apply(raw.ctx, &api.VersionedConfig{Config: config}))
}

func (raw rawClient) applyQueue(queue *spec.Queue) error {
	return raw.applyConfig(func(config *spec.Config) { config.Queues[0] = queue })
}

func (raw rawClient) resizeNode(name string, amount int64) error {
	return getError(api.NewNodesClient(raw.adminConn).Resize(raw.ctx, &api.ResizeRequest{Node: "n", Amounts: map[string]int64{name: amount}}))
}

func TestInvalidInputIsRejectedWithoutLogEntry(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	agent := c.startAgent(t, "n", newCPUResources(1))
	raw := rawClient{ctx: newTimeoutContext(t), adminConn: c.dialLeader(t, admin), agentConn: c.dialLeader(t, newAgentIdentity("*"))}
	apps, nodes := api.NewAppsClient(raw.adminConn), api.NewNodesClient(raw.adminConn)
	raw.app = must(apps.Submit(raw.ctx, &api.SubmitRequest{App: &spec.App{}}))(t).App
	assertInvalid := func(expectedMessage string, errs ...error) {
		t.Helper()
		for _, err := range errs {
			assertRejected(t, err, codes.InvalidArgument, expectedMessage)
		}
	}
	// Attach once before reading the applied index, because a new session does write a log entry.
	assertInvalid("the update is missing", raw.attachMaster(raw.newHello("session"), &api.MasterRequest{}))
	getAppliedIndex := func() uint64 {
		return must(api.NewClusterClient(raw.adminConn).Describe(raw.ctx, &api.DescribeRequest{}))(t).AppliedIndex
	}
	initialIndex := getAppliedIndex()

	for expectedMessage, sizes := range map[string][]*spec.Resources{
		"is negative":      {{Cpu: -1}, {Memory: math.MinInt64}, {Named: map[string]int64{"gpu": math.MinInt64}}},
		"is too large":     {{Cpu: math.MaxInt64}, {Memory: spec.MaxAmount + 1}, {Named: map[string]int64{"gpu": math.MaxInt64}}},
		invalidUTF8Escaped: {{Named: map[string]int64{invalidUTF8: 1}}},
	} {
		for _, size := range sizes {
			assertInvalid(expectedMessage,
				raw.submitApp(&spec.App{Master: &spec.Master{Resources: size, Task: newTask()}}),
				raw.sendAsk(&spec.Ask{Key: "k", Resources: size}),
				raw.joinNode(newNodeSpec("n", size), "first"),
				getError(nodes.Offer(raw.ctx, &api.OfferRequest{Node: "n", Resources: size})))
			for name, amount := range size.Vector().All() {
				assertInvalid(expectedMessage, raw.resizeNode(name, amount))
			}
		}
	}
	assertInvalid("use memory", raw.resizeNode("mem", 0))

	for expectedMessage, tasks := range map[string][]*spec.Task{
		"must have a command": {{}, {Command: []string{""}}},
		"too many bytes":      {{Command: []string{strings.Repeat("x", spec.MaxTaskBytes)}}},
		"NUL":                 {{Command: []string{"a\x00b"}}},
		"timeout must be":     {{Command: []string{"x"}, TimeoutMs: -1}},
		"is not valid UTF-8":  {{Command: []string{"x"}, Env: map[string]string{"A": invalidUTF8}}},
		invalidUTF8Escaped: {
			{Command: []string{invalidUTF8}},
			{Command: []string{"x"}, Name: invalidUTF8},
			{Command: []string{"x"}, Env: map[string]string{invalidUTF8: ""}},
		},
	} {
		for _, task := range tasks {
			assertInvalid(expectedMessage,
				raw.submitApp(&spec.App{Master: &spec.Master{Resources: newCPUResources(1), Task: task}}),
				raw.sendAsk(&spec.Ask{Key: "k", Resources: newCPUResources(1), Task: task}),
				raw.sendUpdate(&spec.Update{Starts: []*spec.Start{{Container: 1, Task: task}}}))
		}
	}

	invalidList := []string{invalidUTF8}
	assertInvalid(invalidUTF8Escaped,
		raw.submitApp(&spec.App{Name: invalidUTF8}),
		raw.submitApp(&spec.App{Queue: invalidUTF8}),
		raw.submitApp(&spec.App{Files: []*spec.File{{Name: invalidUTF8}}}),
		raw.attachMaster(raw.newHello(invalidUTF8)),
		raw.sendAsk(&spec.Ask{Key: invalidUTF8}),
		raw.sendAsk(&spec.Ask{Key: "k", Resources: newCPUResources(1), Prefer: invalidList}),
		raw.sendAsk(&spec.Ask{Key: "k", Resources: newCPUResources(1), PreferRacks: invalidList}),
		raw.sendAsk(&spec.Ask{Key: "k", Resources: newCPUResources(1), Avoid: invalidList}),
		raw.sendAsk(&spec.Ask{Key: "k", Resources: newCPUResources(1), Require: map[string]string{invalidUTF8: ""}}),
		raw.sendUpdate(&spec.Update{Finish: &spec.Finish{Message: invalidUTF8}}),
		raw.joinNode(&spec.Node{Name: invalidUTF8}, ""),
		raw.joinNode(&spec.Node{Name: "n", Rack: invalidUTF8}, "first"),
		raw.joinNode(&spec.Node{Name: "n", Labels: map[string]string{"disk": invalidUTF8}}, "first"),
		raw.joinNode(&spec.Node{Name: "new"}, invalidUTF8),
		raw.resizeNode(invalidUTF8, 0),
		getFirstRecvError(apps.Logs(raw.ctx, &api.LogsRequest{App: raw.app, Task: new(invalidUTF8)})))
	for _, err := range []error{
		raw.applyQueue(&spec.Queue{Name: invalidUTF8}),
		raw.applyQueue(&spec.Queue{Name: "q", Submit: &spec.Access{Users: invalidList}}),
		raw.applyQueue(&spec.Queue{Name: "q", Admin: &spec.Access{Groups: invalidList}}),
		raw.applyQueue(&spec.Queue{Name: "q", Max: &spec.Quota{Amounts: map[string]int64{invalidUTF8: 1}}}),
		raw.applyConfig(func(config *spec.Config) { config.Rules = []*spec.Rule{{Queue: invalidUTF8}} }),
		raw.applyConfig(func(config *spec.Config) {
			config.Rules = []*spec.Rule{{Queue: "default", Match: &spec.Access{Users: invalidList}}}
		}),
	} {
		assertRejected(t, err, codes.Internal, "invalid UTF-8") // gRPC's code for a message that cannot be decoded
	}

	assertInvalid("the app is missing", raw.submitApp(nil))
	assertInvalid("nonzero amount of cpu", raw.submitApp(&spec.App{Master: &spec.Master{}}))
	assertInvalid("must be a hello", raw.attachMaster(&api.MasterRequest{}))
	assertInvalid("empty session ID", raw.attachMaster(raw.newHello("")))
	assertInvalid("must have a command", raw.sendUpdate(&spec.Update{Starts: []*spec.Start{{}}}))
	assertInvalid("node name", raw.joinNode(nil, ""))
	assertInvalid("at least one queue", getError(api.NewQueuesClient(raw.adminConn).Apply(raw.ctx, &api.VersionedConfig{})))
	assertInvalid("node_expiry", raw.applyConfig(func(config *spec.Config) { config.Settings = nil }))
	assertInvalid("is too large", raw.applyQueue(&spec.Queue{Name: "q", Max: &spec.Quota{Amounts: map[string]int64{"cpu": math.MaxInt64}}}))
	assertInvalid("exceeds the limit", raw.sendAsk(&spec.Ask{Key: "k", Resources: newCPUResources(1), Total: math.MaxUint64}))
	assertInvalid("the deadline must be", getError(nodes.Drain(raw.ctx, &api.DrainRequest{Node: "n", GraceMs: math.MaxInt64})))
	assertInvalid("too many bytes",
		raw.sendUpdate(&spec.Update{Checkpoint: make([]byte, spec.MaxCheckpointBytes+1)}),
		raw.submitApp(&spec.App{Files: []*spec.File{{Name: "f", Content: make([]byte, spec.MaxFileBytes+1)}}}),
		getFirstRecvError(apps.Logs(raw.ctx, &api.LogsRequest{App: raw.app, Task: new(strings.Repeat("x", spec.MaxTextBytes+1))})))
	longID := metadata.AppendToOutgoingContext(raw.ctx, api.RequestIDHeader, strings.Repeat("x", spec.MaxRequestIDBytes+1))
	assertInvalid(api.RequestIDHeader, getError(apps.Submit(longID, &api.SubmitRequest{App: &spec.App{}})))
	assertRejected(t, raw.submitApp(&spec.App{Name: strings.Repeat("x", api.MaxMessageBytes)}), codes.ResourceExhausted, "larger than max")
	assertRejected(t, raw.adminConn.Invoke(raw.ctx, api.Queues_Apply_FullMethodName, encodeNestedQueues(3_000_000), &emptypb.Empty{}), codes.Internal, "recursion")

	finalIndex := getAppliedIndex()

	// An invalid exit is sanitized instead of rejected, because its container could otherwise never
	// end.
	master := submitApp(t, c.Client, &spec.App{})
	master.requestContainers(t, "n", 1, newTask())
	task := agent.waitForOrders(t, 1)[0].task.ToProto()
	agent.disconnect()
	stream := must(api.NewAgentsClient(raw.agentConn).Join(raw.ctx))(t)
	require.NoError(t, stream.Send(&api.NodeNews{Hello: &api.NodeHello{Node: newNodeSpec("n", newCPUResources(1)), Incarnation: "first"}}))
	require.NoError(t, stream.Send(&api.NodeNews{Exits: []*spec.TaskExit{
		{}, {Task: task}, {Task: task, Exit: &spec.Exit{Code: 1, Message: invalidUTF8, LastOutput: make([]byte, 1<<20)}},
	}}))
	master.waitForCounts(t, 1, 1)
	assert.Equal(t, "caf\uFFFD", master.reports[0].Exit.Message)
	assert.Len(t, master.reports[0].Exit.LastOutput, spec.MaxMessageBytes)

	leaderName := must(api.NewClusterClient(raw.adminConn).Describe(raw.ctx, &api.DescribeRequest{}))(t).Name
	c.Process(leaderName).Kill()
	for _, command := range readLoggedCommands(t, c.Dir(leaderName), initialIndex+1, finalIndex) {
		// The leader logs these by itself, on timers.
		assert.True(t, command.GetSyncClock() != nil || command.GetSetDivergence() != nil, "an invalid request logged %v", command)
	}
	require.NoError(t, c.Start(leaderName)) // the cleanup verifies every replica
}

// readLoggedCommands returns the commands in entries firstIndex to lastIndex of the log of the stopped
// server in dir.
func readLoggedCommands(t *testing.T, dir string, firstIndex, lastIndex uint64) (commands []*record.Command) {
	t.Helper()
	store := must(raftboltdb.NewBoltStore(filepath.Join(dir, "raft.db")))(t)
	defer func() { require.NoError(t, store.Close()) }()
	for index := firstIndex; index <= lastIndex; index++ {
		var log raft.Log
		require.NoError(t, store.GetLog(index, &log))
		if log.Type == raft.LogCommand {
			var entry record.Entry
			require.NoError(t, entry.UnmarshalVT(log.Data[:len(log.Data)-crc32.Size]))
			commands = append(commands, entry.Commands...)
		}
	}
	return commands
}

// encodeNestedQueues returns a VersionedConfig whose queues are nested depth levels deep. It writes
// the encoding in reverse, innermost message first, to take linear time.
func encodeNestedQueues(depth int) *emptypb.Empty {
	var encoded []byte
	for _, field := range append(slices.Repeat([]protowire.Number{14}, depth), 2, 1) {
		length := len(encoded)
		encoded = protowire.AppendVarint(protowire.AppendTag(encoded, field, protowire.BytesType), uint64(length))
		slices.Reverse(encoded[length:])
	}
	slices.Reverse(encoded)
	message := &emptypb.Empty{}
	message.ProtoReflect().SetUnknown(encoded)
	return message
}
