package listener

import (
	"context"
	"crypto/x509"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/raftnode"
	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

// An openPolicy accepts every certificate from its roots.
type openPolicy []*x509.Certificate

func (p openPolicy) ListRoots() []*x509.Certificate                       { return p }
func (openPolicy) CheckPeer(context.Context, *identity.Chain) error       { return nil }
func (openPolicy) MayStayConnected(context.Context, *identity.Chain) bool { return true }

// A logChannel receives the lines of a log, and drops them when it is full.
type logChannel chan string

func (c logChannel) Write(line []byte) (int, error) {
	select {
	case c <- string(line):
	default:
	}
	return len(line), nil
}

func TestClockSkewIsDistinguishedFromExpiry(t *testing.T) {
	const day = 24 * time.Hour
	authority, err := identity.NewAuthority()
	require.NoError(t, err)
	bundle, err := identity.ParseBundle(authority.CA)
	require.NoError(t, err)
	issueCredential := func(role identity.Role, name string) identity.Credential {
		credential, err := authority.Issue(identity.Identity{Role: role, Name: name})
		require.NoError(t, err)
		return credential
	}
	startServer := func(name string, clockOffset time.Duration) (*Mux, identity.Member, logChannel) {
		log := make(logChannel, 100)
		m, err := NewMux(Options{
			Credential: issueCredential(identity.Server, name), Policy: openPolicy(bundle.ListActive()),
			Logger: hclog.New(&hclog.LoggerOptions{Output: log}), OnReject: func() {},
		})
		require.NoError(t, err)
		m.TLSConfig.Time = func() time.Time { return time.Now().Add(clockOffset) }
		require.NoError(t, m.Listen("127.0.0.1:0"))
		t.Cleanup(m.Close)
		return m, identity.Member{Name: name, Address: m.tcpListener.Addr().String()}, log
	}
	callStatus := func(server identity.Member, credential identity.Credential) error {
		c, err := client.Dial(identity.Config{Servers: []identity.Member{server}, Credential: credential}, client.Options{})
		require.NoError(t, err)
		defer c.Close()
		_, err = c.Cluster.Status(t.Context(), &api.StatusRequest{})
		return err
	}

	for _, offset := range []time.Duration{-3 * day, 400 * day} {
		skewed, skewedMember, log := startServer("s1", offset)
		err := callStatus(skewedMember, issueCredential(identity.Agent, "n1"))
		assert.Regexp(t, `^clock skew: this machine's clock reads \S+, and that of server s1 reads \S+; synchronize`, err.Error())
		assert.Equal(t, codes.Unavailable, status.Code(err), "an agent must keep waiting")
		assert.Eventually(t, func() bool {
			return len(log) > 0 && strings.Contains(<-log, "and that of agent n1 reads")
		}, 10*time.Second, time.Millisecond)

		_, correctMember, _ := startServer("s2", 0)
		_, err = skewed.DialPeer(t.Context(), raftnode.Member(correctMember))
		require.ErrorContains(t, err, "clock skew: this machine's clock reads "+time.Now().Add(offset).UTC().Format("2006"))
	}

	_, member, _ := startServer("s1", 0)
	expired := issueCredential(identity.Agent, "n1")
	config, err := expired.TLSConfig()
	require.NoError(t, err)
	expired.Cert, err = authority.Renew(config.Certificates[0].Leaf, -time.Hour)
	require.NoError(t, err)
	err = callStatus(member, expired)
	assert.Regexp(t, "^the certificate of agent n1 expired at .*`bobbin node add`", err.Error())
	assert.Equal(t, codes.Unauthenticated, status.Code(err))
}
