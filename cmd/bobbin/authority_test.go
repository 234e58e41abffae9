package main

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/deploy/deploytest"
	"github.com/bobbin-sched/bobbin/deploy/localcluster"
	"github.com/bobbin-sched/bobbin/rpc/identity"
	"github.com/bobbin-sched/bobbin/rpc/serverdir"
)

// An authorityTest is a cluster in which a user runs a detached job and a foreground job on one node.
// The first leader signs both of their certificates.
type authorityTest struct {
	*deploytest.Cluster
	dir string
}

func (a authorityTest) joinPath(name string) string { return filepath.Join(a.dir, name) }

func (a authorityTest) loadConfig(t *testing.T, name string) identity.Config {
	t.Helper()
	config, err := identity.Load(a.joinPath(name))
	require.NoError(t, err)
	return config
}

// listAppsAs runs "bobbin app list" with a temporary copy of credential.
func (a authorityTest) listAppsAs(t *testing.T, credential identity.Credential) deploytest.Result {
	t.Helper()
	path := filepath.Join(t.TempDir(), "config.yaml")
	require.NoError(t, identity.Config{Servers: a.Config.Servers, Credential: credential}.Save(path))
	return a.Run(t, "--config", path, "app", "list")
}

func issueCredential(t *testing.T, authority identity.Authority, role identity.Role, name string) identity.Credential {
	t.Helper()
	credential, err := authority.Issue(identity.Identity{Role: role, Name: name})
	require.NoError(t, err)
	return credential
}

// isRaftAccepted reports whether server passes a connection with credential on to Raft, which answers
// a handshake of zeros with its own.
func isRaftAccepted(t *testing.T, server identity.Member, credential identity.Credential) bool {
	t.Helper()
	config, err := credential.TLSConfig()
	require.NoError(t, err)
	config.NextProtos = []string{"bobbin-raft/1"}
	conn, err := tls.Dial("tcp", server.Address, config)
	require.NoError(t, err)
	defer func() { _ = conn.Close() }()
	require.NoError(t, conn.SetDeadline(time.Now().Add(deploytest.Timeout)))
	_, _ = conn.Write(make([]byte, 66)) // a rejection also fails the read
	_, err = io.ReadFull(conn, make([]byte, 1))
	return err == nil
}

// listenAs completes TLS handshakes with credential until the test ends, and returns its address.
func listenAs(t *testing.T, credential identity.Credential) string {
	t.Helper()
	config, err := credential.TLSConfig()
	require.NoError(t, err)
	config.NextProtos = []string{"h2"}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_ = tls.Server(conn, config).Handshake() // the client reports the outcome
			_ = conn.Close()
		}
	}()
	return listener.Addr().String()
}

func TestServerRemovalAndAuthorityRotation(t *testing.T) {
	t.Parallel()
	a := authorityTest{deploytest.Start(t, localcluster.Options{}), t.TempDir()}
	for _, name := range []string{"ann", "bob", "idle"} {
		a.MustRun(t, "user", "add", name, "--out", a.joinPath(name))
	}
	a.MustRun(t, "node", "add", "n1", "--out", a.joinPath("n1"))
	startAgent := func() (stop func()) {
		agent := a.NewCommand(t, "agent", "--dev", "--config", a.joinPath("n1"), "--dir", a.joinPath("agent"), "--resources", "cpu=8,memory=8GiB")
		require.NoError(t, agent.Start())
		return func() {
			require.NoError(t, agent.Process.Signal(os.Interrupt))
			require.NoError(t, agent.Wait())
		}
	}
	stopAgent := startAgent()
	task := fmt.Sprintf("echo >> %s; until [ -e %s ]; do sleep 0.1; done", a.joinPath("starts"), a.joinPath("done"))
	a.MustRun(t, "--config", a.joinPath("ann"), "run", "--detach", "--", "sh", "-c", task)
	var runLog bytes.Buffer
	foreground := a.NewCommand(t, "--config", a.joinPath("ann"), "run", "--", "sh", "-c", task)
	foreground.Stderr = &runLog
	require.NoError(t, foreground.Start())
	requireTwoStarts := func(t require.TestingT) {
		starts, _ := os.ReadFile(a.joinPath("starts"))
		require.Equal(t, "\n\n", string(starts))
	}
	deploytest.WaitUntil(t, func(collect *assert.CollectT) { requireTwoStarts(collect) })

	require.True(t, t.Run("removal revokes the server's keys", a.testRemoval))
	require.True(t, t.Run("rotation retires the old authority", a.testRotation))

	// Every client must reconnect to a new leader, under the new authority alone.
	a.KillLeader(t)
	a.Restart(t)
	require.NoError(t, os.WriteFile(a.joinPath("done"), nil, 0o600))
	require.NoError(t, foreground.Wait(), &runLog)
	a.MustRun(t, "app", "wait", "app-1")
	requireTwoStarts(t)

	// The agent's configuration file still has the old certificate.
	stopAgent()
	defer startAgent()()
	a.MustRun(t, "--config", a.joinPath("ann"), "run", "--detach", "--", "true")
	a.MustRun(t, "app", "wait", "app-3")
	a.MustRun(t, "cluster", "verify")
}

func (a authorityTest) testRemoval(t *testing.T) {
	leader, err := a.FindLeader(t.Context())
	require.NoError(t, err)
	removed, _, err := serverdir.LoadConfig(a.Dir(leader.Name))
	require.NoError(t, err)
	member := a.Config.Servers[(slices.Index(a.Servers, leader.Name)+1)%len(a.Servers)]
	unrecorded := issueCredential(t, *removed.Issuer, identity.Admin, "eve")
	require.Zero(t, a.listAppsAs(t, unrecorded).Code)
	require.True(t, isRaftAccepted(t, member, removed.Credential))

	_, err = a.ReplaceServer(t.Context(), leader.Name)
	require.NoError(t, err)

	for _, credential := range []identity.Credential{
		unrecorded,
		issueCredential(t, *removed.Issuer, identity.Admin, "admin"),
		issueCredential(t, *removed.Issuer, identity.User, "ann"),
		issueCredential(t, *removed.Issuer, identity.Agent, "n1"),
		issueCredential(t, *removed.Issuer, identity.Master, "1.1"),
	} {
		requireFailure(t, a.listAppsAs(t, credential), "signed by a server that is no longer in the cluster")
	}
	requireFailure(t, a.listAppsAs(t, removed.Credential), "has been removed")
	a.MustRun(t, "--config", a.joinPath("bob"), "status") // bob's first connection

	otherMember := issueCredential(t, *removed.Issuer, identity.Server, member.Name)
	assert.False(t, isRaftAccepted(t, member, otherMember))
	assert.False(t, isRaftAccepted(t, member, issueCredential(t, *removed.Issuer, identity.Server, "stranger")))
	for _, credential := range []identity.Credential{removed.Credential, otherMember} {
		config := a.loadConfig(t, "bob")
		config.Servers = []identity.Member{{Name: member.Name, Address: listenAs(t, credential)}}
		require.NoError(t, config.Save(a.joinPath("misdirected")))
		requireFailure(t, a.Run(t, "--config", a.joinPath("misdirected"), "app", "list"), "a server that was removed")
	}
}

func (a authorityTest) testRotation(t *testing.T) {
	oldAuthority, err := a.LoadAuthority()
	require.NoError(t, err)
	require.NoError(t, oldAuthority.Save(a.joinPath("authority.yaml")))
	oldBob := a.loadConfig(t, "bob").Credential
	requireFailure(t, a.Run(t, "cluster", "rotate", "finish"), "no rotation is in progress")

	a.MustRun(t, "cluster", "rotate", "start")
	newAuthority, err := a.LoadAuthority()
	require.NoError(t, err)
	a.MustRun(t, "cluster", "rotate", "start")
	repeated, err := a.LoadAuthority()
	require.NoError(t, err)
	require.Equal(t, newAuthority, repeated)
	requireFailure(t, a.Run(t, "cluster", "rotate", "start", "--dir", a.dir), "has been replaced")

	a.MustRun(t, "--config", a.joinPath("bob"), "status")
	deploytest.WaitUntil(t, func(collect *assert.CollectT) {
		requireJSONFields(collect, `{"in_progress": true, "pending_servers": [], "pending": ["user idle"], "rotated": ["node n1", "user admin", "user ann", "user bob"]}`,
			decodeJSON[jsonObject](collect, a.MustRun(t, "cluster", "rotate", "status", "-o", "json")))
	})
	requireFailure(t, a.Run(t, "cluster", "rotate", "finish"), "would lock out user idle")
	assert.Contains(t, a.MustRun(t, "cluster", "rotate", "finish", "--force"), "user idle")

	a.MustRun(t, "--config", a.joinPath("bob"), "status")
	oldRoot := identity.Authority(oldAuthority.Credential)
	for _, credential := range []identity.Credential{
		oldBob, a.loadConfig(t, "idle").Credential, issueCredential(t, oldRoot, identity.Admin, "admin"), issueCredential(t, oldRoot, identity.Master, "1.1"),
	} {
		requireFailure(t, a.listAppsAs(t, credential), "has been retired")
	}
	member := a.Config.Servers[0]
	oldServer := issueCredential(t, oldRoot, identity.Server, member.Name)
	deploytest.WaitUntil(t, func(collect *assert.CollectT) {
		assert.False(collect, isRaftAccepted(t, a.Config.Servers[1], oldServer))
	})
	config := a.loadConfig(t, "bob")
	config.Servers = []identity.Member{{Name: member.Name, Address: listenAs(t, oldServer)}}
	require.NoError(t, config.Save(a.joinPath("misdirected")))
	requireFailure(t, a.Run(t, "--config", a.joinPath("misdirected"), "app", "list"), "belongs to another cluster")
	a.MustRun(t, "--config", a.NewConfigFile(t, identity.Identity{Role: identity.User, Name: "new"}), "status")
}
