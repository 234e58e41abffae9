package rpc_test

import (
	"crypto/tls"
	"crypto/x509"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/status"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/deploy/deploytest"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

func TestIdentities(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	t.Run("revoke a user", c.testRevokeUser)
	t.Run("administrators revoke each other concurrently", c.testMutualRevocation)
	t.Run("revoke a user with keep_apps", c.testKeepApps)
	t.Run("revoke a node", c.testRevokeNode)
	t.Run("private fields are hidden from other users", c.testPrivateFieldsHidden)
	t.Run("a server renews its certificate", c.testServerRenewal)
}

func dialWithConfig(t *testing.T, config identity.Config) *client.Client {
	t.Helper()
	configClient := must(client.Dial(config, client.Options{CallTimeout: deploytest.Timeout}))(t)
	t.Cleanup(configClient.Close)
	return configClient
}

// assertRevoked waits until every server rejects the certificate in config.
func (c testCluster) assertRevoked(t *testing.T, config identity.Config) {
	t.Helper()
	for _, server := range c.Servers {
		conn := c.dialServer(t, server, credentials.NewTLS(must(config.TLSConfig())(t)))
		deploytest.WaitUntil(t, func(collect *assert.CollectT) {
			assert.ErrorContains(collect, getError(api.NewClusterClient(conn).Describe(t.Context(), &api.DescribeRequest{})), "has been revoked")
		})
	}
	require.ErrorIs(t, getError(dialWithConfig(t, config).Nodes.List(newTimeoutContext(t), &api.ListNodesRequest{})), client.ErrRevoked)
}

func (c testCluster) testRevokeUser(t *testing.T) {
	ctx := newTimeoutContext(t)
	enrolledConfig, offlineConfig := must(c.Client.Enroll(ctx, ann))(t), must(c.IssueConfig(identity.Identity{Role: identity.Admin, Name: "ann"}))(t)
	master, unaffected := submitApp(t, dialWithConfig(t, enrolledConfig), &spec.App{}), submitApp(t, c.Dial(t, bob), &spec.App{})
	var streams []api.Cluster_WatchLeaderClient
	for _, server := range c.Servers {
		stream := must(api.NewClusterClient(c.dialServer(t, server, c.issueCredentials(t, ann))).WatchLeader(ctx, &api.WatchLeaderRequest{}))(t)
		must(stream.Recv())(t)
		streams = append(streams, stream)
	}
	assertRejected(t, getError(dialWithConfig(t, offlineConfig).Identities.Revoke(ctx, &api.RevokeRequest{Name: "ann"})), codes.PermissionDenied, "their own name")

	response := must(c.Client.Identities.Revoke(ctx, &api.RevokeRequest{Name: "ann"}))(t)
	assert.EqualValues(t, 1, response.AppsKilled)
	for _, stream := range streams {
		var err error
		for err == nil {
			_, err = stream.Recv()
		}
		assertRejected(t, err, codes.Unauthenticated, "has been revoked")
	}
	assert.Equal(t, "killed because ann was revoked", c.getApp(t, master.App).Info.Message)
	assert.False(t, c.getApp(t, unaffected.App).Info.State.Ended())

	reenrolledConfig := must(c.Client.Enroll(ctx, ann))(t)
	for _, server := range c.Servers {
		c.Process(server).Kill()
	}
	c.Restart(t)
	c.assertRevoked(t, enrolledConfig)
	c.assertRevoked(t, offlineConfig)
	submitApp(t, dialWithConfig(t, reenrolledConfig), &spec.App{})
	must(c.Client.Identities.Revoke(ctx, &api.RevokeRequest{Name: "ann"}))(t)
	c.assertRevoked(t, reenrolledConfig)
}

func (c testCluster) testMutualRevocation(t *testing.T) {
	ctx, results := newTimeoutContext(t), make(chan error)
	for name, other := range map[string]string{"ida": "ivo", "ivo": "ida"} {
		conn := c.dialLeader(t, identity.Identity{Role: identity.Admin, Name: name})
		go func() {
			results <- getError(api.NewIdentitiesClient(conn).Revoke(ctx, &api.RevokeRequest{Name: other}))
		}()
	}
	assert.ElementsMatch(t, []codes.Code{codes.OK, codes.Unauthenticated}, []codes.Code{status.Code(<-results), status.Code(<-results)})
}

func (c testCluster) testKeepApps(t *testing.T) {
	ctx, resources := newTimeoutContext(t), &spec.Resources{Named: map[string]int64{"license": 1}}
	agent, kim := c.startAgent(t, "home", resources), c.Dial(t, newUserIdentity("kim"))
	app := must(kim.Apps.Submit(ctx, &api.SubmitRequest{App: &spec.App{Master: &spec.Master{Resources: resources, Task: newTask()}}}))(t).App
	master := c.Dial(t, identity.ForMaster(app, agent.waitForOrders(t, 1)[0].task.Container))
	waitResult := make(chan error)
	go func() { waitResult <- getError(kim.Apps.Wait(ctx, &api.WaitRequest{App: app})) }()

	must(c.Client.Identities.Revoke(ctx, &api.RevokeRequest{Name: "kim", KeepApps: true}))(t)
	require.ErrorIs(t, <-waitResult, client.ErrRevoked)
	must(master.Attach(ctx, app))(t).Close()

	must(c.Client.Identities.Revoke(ctx, &api.RevokeRequest{Name: "kim"}))(t)
	must(c.Client.Apps.Wait(ctx, &api.WaitRequest{App: app}))(t)
	assertRejected(t, getError(master.Attach(ctx, app)), codes.Aborted, "another master")
	assertRejected(t, getError(master.Nodes.List(ctx, &api.ListNodesRequest{})), codes.PermissionDenied, "not that app's current master")
}

func (c testCluster) testRevokeNode(t *testing.T) {
	ctx := newTimeoutContext(t)
	config := must(c.Client.Enroll(ctx, newAgentIdentity("web-*")))(t)
	agent := &fakeAgent{Node: client.NewNode(newNodeSpec("web-1", newCPUResources(1)), "first"), client: dialWithConfig(t, config)}
	agent.joinCluster(t)
	renewed := config
	renewed.Cert = must(agent.client.RenewCertificate(ctx, nil))(t)
	assert.Equal(t, must(config.Identity())(t), must(renewed.Identity())(t))

	assertRejected(t, getError(c.Client.Identities.Revoke(ctx, &api.RevokeRequest{Node: true, Name: "web-1"})), codes.FailedPrecondition, "the fleet 'web-*'")
	assert.False(t, must(c.Client.Identities.Revoke(ctx, &api.RevokeRequest{Node: true, Name: "web-*"}))(t).Unknown)
	require.ErrorIs(t, getError(agent.client.RenewCertificate(ctx, nil)), client.ErrRevoked)
	for _, server := range c.Servers {
		conn := c.dialServer(t, server, credentials.NewTLS(must(renewed.TLSConfig())(t)))
		deploytest.WaitUntil(t, func(collect *assert.CollectT) {
			assert.ErrorContains(collect, getError(api.NewIdentitiesClient(conn).Renew(ctx, &api.RenewRequest{})), "has been revoked")
		})
	}

	// Revoking a node does not affect a user of the same name.
	must(c.Client.Identities.Revoke(ctx, &api.RevokeRequest{Node: true, Name: "bob"}))(t)
	submitApp(t, c.Dial(t, bob), &spec.App{})
}

func (c testCluster) testPrivateFieldsHidden(t *testing.T) {
	ctx, other := newTimeoutContext(t), c.Dial(t, newUserIdentity("eve"))
	c.startAgent(t, "plain", newCPUResources(1))
	master := submitApp(t, c.Dial(t, bob), &spec.App{Name: "secret", Files: []*spec.File{{Name: "secret"}}})
	master.requestContainers(t, "plain", 1, &spec.Task{Name: "secret", Command: []string{"secret"}, Env: map[string]string{"secret": "secret"}})
	master.waitForCounts(t, 1, 0)
	assert.Equal(t, "secret", c.getApp(t, master.App).Info.Name)
	for _, response := range []string{
		must(other.Apps.List(ctx, &api.ListAppsRequest{}))(t).String(),
		must(other.Apps.Get(ctx, &api.GetAppRequest{App: master.App}))(t).String(),
		must(other.Apps.ListContainers(ctx, &api.ListContainersRequest{App: master.App}))(t).String(),
	} {
		assert.NotEmpty(t, response)
		assert.NotContains(t, response, "secret")
	}
}

func (c testCluster) testServerRenewal(t *testing.T) {
	const lifetime = 3 * time.Second
	name := c.Servers[0]
	c.Process(name).Kill()
	path := filepath.Join(c.Dir(name), "server.yaml")
	config := must(identity.Load(path))(t)
	config.Cert = must(config.Issuer.Renew(must(config.TLSConfig())(t).Certificates[0].Leaf, lifetime))(t)
	require.NoError(t, config.Save(path))
	original := must(config.TLSConfig())(t).Certificates[0].Leaf
	c.Restart(t)

	tlsConfig := must(c.Config.TLSConfig())(t)
	tlsConfig.NextProtos = []string{"h2"}
	var presented *x509.Certificate
	deploytest.WaitUntil(t, func(collect *assert.CollectT) {
		conn := must(tls.Dial("tcp", c.getAddress(name), tlsConfig))(collect)
		defer func() { _ = conn.Close() }()
		presented = conn.ConnectionState().PeerCertificates[0]
		assert.Greater(collect, presented.NotAfter, original.NotAfter)
		assert.NoError(collect, getError(os.Stat(filepath.Join(c.Dir(name), identity.RenewedFile))))
	})
	assert.Equal(t, lifetime, identity.CertificateLifetime(presented))
	assert.NoError(t, presented.VerifyHostname("127.0.0.1"))
}
