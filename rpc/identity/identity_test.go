package identity

import (
	"crypto/tls"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func newAuthority(t *testing.T) Authority {
	t.Helper()
	authority, err := NewAuthority()
	require.NoError(t, err)
	return authority
}

func issueCredential(t *testing.T, a Authority, id Identity, hosts ...string) Credential {
	t.Helper()
	credential, err := a.Issue(id, hosts...)
	require.NoError(t, err)
	return credential
}

// performHandshake connects client to server, and returns the client's identity as the server sees it.
func performHandshake(t *testing.T, server, client Credential) (Identity, error) {
	t.Helper()
	serverTLS, err := server.TLSConfig()
	require.NoError(t, err)
	clientTLS, err := client.TLSConfig()
	require.NoError(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer func() { _ = listener.Close() }()
	clientConn, err := net.Dial("tcp", listener.Addr().String())
	require.NoError(t, err)
	defer func() { _ = clientConn.Close() }()
	serverConn, err := listener.Accept()
	require.NoError(t, err)
	defer func() { _ = serverConn.Close() }()

	clientErr := make(chan error)
	go func() { clientErr <- tls.Client(clientConn, clientTLS).Handshake() }()
	accepted := tls.Server(serverConn, serverTLS)
	if err := errors.Join(accepted.Handshake(), <-clientErr); err != nil {
		return Identity{}, err
	}
	return FromCertificate(accepted.ConnectionState().PeerCertificates[0])
}

func TestIdentityRoundTripsThroughCertificate(t *testing.T) {
	root := newAuthority(t)
	issuer, err := root.NewIntermediate()
	require.NoError(t, err)
	server := issueCredential(t, root, Identity{Role: Server, Name: "s1"})
	for _, authority := range []Authority{root, issuer} {
		for _, id := range []Identity{
			{Role: Server, Name: "s2"},
			{Role: Agent, Name: "w-*"},
			{Role: Admin, Name: "ann@example.com"},
			{Role: User, Name: "bob", Groups: []string{"warehouse", "ml", "data"}},
			ForMaster(17, 204),
		} {
			credential := issueCredential(t, authority, id)
			peerID, err := performHandshake(t, server, credential)
			require.NoError(t, err)
			assert.Equal(t, id, peerID)
			ownID, err := credential.Identity()
			require.NoError(t, err)
			assert.Equal(t, id, ownID)
		}
	}
}

func TestCertificateFromAnotherClusterIsRejected(t *testing.T) {
	localCA, foreignCA := newAuthority(t), newAuthority(t)
	server, foreignClient := issueCredential(t, localCA, Identity{Role: Server, Name: "s1"}), issueCredential(t, foreignCA, Identity{Role: Admin, Name: "ann"})
	_, err := performHandshake(t, server, foreignClient)
	require.ErrorContains(t, err, "unknown authority")
	foreignClient.CA = localCA.CA
	_, err = performHandshake(t, server, foreignClient)
	require.ErrorContains(t, err, "unknown authority")
}

func TestClientRejectsListenerWithoutServerRole(t *testing.T) {
	root := newAuthority(t)
	agent := issueCredential(t, root, Identity{Role: Agent, Name: ServerName}, ServerName)
	_, err := performHandshake(t, agent, issueCredential(t, root, Identity{Role: User, Name: "ann"}))
	require.ErrorContains(t, err, ServerName)
}

func TestServerCertificateIsValidForItsHosts(t *testing.T) {
	pair, err := issueCredential(t, newAuthority(t), Identity{Role: Server, Name: "s1"}, "127.0.0.1", "localhost").parseKeyPair()
	require.NoError(t, err)
	require.NoError(t, errors.Join(pair.Leaf.VerifyHostname("127.0.0.1"), pair.Leaf.VerifyHostname("localhost")))
}

func TestLeafCannotIssueAndAuthorityHasNoRole(t *testing.T) {
	root := newAuthority(t)
	_, err := Authority(issueCredential(t, root, Identity{Role: Admin, Name: "ann"})).Issue(Identity{Role: Admin, Name: "bob"})
	require.ErrorContains(t, err, "does not belong to a certificate authority")
	_, err = Credential(root).Identity()
	require.ErrorContains(t, err, "no Bobbin role")
}

func TestMayRun(t *testing.T) {
	assert.True(t, Identity{Role: Agent, Name: "w1"}.MayRunNode("w1"))
	assert.False(t, Identity{Role: Agent, Name: "w1"}.MayRunNode("w10"))
	assert.True(t, Identity{Role: Agent, Name: "w*"}.MayRunNode("w10"))
	assert.False(t, Identity{Role: Agent, Name: "w*"}.MayRunNode("x1"))
	assert.False(t, Identity{Role: Admin, Name: "w1"}.MayRunNode("w1"))
}

func newTestConfig(t *testing.T) Config {
	t.Helper()
	root := newAuthority(t)
	return Config{Servers: []Member{{"s1", "127.0.0.1:7001"}}, Credential: issueCredential(t, root, Identity{Role: Server, Name: "s1"}), Issuer: &root}
}

func TestSavedConfigIsPrivateAndRoundTrips(t *testing.T) {
	config, path := newTestConfig(t), filepath.Join(t.TempDir(), "server.yaml")
	require.NoError(t, os.WriteFile(path, nil, 0o644))
	require.NoError(t, config.Save(path))
	info, err := os.Stat(path)
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode())

	text, err := os.ReadFile(path)
	require.NoError(t, err)
	for _, saved := range []string{string(text), "\ufeff" + strings.ReplaceAll(string(text), "\n", "\r\n")} {
		require.NoError(t, os.WriteFile(path, []byte(saved), 0o600))
		loaded, err := Load(path)
		require.NoError(t, err)
		assert.Equal(t, config, loaded)
	}
}

func TestLoadReportsWhyConfigIsInvalid(t *testing.T) {
	path := filepath.Join(t.TempDir(), "client.yaml")
	for expectedError, invalidate := range map[string]func(*Config){
		"lists no servers":     func(c *Config) { c.Servers = nil },
		"missing port":         func(c *Config) { c.Servers[0].Address = "localhost" },
		"not a valid key pair": func(c *Config) { c.Key = c.Issuer.Key },
		"ca contains no":       func(c *Config) { c.CA = "" },
	} {
		config := newTestConfig(t)
		invalidate(&config)
		require.NoError(t, config.Save(path))
		_, err := Load(path)
		require.ErrorContains(t, err, expectedError)
	}
	for _, text := range []string{"", "queues: [{name: a}]", "\x00"} {
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		_, err := Load(path)
		require.ErrorContains(t, err, path+" is not a Bobbin configuration")
	}
}
