package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/bobbin-sched/bobbin/rpc/identity"
)

// outageReportDelay is how long the client must have no leader before it calls Options.OnOutage.
const outageReportDelay = 2 * time.Second

// reportOutages calls Options.OnOutage at the start and end of each outage, until the client closes.
func (c *Client) reportOutages() {
	for c.ctx.Err() == nil {
		// noTimeout makes this wait for the full delay even if every connection has failed.
		// Otherwise a call that fails immediately would also be reported as waiting.
		delayCtx, cancel := context.WithTimeout(c.ctx, outageReportDelay)
		session, err := c.waitForLeader(delayCtx, noTimeout)
		cancel()
		if err != nil {
			session, err = c.waitForLeader(c.ctx, 0)
		}
		if err != nil && c.ctx.Err() == nil {
			c.options.OnOutage(err)
			if session, err = c.waitForLeader(c.ctx, noTimeout); err == nil {
				c.options.OnOutage(nil)
			}
		}
		if err == nil {
			<-session.ctx.Done()
		}
	}
}

// newOutageError returns an error that explains why no leader is known and lists the connection
// state of each server.
func (c *Client) newOutageError() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	var serverStates []string
	var validityErr *identity.ValidityError
	connectedCount, certificateErrorCount := 0, 0
	for _, server := range c.servers {
		state := "does not respond"
		switch cause, isValidityErr := errors.AsType[*identity.ValidityError](server.err); {
		case server.lastLeadership != nil:
			connectedCount++
			state = "is up"
		case isValidityErr:
			if validityErr == nil || cause.IsClockSkew && !validityErr.IsClockSkew {
				validityErr = cause
			}
			state = "failed: " + cause.Error()
		case server.err != nil:
			var isCertificateError bool
			if state, isCertificateError = describeConnectionError(server.err); isCertificateError {
				certificateErrorCount++
			}
		}
		serverStates = append(serverStates, fmt.Sprintf("%s (%s) %s", server.Name, server.Address, state))
	}
	code, summary := codes.Unavailable, "the cluster has no leader; it needs a quorum (a majority of its servers, running and connected to each other)"
	switch {
	case connectedCount == 0 && validityErr != nil:
		// A wrong clock can be corrected, so it must not make an agent give up.
		if !validityErr.IsClockSkew {
			code = codes.Unauthenticated
		}
		return &Error{status.New(code, validityErr.Error())}
	case connectedCount == 0 && certificateErrorCount > 0:
		code, summary = codes.Unauthenticated, "the certificate in this configuration was rejected; check that it was issued for this cluster"
	case connectedCount == 0:
		summary = "no server is reachable; check that the cluster is running"
	case c.isLeaderUnreachableLocked():
		summary = "the reachable servers report a leader that is unreachable from this machine; check the network connection to it"
	}
	return &Error{status.New(code, summary+": "+strings.Join(serverStates, "; "))}
}

// isLeaderUnreachableLocked reports whether a connected server names a disconnected one as leader.
func (c *Client) isLeaderUnreachableLocked() bool {
	return slices.ContainsFunc(c.servers, func(leader *serverConn) bool {
		return leader.lastLeadership == nil &&
			slices.ContainsFunc(c.servers, func(server *serverConn) bool { return server.lastLeadership.GetLeader() == leader.Name })
	})
}

// describeConnectionError returns a description of err that is worded to follow a server's name.
// It matches on the message because gRPC preserves only the text of the underlying error.
func describeConnectionError(err error) (description string, isCertificateError bool) {
	message := status.Convert(err).Message()
	switch {
	case strings.Contains(message, "unknown authority"), strings.Contains(message, "unknown certificate authority"):
		return "belongs to another cluster", true
	case strings.Contains(message, "connection refused"):
		return "refuses connections", false
	}
	return "failed: " + message, false
}
