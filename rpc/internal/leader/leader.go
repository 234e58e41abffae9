// Package leader holds the in-memory state that RPC handlers share during one leadership term, and
// submits their proposals within each caller's limits.
//
// None of that state is replicated. Every term gets a new Leader, which fills up as agents and masters
// reconnect, and whose goroutine stops when the term ends.
package leader

import (
	"context"
	"sync"

	"github.com/hashicorp/go-hclog"

	"github.com/bobbin-sched/bobbin/internal/wait"
	"github.com/bobbin-sched/bobbin/raftnode"
	"github.com/bobbin-sched/bobbin/rpc/internal/liveness"
	"github.com/bobbin-sched/bobbin/rpc/internal/logrelay"
	"github.com/bobbin-sched/bobbin/rpc/internal/policycache"
	"github.com/bobbin-sched/bobbin/rpc/internal/ratelimit"
	"github.com/bobbin-sched/bobbin/rpc/internal/watch"
)

// A Leader is this server's state for one leadership term.
type Leader struct {
	// Proposer's own Propose method applies no caller's limits. Use ProposeAs on behalf of an RPC.
	Proposer    *raftnode.Proposer
	Liveness    *liveness.Tracker
	LogRelay    *logrelay.Relay
	PolicyCache *policycache.Cache

	callerSemaphores ratelimit.CallerSemaphores
}

// A Manager creates a Leader for each term in which this server is the leader.
type Manager struct {
	node     *raftnode.Node
	notifier *watch.Notifier
	logger   hclog.Logger

	mu      sync.Mutex
	current *Leader
}

// NewManager returns the Manager for node.
func NewManager(node *raftnode.Node, notifier *watch.Notifier, logger hclog.Logger) *Manager {
	return &Manager{node: node, notifier: notifier, logger: logger}
}

// RequireLeader returns the current term's Leader, or raftnode.ErrNotLeader. The first call in a term
// creates the Leader and starts its timers.
func (m *Manager) RequireLeader() (*Leader, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	leadership, _ := m.node.Leadership()
	if leadership.Proposer == nil {
		m.current = nil
		return nil, raftnode.ErrNotLeader
	}
	if m.current == nil || m.current.Proposer != leadership.Proposer {
		m.current = m.startLeader(leadership.Proposer)
	}
	return m.current, nil
}

func (m *Manager) startLeader(proposer *raftnode.Proposer) *Leader {
	tracker := liveness.NewTracker()
	l := &Leader{
		Proposer:    proposer,
		Liveness:    tracker,
		LogRelay:    logrelay.New(m.node, m.notifier, tracker),
		PolicyCache: policycache.New(m.node, proposer),
	}
	go l.runTimers(&liveness.Expirer{Node: m.node, Proposer: proposer, Tracker: tracker, Logger: m.logger})
	return l
}

// The periods of the leader's background work, in units of liveness.TickInterval.
const (
	expiryPeriodTicks          = 2
	containerExpiryPeriodTicks = 4 * expiryPeriodTicks
	cacheEvictionPeriodTicks   = 40
)

// runTimers does the leader's periodic work until the term ends.
func (l *Leader) runTimers(expirer *liveness.Expirer) {
	for wait.Sleep(l.Proposer.Context(), liveness.TickInterval) == nil {
		if isStalled := l.Liveness.ConfirmRenewals(l.Proposer); isStalled {
			continue
		}
		tickCount := l.Liveness.Tick()
		if tickCount%expiryPeriodTicks == 0 {
			expirer.ProposeExpirations(tickCount%containerExpiryPeriodTicks == 0)
		}
		if tickCount%cacheEvictionPeriodTicks == 0 {
			l.PolicyCache.Evict()
		}
	}
}

// BindContext derives a context from ctx that is also canceled, with the cause raftnode.ErrNotLeader,
// when the term ends.
func (l *Leader) BindContext(ctx context.Context) (context.Context, context.CancelCauseFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stopAfterFunc := context.AfterFunc(l.Proposer.Context(), func() { cancel(raftnode.ErrNotLeader) })
	return ctx, func(cause error) {
		stopAfterFunc()
		cancel(cause)
	}
}
