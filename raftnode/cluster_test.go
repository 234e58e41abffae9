package raftnode

import (
	"context"
	"fmt"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

const testClusterID = "test"

// A testCluster runs nodes in the test's process, with real files and loopback TCP. The members are
// named s0, s1 and so on, and each one's Raft address is its name.
type testCluster struct {
	*testing.T
	dirs  map[string]string // data directories, by name
	nodes map[string]*Node  // running nodes, by name
	// listenAddresses maps the name of each running node to its TCP address. A node gets a new port
	// at every start, because another test may have taken its previous one.
	listenAddresses sync.Map
	// slowReader, if set, names the node that is slow to read from its outgoing connections.
	slowReader atomic.Pointer[string]
	// oldServers holds the names of the nodes that appear to their peers to support only fsm.Version1.
	oldServers sync.Map
	// frozenNodes maps the name of each frozen node to a channel that is closed when it thaws.
	frozenNodes sync.Map
}

func newTestCluster(t *testing.T, size int) *testCluster {
	t.Helper()
	c := &testCluster{T: t, dirs: map[string]string{}, nodes: map[string]*Node{}}
	var members []Member
	for i := range size {
		members = append(members, Member{fmt.Sprint("s", i), fmt.Sprint("s", i)})
	}
	for _, member := range members {
		c.createDir(member.Name, BootstrapConfig{ClusterID: testClusterID, InitialMembers: members})
	}
	t.Cleanup(func() {
		for name := range c.nodes {
			c.crashNode(name)
		}
	})
	for _, member := range members {
		require.NoError(t, c.startNode(member.Name))
	}
	return c
}

// newFormat1Cluster returns a cluster whose only member, s0, is stopped and has a copy of
// testdata/format-1 as its data directory.
func newFormat1Cluster(t *testing.T) *testCluster {
	t.Helper()
	c := newTestCluster(t, 0)
	c.dirs["s0"] = t.TempDir()
	require.NoError(t, os.CopyFS(c.dirs["s0"], os.DirFS("testdata/format-1")))
	return c
}

// createDir gives the named node a new data directory.
func (c *testCluster) createDir(name string, bootstrap BootstrapConfig) {
	c.Helper()
	c.dirs[name] = c.TempDir()
	require.NoError(c, Create(c.dirs[name], bootstrap))
}

// A testListener replaces mutual TLS: the first line of each connection is the dialer's name.
type testListener struct {
	net.Listener
	name        string
	frozenNodes *sync.Map
}

// Addr returns the node's name, which Raft advertises as its address.
func (l testListener) Addr() net.Addr { return &net.UnixAddr{Name: l.name} }

func (l testListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	peerConn := PeerConn{Conn: freezableConn{conn, l.frozenNodes, l.name}}
	if err == nil {
		_, _ = fmt.Fscanln(conn, &peerConn.Name) // if this fails, so does the handshake
	}
	return peerConn, err
}

// A delayableConn delays each Read beyond electionTimeout while dialer is the cluster's slowReader.
type delayableConn struct {
	net.Conn
	cluster *testCluster
	dialer  string
}

func (c delayableConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if slowReader := c.cluster.slowReader.Load(); slowReader != nil && *slowReader == c.dialer {
		time.Sleep(3 * electionTimeout)
	}
	return n, err
}

func (c *testCluster) startNode(name string) error {
	node, err := Open(Options{
		Name: name, Dir: c.dirs[name], Logger: hclog.NewNullLogger(), OnChange: func(fsm.Changes) {},
		Listen: func() (net.Listener, error) {
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			if err == nil {
				c.listenAddresses.Store(name, listener.Addr().String())
			}
			return testListener{listener, name, &c.frozenNodes}, err
		},
		Dial: func(ctx context.Context, peer Member) (PeerConn, error) {
			address, ok := c.listenAddresses.Load(peer.Address)
			if !ok {
				return PeerConn{}, syscall.ECONNREFUSED
			}
			conn, err := new(net.Dialer).DialContext(ctx, "tcp", address.(string))
			if err == nil {
				fmt.Fprintln(conn, name)
			}
			version := fsm.MaxSupportedVersion
			if _, isOld := c.oldServers.Load(peer.Name); isOld {
				version = fsm.Version1
			}
			return PeerConn{Conn: delayableConn{freezableConn{conn, &c.frozenNodes, name}, c, name}, Name: peer.Name, Version: version}, err
		},
	})
	if err == nil {
		c.nodes[name] = node
	}
	return err
}

// crashNode stops a node without a leadership transfer.
func (c *testCluster) crashNode(name string) {
	c.listenAddresses.Delete(name)
	c.nodes[name].stop(errClosed)
	_ = c.nodes[name].Close()
	delete(c.nodes, name)
}

// waitForFatalError waits for a node to stop itself, and returns the cause.
func (c *testCluster) waitForFatalError(name string) error {
	c.Helper()
	c.waitUntil(func(t *assert.CollectT) { require.Error(t, c.nodes[name].ctx.Err()) })
	return c.nodes[name].Close()
}

// waitUntil retries check until it passes.
func (c *testCluster) waitUntil(check func(*assert.CollectT)) {
	c.Helper()
	require.EventuallyWithT(c, check, time.Minute, 2*time.Millisecond)
}

func (c *testCluster) waitForLeader() (name string, proposer *Proposer) {
	c.Helper()
	c.waitUntil(func(t *assert.CollectT) {
		for nodeName, node := range c.nodes {
			if leadership := node.getLeadership(); leadership.Proposer != nil {
				name, proposer = nodeName, leadership.Proposer
			}
		}
		require.NotNil(t, proposer)
	})
	return name, proposer
}

// pickFollower returns the name of any running node other than the leader.
func (c *testCluster) pickFollower() string {
	leader, _ := c.waitForLeader()
	for name := range c.nodes {
		if name != leader {
			return name
		}
	}
	return ""
}

// commitCommand proposes command to the current leader, and retries until that succeeds.
func (c *testCluster) commitCommand(command *record.Command) {
	c.Helper()
	c.waitUntil(func(t *assert.CollectT) {
		_, proposer := c.waitForLeader()
		require.NoError(t, proposer.Propose(c.Context(), func(speculative *SpeculativeState) error {
			_, err := speculative.Execute(command)
			return err
		}))
	})
}

// newSubmitCommand returns a command that submits an app with one file of fileBytes bytes.
func newSubmitCommand(requestID string, fileBytes int) *record.Command {
	app := &spec.App{Queue: "default", Files: []*spec.File{{Name: "f", Content: make([]byte, fileBytes)}}}
	return &record.Command{Request: requestID, Op: &record.Command_Submit{Submit: &record.Submit{App: app}}}
}

// waitForConvergence requires every running node to have the same state at a new checkpoint, and
// returns that state.
func (c *testCluster) waitForConvergence() (state *fsm.State) {
	c.Helper()
	c.waitUntil(func(t *assert.CollectT) {
		_, proposer := c.waitForLeader()
		index, err := proposer.CreateCheckpoint(c.Context())
		require.NoError(t, err)
		state = nil
		for _, node := range c.nodes {
			checkpoint, err := node.AwaitCheckpoint(c.Context(), index)
			require.NoError(t, err)
			if state != nil {
				require.Equal(c, state.Digest(), checkpoint.Digest()) // on c, so that divergence is not retried
			}
			state = checkpoint
		}
	})
	return state
}
