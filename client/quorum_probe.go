package client

import (
	"context"
	"errors"
	"net"
	"syscall"

	"github.com/bobbin-sched/bobbin/rpc/api"
)

// ProbeNoQuorum reports whether a majority of the servers refuse connections, or answer that they have
// no leader. No leader can commit anything then. A server that does not respond before ctx ends proves
// nothing, because it may be serving others behind a partition.
//
// It sends nothing while a majority of the servers report a leader on their streams.
func (c *Client) ProbeNoQuorum(ctx context.Context) bool {
	// The streams only select the servers to probe. After a partition they are stale for 15 s.
	var probes []func(context.Context) bool
	c.mu.Lock()
	majority := len(c.servers)/2 + 1
	for _, server := range c.servers {
		if server.lastLeadership == nil {
			probes = append(probes, server.probeRefusal)
		} else if server.lastLeadership.Leader == "" {
			probes = append(probes, server.probeNoLeader)
		}
	}
	c.mu.Unlock()
	if len(probes) < majority {
		return false
	}

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	results := make(chan bool, len(probes))
	for _, probe := range probes {
		go func() { results <- probe(ctx) }()
	}
	confirmedCount := 0
	for range probes {
		if <-results {
			confirmedCount++
		}
		if confirmedCount == majority {
			return true
		}
	}
	return false
}

// probeRefusal makes its own connection, because gRPC repeats an old error while it reconnects.
func (s *serverConn) probeRefusal(ctx context.Context) bool {
	conn, err := (&net.Dialer{}).DialContext(ctx, "tcp", s.Address)
	if err == nil {
		_ = conn.Close()
	}
	return errors.Is(err, syscall.ECONNREFUSED)
}

func (s *serverConn) probeNoLeader(ctx context.Context) bool {
	info, err := api.NewClusterClient(s.conn).Describe(ctx, &api.DescribeRequest{})
	return err == nil && info.Leader == ""
}
