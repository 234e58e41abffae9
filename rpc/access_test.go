package rpc_test

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/deploy/deploytest"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

func TestAccess(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	t.Run("each method accepts only its roles", c.testRoleMatrix)
	t.Run("users cannot access each other's apps", c.testUserIsolation)
	t.Run("masters and agents are limited to their own app and node", c.testMasterAndAgentIsolation)
	t.Run("a follower redirects to the leader", c.testFollowerRedirect)
	t.Run("Raft connections require the server role", c.testRaftRequiresServerRole)
}

const allRoles = "admin user master agent server"

var expectedRoles = map[string]string{
	"/bobbin.v1.Cluster/WatchLeader": allRoles,
	"/bobbin.v1.Cluster/Describe":    allRoles,
	"/bobbin.v1.Cluster/Status":      "admin user",
	"/bobbin.v1.Cluster/Mark":        "admin",
	"/bobbin.v1.Cluster/Audit":       "admin",

	"/bobbin.v1.Cluster/AddServer":    "admin",
	"/bobbin.v1.Cluster/RemoveServer": "admin",
	"/bobbin.v1.Cluster/StepDown":     "admin",
	"/bobbin.v1.Cluster/Backup":       "admin",

	"/bobbin.v1.Apps/Submit":         "admin user",
	"/bobbin.v1.Apps/List":           "admin user",
	"/bobbin.v1.Apps/Kill":           "admin user",
	"/bobbin.v1.Apps/Move":           "admin user",
	"/bobbin.v1.Apps/Attach":         "admin user master",
	"/bobbin.v1.Apps/Get":            "admin user master",
	"/bobbin.v1.Apps/ListContainers": "admin user master",
	"/bobbin.v1.Apps/ListEnded":      "admin user master",
	"/bobbin.v1.Apps/Wait":           "admin user master",
	"/bobbin.v1.Apps/Why":            "admin user master",
	"/bobbin.v1.Apps/WriteInput":     "admin user master",
	"/bobbin.v1.Apps/Logs":           "admin user master",

	"/bobbin.v1.Queues/List":      "admin user",
	"/bobbin.v1.Queues/GetConfig": "admin",
	"/bobbin.v1.Queues/Apply":     "admin",

	"/bobbin.v1.Nodes/List":   "admin user master",
	"/bobbin.v1.Nodes/Get":    "admin user",
	"/bobbin.v1.Nodes/Drain":  "admin",
	"/bobbin.v1.Nodes/Resize": "admin",
	"/bobbin.v1.Nodes/Remove": "admin",
	"/bobbin.v1.Nodes/Offer":  "admin",

	"/bobbin.v1.Events/List":   "admin user",
	"/bobbin.v1.Events/Follow": "admin user",

	"/bobbin.v1.Tasks/List":          "admin user master",
	"/bobbin.v1.Tasks/GetSubmission": "admin user",

	"/bobbin.v1.Usage/Get": "admin user",

	"/bobbin.v1.Identities/Enrol":     "admin",
	"/bobbin.v1.Identities/Revoke":    "admin",
	"/bobbin.v1.Identities/ListUsers": "admin",
	"/bobbin.v1.Identities/Renew":     "agent",

	"/bobbin.v1.Suspensions/ListPending": "admin",
	"/bobbin.v1.Suspensions/Confirm":     "admin",

	"/bobbin.v1.Authorities/StartRotation":  "admin",
	"/bobbin.v1.Authorities/InstallIssuer":  "admin",
	"/bobbin.v1.Authorities/GetRotation":    "admin",
	"/bobbin.v1.Authorities/FinishRotation": "admin",
	"/bobbin.v1.Authorities/Reissue":        "admin user agent",

	"/bobbin.v1.Agents/Join":            "agent",
	"/bobbin.v1.Agents/AckInput":        "agent",
	"/bobbin.v1.Agents/PutOutput":       "agent",
	"/bobbin.v1.Agents/GetFile":         "agent",
	"/bobbin.v1.Agents/GetMasterConfig": "agent",

	"/bobbin.v1.Yarn/GetToken":    "admin user master",
	"/bobbin.v1.Yarn/GetPassword": "agent",
	"/bobbin.v1.Yarn/Relay":       "agent",

	"/grpc.health.v1.Health/Check":                                   allRoles,
	"/grpc.health.v1.Health/List":                                    allRoles,
	"/grpc.health.v1.Health/Watch":                                   allRoles,
	"/grpc.reflection.v1.ServerReflection/ServerReflectionInfo":      allRoles,
	"/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo": allRoles,
}

// listServedMethods lists the server's methods using gRPC reflection.
func listServedMethods(t *testing.T, conn *grpc.ClientConn) (names []string) {
	t.Helper()
	stream := must(grpc_reflection_v1.NewServerReflectionClient(conn).ServerReflectionInfo(newTimeoutContext(t)))(t)
	require.NoError(t, stream.Send(&grpc_reflection_v1.ServerReflectionRequest{
		MessageRequest: &grpc_reflection_v1.ServerReflectionRequest_ListServices{},
	}))
	for _, service := range must(stream.Recv())(t).GetListServicesResponse().GetService() {
		require.NoError(t, stream.Send(&grpc_reflection_v1.ServerReflectionRequest{
			MessageRequest: &grpc_reflection_v1.ServerReflectionRequest_FileContainingSymbol{FileContainingSymbol: service.Name},
		}))
		assert.NotEmpty(t, must(stream.Recv())(t).GetFileDescriptorResponse().GetFileDescriptorProto(), service.Name)
		methods := must(protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(service.Name)))(t).(protoreflect.ServiceDescriptor).Methods()
		for i := range methods.Len() {
			names = append(names, "/"+service.Name+"/"+string(methods.Get(i).Name()))
		}
	}
	return names
}

// callWithEmptyRequest sends one empty request to a unary or streaming method, and waits for one
// response.
func callWithEmptyRequest(ctx context.Context, conn *grpc.ClientConn, method string) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, method)
	if err != nil {
		return err
	}
	_, _ = stream.SendMsg(&emptypb.Empty{}), stream.CloseSend() // RecvMsg returns any error
	return stream.RecvMsg(&emptypb.Empty{})
}

func (c testCluster) testRoleMatrix(t *testing.T) {
	require.ElementsMatch(t, slices.Collect(maps.Keys(expectedRoles)), listServedMethods(t, c.dialLeader(t, admin)))
	ctx := newTimeoutContext(t)
	for _, id := range []identity.Identity{admin, ann, identity.ForMaster(1, 1), newAgentIdentity("*"), {Role: identity.Server, Name: "spare"}} {
		conn := c.dialLeader(t, id)
		for method, roles := range expectedRoles {
			err := callWithEmptyRequest(ctx, conn, method)
			if method == api.Cluster_StepDown_FullMethodName && err == nil {
				conn = c.dialLeader(t, id) // reconnects to the new leader
			}
			if !slices.Contains(strings.Fields(roles), string(id.Role)) {
				assertRejected(t, err, codes.PermissionDenied, id.String()+" may not call "+method)
				continue
			}
			if strings.HasPrefix(method, "/bobbin.v1.Yarn/") {
				assertRejected(t, err, codes.FailedPrecondition, "YARN's protocol is disabled")
				continue
			}
			assert.Contains(t, []codes.Code{codes.OK, codes.InvalidArgument, codes.NotFound, codes.Aborted}, status.Code(err), "%s as %s: %v", method, id, err)
		}
	}

	anonymous := must(c.Config.TLSConfig())(t)
	anonymous.Certificates, anonymous.GetClientCertificate = nil, nil
	foreign := must(must(must(identity.NewAuthority())(t).Issue(admin))(t).TLSConfig())(t)
	foreign.RootCAs = anonymous.RootCAs
	for description, transport := range map[string]credentials.TransportCredentials{
		"no TLS": insecure.NewCredentials(), "no certificate": credentials.NewTLS(anonymous), "another cluster's certificate": credentials.NewTLS(foreign),
	} {
		conn := c.dialServer(t, c.getStatus(t).Leader, transport)
		for method := range expectedRoles {
			assert.Equal(t, codes.Unavailable, status.Code(callWithEmptyRequest(ctx, conn, method)), "%s with %s", method, description)
		}
	}
}

func readLogs(ctx context.Context, caller *client.Client, app uint64) (text string, err error) {
	err = caller.StreamLogs(ctx, &api.LogsRequest{App: app}, func(page *api.LogsResponse) error {
		for _, output := range page.Output {
			text += string(output.Data)
		}
		return nil
	})
	return text, err
}

func (c testCluster) testUserIsolation(t *testing.T) {
	c.updateConfig(t, func(config *spec.Config) {
		config.Queues[0].Admin = &spec.Access{Groups: []string{"ops"}}
		config.Queues = append(config.Queues, &spec.Queue{Name: "private", Submit: &spec.Access{Users: []string{"bob"}}})
	})
	ctx, owner, other := newTimeoutContext(t), c.Dial(t, ann), c.Dial(t, bob)
	agent, master := c.startAgent(t, "shared", newCPUResources(1)), submitApp(t, owner, &spec.App{})
	master.requestContainers(t, "shared", 1, newTask())
	agent.ReportExit(agent.waitForOrders(t, 1)[0].task, &spec.Exit{Code: 1, LastOutput: []byte("a secret")})
	master.waitForCounts(t, 1, 1)

	assertRejected(t, getError(other.Attach(ctx, master.App)), codes.PermissionDenied, "which belongs to ann")
	assertRejected(t, getError(readLogs(ctx, other, master.App)), codes.PermissionDenied, "which belongs to ann")
	assertRejected(t, getError(other.Apps.Kill(ctx, &api.KillRequest{App: master.App})), codes.PermissionDenied, "which belongs to ann")
	assertRejected(t, getError(other.Apps.Move(ctx, &api.MoveRequest{App: master.App, Queue: "private"})), codes.PermissionDenied, "which belongs to ann")
	assertRejected(t, getError(owner.Apps.Move(ctx, &api.MoveRequest{App: master.App, Queue: "private"})), codes.PermissionDenied, "may not submit")
	assertRejected(t, getError(owner.Submit(ctx, &spec.App{Queue: "private"})), codes.PermissionDenied, "may not submit")
	assert.Equal(t, "hello\n", must(readLogs(ctx, owner, master.App))(t))

	// A queue administrator may kill the queue's apps, but may not read their output.
	operator := c.Dial(t, identity.Identity{Role: identity.User, Name: "oli", Groups: []string{"ops"}})
	assertRejected(t, getError(readLogs(ctx, operator, master.App)), codes.PermissionDenied, "which belongs to ann")
	must(operator.Apps.Kill(ctx, &api.KillRequest{App: master.App}))(t)
	require.EqualError(t, master.Finish(ctx, nil), "the app was killed by oli")

	ownerView := must(owner.Apps.Get(ctx, &api.GetAppRequest{App: master.App}))(t)
	assert.Contains(t, ownerView.String(), "a secret")
	publicView := must(other.Apps.Get(ctx, &api.GetAppRequest{App: master.App}))(t)
	assert.Equal(t, "ann", publicView.Info.User)
	assert.Empty(t, publicView.Incidents)
	assert.Empty(t, publicView.Info.Message)
}

func (c testCluster) testMasterAndAgentIsolation(t *testing.T) {
	ctx, owner := newTimeoutContext(t), c.Dial(t, ann)
	homeAgent, otherAgent := c.startAgent(t, "home", &spec.Resources{Named: map[string]int64{"license": 1}}), c.Dial(t, newAgentIdentity("away"))
	app := must(owner.Apps.Submit(ctx, &api.SubmitRequest{App: &spec.App{
		Master: &spec.Master{Resources: &spec.Resources{Named: map[string]int64{"license": 1}}, Task: newTask()},
		Files:  []*spec.File{{Name: "input", Content: []byte("text")}},
	}}))(t).App
	task, digest := homeAgent.waitForOrders(t, 1)[0].task, sha256.Sum256([]byte("text"))

	fileRequest, configRequest := &api.GetFileRequest{Task: task.ToProto(), Sha256: digest[:]}, &api.GetMasterConfigRequest{Task: task.ToProto()}
	assertRejected(t, getError(otherAgent.Agents.GetFile(ctx, fileRequest)), codes.PermissionDenied, "no task on its node")
	assertRejected(t, getError(otherAgent.Agents.GetMasterConfig(ctx, configRequest)), codes.PermissionDenied, "no task on its node")
	assertRejected(t, otherAgent.ServeNode(ctx, client.NewNode(newNodeSpec("home", nil), "other"), nil, nil), codes.PermissionDenied, `run the node "home"`)
	assert.Equal(t, "text", string(must(homeAgent.client.Agents.GetFile(ctx, fileRequest))(t).Content))

	var config identity.Config
	require.NoError(t, yaml.Unmarshal(must(homeAgent.client.Agents.GetMasterConfig(ctx, configRequest))(t).Config, &config))
	assert.Nil(t, config.Issuer)
	masterClient := must(client.Dial(config, client.Options{CallTimeout: deploytest.Timeout}))(t)
	defer masterClient.Close()
	must(masterClient.Attach(ctx, app))(t).Close()

	otherApp := submitApp(t, owner, &spec.App{}).App
	for _, err := range []error{
		getError(masterClient.Apps.Get(ctx, &api.GetAppRequest{App: otherApp})),
		getError(masterClient.Apps.ListContainers(ctx, &api.ListContainersRequest{App: otherApp})),
		getError(masterClient.Apps.Wait(ctx, &api.WaitRequest{App: otherApp})),
		getError(masterClient.Apps.Why(ctx, &api.WhyRequest{App: otherApp})),
		getError(readLogs(ctx, masterClient, otherApp)),
	} {
		assertRejected(t, err, codes.PermissionDenied, "not that app's current master")
	}
	assertRejected(t, getError(masterClient.Attach(ctx, otherApp)), codes.Aborted, "another master")

	// A master's credential is invalid after its attempt has ended.
	homeAgent.ReportExit(task, &spec.Exit{Code: 1})
	homeAgent.waitForOrders(t, 3)
	assertRejected(t, getError(masterClient.Attach(ctx, app)), codes.Aborted, "another master")
	assertRejected(t, getError(masterClient.Apps.Get(ctx, &api.GetAppRequest{App: app})), codes.PermissionDenied, "not that app's current master")
}

func (c testCluster) testFollowerRedirect(t *testing.T) {
	ctx, leader := newTimeoutContext(t), c.getStatus(t).Leader
	for _, server := range c.Servers {
		conn := c.dialServer(t, server, c.issueCredentials(t, ann))
		health := must(grpc_health_v1.NewHealthClient(conn).Check(ctx, &grpc_health_v1.HealthCheckRequest{}))(t)
		assert.Equal(t, grpc_health_v1.HealthCheckResponse_SERVING, health.Status)
		if server == leader {
			continue
		}
		apps := api.NewAppsClient(conn)
		for _, err := range []error{
			getError(apps.List(ctx, &api.ListAppsRequest{})),
			getError(apps.Submit(ctx, &api.SubmitRequest{App: &spec.App{}})),
			getFirstRecvError(apps.Logs(ctx, &api.LogsRequest{})),
		} {
			assertRejected(t, err, codes.Unavailable, leader+" at "+c.getAddress(leader))
			details := status.Convert(err).Details()
			require.Len(t, details, 1)
			assert.Equal(t, leader, details[0].(*api.Leadership).Leader)
		}
	}
}

func (c testCluster) testRaftRequiresServerRole(t *testing.T) {
	for i, id := range []identity.Identity{admin, newAgentIdentity(c.Servers[0]), identity.ForMaster(1, 1)} {
		tlsConfig := must(must(c.IssueConfig(id))(t).TLSConfig())(t)
		tlsConfig.NextProtos = []string{"bobbin-raft/1"}
		// Retry, because a server logs at most one rejected connection per second.
		deploytest.WaitUntil(t, func(collect *assert.CollectT) {
			conn := must(tls.Dial("tcp", c.getAddress(c.Servers[i]), tlsConfig))(collect)
			defer func() { _ = conn.Close() }()
			require.NoError(collect, conn.SetDeadline(time.Now().Add(deploytest.Timeout)))
			require.ErrorIs(collect, getError(conn.Read(make([]byte, 1))), io.EOF)
			assert.Contains(collect, must(c.ReadLog(c.Servers[i]))(collect), id.String()+" may not use the Raft protocol")
		})
	}
}
