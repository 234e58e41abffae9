package localcluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"sync"

	"github.com/bobbin-sched/bobbin/rpc/identity"
)

// Isolate simulates a network partition: it blocks all traffic between the server name and its
// peers until Reconnect, without closing connections. Clients can still reach the server. It
// requires Options.Relayed. name may also be an agent, after RestartAgentWithRelays.
func (c *Cluster) Isolate(name string) { c.relayNetwork.setIsolated(name) }

// StallNextTransfer blocks the next connection that delivers more than byteLimit to the server name,
// until Reconnect. Other connections are unaffected. The returned channel receives the name of the
// sending server. It requires Options.Relayed.
func (c *Cluster) StallNextTransfer(name string, byteLimit int) <-chan string {
	n := c.relayNetwork
	n.mu.Lock()
	defer n.mu.Unlock()
	n.pendingStall = &transferStall{receiver: name, byteLimit: byteLimit, byteCounts: map[net.Conn]int{}, sender: make(chan string, 1)}
	return n.pendingStall.sender
}

// Reconnect ends the partition, and resumes a stalled transfer. Blocked data is delivered late, as TCP
// would deliver it.
func (c *Cluster) Reconnect() { c.relayNetwork.setIsolated("") }

// RestartUnrelayedServers restarts, one at a time, the servers that started before one of their
// peers joined. Such a server dials that peer directly, so Isolate could not block the connection.
func (c *Cluster) RestartUnrelayedServers(ctx context.Context) error {
	for _, name := range c.Servers {
		if c.relayNetwork.hasRelaysToAllPeers(name, c.Servers) {
			continue
		}
		if err := c.Process(name).Terminate(); err != nil {
			return err
		}
		if err := c.Start(name); err != nil {
			return err
		}
		if err := c.WaitUntilReady(ctx); err != nil {
			return err
		}
	}
	return nil
}

// RestartAgentWithRelays makes the agent name connect to the current servers through relays. Its tasks
// keep running. It requires Options.Relayed.
func (c *Cluster) RestartAgentWithRelays(ctx context.Context, name string) error {
	c.mu.Lock()
	relayedServers, err := c.relayNetwork.createRelays(name, c.Config.Servers)
	c.mu.Unlock()
	if err != nil {
		return err
	}
	c.Process(name).Kill()
	if err := identity.SaveServers(c.AgentFile(name), relayedServers); err != nil {
		return err
	}
	if err := c.Start(name); err != nil {
		return err
	}
	return c.WaitUntilReady(ctx)
}

// A relayNetwork has one TCP relay from each server to each of its peers, and from some agents to each server.
type relayNetwork struct {
	mu           sync.Mutex
	relays       map[route]*relay
	processes    map[string]*Process // the most recently started process of each name
	isolated     string              // the isolated process, or empty
	pendingStall *transferStall
	stalledConn  net.Conn
	unblocked    sync.Cond // broadcast when isolated changes or stalledConn is cleared
}

// A transferStall counts the bytes that each connection delivers to receiver, until one exceeds
// byteLimit.
type transferStall struct {
	receiver   string
	byteLimit  int
	byteCounts map[net.Conn]int
	sender     chan string
}

type route struct{ from, to string }

// A relay accepts connections at address, and forwards them to target.
type relay struct {
	address, target string
	listener        net.Listener // nil while the target server is down
}

func newRelayNetwork() *relayNetwork {
	n := &relayNetwork{relays: map[route]*relay{}, processes: map[string]*Process{}}
	n.unblocked.L = &n.mu
	return n
}

// buildRouteFlags returns the flags that make the server name dial members through relays.
func (n *relayNetwork) buildRouteFlags(name string, members []identity.Member) (flags []string, err error) {
	peers, err := n.createRelays(name, members)
	for _, peer := range peers {
		flags = append(flags, "--route="+peer.Name+"="+peer.Address)
	}
	return flags, err
}

// createRelays creates the missing relays from the process name to members. It returns the members other
// than name, with the addresses of those relays.
func (n *relayNetwork) createRelays(name string, members []identity.Member) (peers []identity.Member, _ error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, peer := range members {
		rt := route{name, peer.Name}
		if peer.Name == name {
			continue
		}
		if n.relays[rt] == nil {
			listener, err := n.listenOnUnusedPortLocked(members)
			if err != nil {
				return nil, err
			}
			n.relays[rt] = &relay{listener.Addr().String(), peer.Address, listener}
			go n.acceptConnections(listener, rt, peer.Address)
		}
		peers = append(peers, identity.Member{Name: peer.Name, Address: n.relays[rt].address})
	}
	return peers, nil
}

// listenOnUnusedPortLocked listens on a free port, skipping those of servers and relays, which are
// free only while a server is down.
func (n *relayNetwork) listenOnUnusedPortLocked(members []identity.Member) (net.Listener, error) {
	for {
		listener, err := listenOnFreePort()
		if err != nil {
			return nil, err
		}
		address := listener.Addr().String()
		inUse := slices.ContainsFunc(members, func(m identity.Member) bool { return m.Address == address })
		for _, r := range n.relays {
			inUse = inUse || r.address == address
		}
		if !inUse {
			return listener, nil
		}
		_ = listener.Close()
	}
}

// trackProcess keeps the relays to p listening exactly while p runs, because peers detect a crash
// by a refused connection.
func (n *relayNetwork) trackProcess(p *Process) (err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.processes[p.Name] = p
	go func() {
		<-p.Exited()
		n.mu.Lock()
		defer n.mu.Unlock()
		if n.processes[p.Name] == p {
			n.closeListenersLocked(func(rt route) bool { return rt.to == p.Name })
		}
	}()
	for rt, r := range n.relays {
		if rt.to == p.Name && r.listener == nil {
			if r.listener, err = net.Listen("tcp", r.address); err != nil {
				return fmt.Errorf("relaying to %s: %w", p.Name, err)
			}
			go n.acceptConnections(r.listener, rt, r.target)
		}
	}
	return nil
}

func (n *relayNetwork) closeListenersLocked(matches func(route) bool) {
	for rt, r := range n.relays {
		if matches(rt) && r.listener != nil {
			_ = r.listener.Close()
			r.listener = nil
		}
	}
}

// removeServer deletes the relays from and to the server name.
func (n *relayNetwork) removeServer(name string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	isAffected := func(rt route) bool { return rt.from == name || rt.to == name }
	n.closeListenersLocked(isAffected)
	maps.DeleteFunc(n.relays, func(rt route, _ *relay) bool { return isAffected(rt) })
}

// close closes all listeners. Open connections end when the servers exit.
func (n *relayNetwork) close() {
	n.setIsolated("")
	n.mu.Lock()
	defer n.mu.Unlock()
	n.closeListenersLocked(func(route) bool { return true })
}

// hasRelaysToAllPeers reports whether the server name has a relay to each of the other servers.
func (n *relayNetwork) hasRelaysToAllPeers(name string, servers []string) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return !slices.ContainsFunc(servers, func(peer string) bool { return peer != name && n.relays[route{name, peer}] == nil })
}

func (n *relayNetwork) setIsolated(name string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.isolated, n.stalledConn = name, nil
	n.unblocked.Broadcast()
}

// waitUntilConnected blocks while either end of rt is isolated.
func (n *relayNetwork) waitUntilConnected(rt route) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for n.isolated == rt.from || n.isolated == rt.to {
		n.unblocked.Wait()
	}
}

// waitWhileStalled counts byteCount bytes that were read from conn on rt, and blocks if they trigger
// the pending stall.
func (n *relayNetwork) waitWhileStalled(conn net.Conn, rt route, byteCount int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if stall := n.pendingStall; stall != nil && stall.receiver == rt.to {
		if stall.byteCounts[conn] += byteCount; stall.byteCounts[conn] > stall.byteLimit {
			n.pendingStall, n.stalledConn = nil, conn
			stall.sender <- rt.from
		}
	}
	for n.stalledConn == conn {
		n.unblocked.Wait()
	}
}

func (n *relayNetwork) acceptConnections(listener net.Listener, rt route, target string) {
	for {
		inbound, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err == nil {
			go n.forwardConnection(inbound, rt, target)
		}
	}
}

func (n *relayNetwork) forwardConnection(inbound net.Conn, rt route, target string) {
	n.waitUntilConnected(rt)
	outbound, err := net.Dial("tcp", target)
	if err != nil {
		_ = inbound.Close()
		return
	}
	copyAndClose := func(dst, src net.Conn, direction route) {
		_, _ = io.Copy(dst, blockingReader{src, n, direction}) // any error ends the connection
		_ = dst.Close()
	}
	go copyAndClose(outbound, inbound, rt)
	copyAndClose(inbound, outbound, route{rt.to, rt.from})
}

// A blockingReader delays the result of each read, including EOF, while its route is partitioned or
// its connection is stalled.
type blockingReader struct {
	conn    net.Conn
	network *relayNetwork
	route   route
}

func (r blockingReader) Read(p []byte) (int, error) {
	byteCount, err := r.conn.Read(p)
	r.network.waitUntilConnected(r.route)
	r.network.waitWhileStalled(r.conn, r.route, byteCount)
	return byteCount, err
}
