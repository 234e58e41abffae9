package raftnode

import (
	"net"
	"sync"
)

// A freezableConn blocks while its node is frozen, so its peer sees silence and no error.
type freezableConn struct {
	net.Conn
	frozenNodes *sync.Map
	node        string
}

func (c freezableConn) waitUntilThawed() {
	if thawed, isFrozen := c.frozenNodes.Load(c.node); isFrozen {
		<-thawed.(chan struct{})
	}
}

func (c freezableConn) Read(p []byte) (int, error) {
	defer c.waitUntilThawed()
	return c.Conn.Read(p)
}

func (c freezableConn) Write(p []byte) (int, error) {
	c.waitUntilThawed()
	return c.Conn.Write(p)
}

// freezeNode blocks all network I/O of a node, and omits it from c.nodes, until thaw is called or
// the test ends.
func (c *testCluster) freezeNode(name string) (thaw func()) {
	node, thawed := c.nodes[name], make(chan struct{})
	c.frozenNodes.Store(name, thawed)
	delete(c.nodes, name)
	thaw = sync.OnceFunc(func() {
		c.frozenNodes.Delete(name)
		close(thawed)
		c.nodes[name] = node
	})
	c.Cleanup(thaw)
	return thaw
}
