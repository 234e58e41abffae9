// Package ratelimit bounds what each caller may use of a server: its call rate, its open calls, the
// bytes buffered for it, and its part of the leader's proposal queue. docs/limits.md lists the
// values for users.
//
// Every admitted call is registered with its caller's usage until Call.End, which is also how a
// revocation finds the calls to cancel.
package ratelimit

import (
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

// callerLimits are the limits that apply to one CallerUsage.
type callerLimits struct {
	callsPerSecond   int
	maxOpenCalls     int // including streams
	maxBufferedBytes int // in messages that wait for the leader, or for the client to read them
	proposals        proposalLimits
}

// burstSeconds is the burst size of the call rate limit, as a multiple of callsPerSecond.
const burstSeconds = 4

var (
	userLimits    = callerLimits{callsPerSecond: 500, maxOpenCalls: 4096, maxBufferedBytes: 64 << 20, proposals: proposalLimits{maxRequests: 32, maxBytes: 1 << 20}}
	mastersLimits = callerLimits{callsPerSecond: 2000, maxOpenCalls: 16_384, maxBufferedBytes: 64 << 20, proposals: proposalLimits{maxRequests: 256, maxBytes: 1 << 20}}
	nodeLimits    = callerLimits{callsPerSecond: 5000, maxOpenCalls: 4096, maxBufferedBytes: 64 << 20, proposals: proposalLimits{maxRequests: 256, maxBytes: 1 << 20}}
	// privilegedLimits apply to administrators, servers and fleets (agents with a wildcard name). They
	// must let all the nodes or masters of a cluster reconnect at once after a failover.
	privilegedLimits = callerLimits{callsPerSecond: 100_000, maxOpenCalls: 400_000, maxBufferedBytes: 512 << 20, proposals: proposalLimits{maxRequests: 16_384, maxBytes: 32 << 20}}
)

// A CallerUsage tracks what one identity currently uses of this server. All the managed masters of
// a user share one, so that submitting more apps does not raise the user's limits.
type CallerUsage struct {
	name          string // as shown in errors
	limits        callerLimits
	callRate      *rate.Limiter
	bufferedBytes atomic.Int64

	mu        sync.Mutex
	openCalls map[*Call]struct{}
}

// A Limiter holds the usage of every caller of a server. The zero value is ready to use.
type Limiter struct {
	// Entries are never removed. There is at most one for each name that has a certificate.
	usages lazyMap[string, *CallerUsage]
}

// Usages iterates over the usage of every caller that has made a call.
func (l *Limiter) Usages(yield func(*CallerUsage) bool) { l.usages.values(yield) }

func (l *Limiter) getUsage(id identity.Identity, state *fsm.State) *CallerUsage {
	name, limits := id.String(), privilegedLimits
	switch {
	case id.Role == identity.User:
		limits = userLimits
	case id.Role == identity.Agent && !strings.HasSuffix(id.Name, "*"):
		limits = nodeLimits
	case id.Role == identity.Master:
		name, limits = "the masters of unknown apps", mastersLimits
		if app := state.App(fsm.AppID(id.AppID())); app != nil {
			name = "the masters of " + app.User
		}
	}
	return l.usages.getOrCreate(name, func() *CallerUsage {
		callRate := rate.NewLimiter(rate.Limit(limits.callsPerSecond), burstSeconds*limits.callsPerSecond)
		return &CallerUsage{name: name, limits: limits, callRate: callRate, openCalls: map[*Call]struct{}{}}
	})
}

// revokedCloseDelay is how long a revoked caller has to read the error before its connection is
// closed.
const revokedCloseDelay = time.Second

// CancelRevokedCalls cancels the open calls whose certificates are revoked in state.
func (u *CallerUsage) CancelRevokedCalls(state *fsm.State) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for call := range u.openCalls {
		if err := call.caller.CheckNotRevoked(state); err != nil {
			call.cancel(err)
			// Only closing the connection unblocks a handler that is in Send or Recv.
			if conn := call.caller.Conn; conn != nil {
				time.AfterFunc(revokedCloseDelay, func() { _ = conn.Close() })
			}
		}
	}
}
