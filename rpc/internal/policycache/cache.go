// Package policycache answers read-only questions about scheduling policy, such as queue shares and
// why an ask is pending. It runs a separate scheduler on a clone of the committed state, so a query
// blocks neither commits nor planning.
//
// Indexing a large state is expensive, and every pending job polls, so the clone of a large state is
// reused for up to maxTTL. It is never reused if the configuration or the queried app's requests
// have changed.
package policycache

import (
	"sync"
	"time"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/raftnode"
	"github.com/bobbin-sched/bobbin/scheduler"
)

const (
	// largeStateSize is the number of nodes and asks above which an outdated clone may be reused.
	largeStateSize = 10_000
	// The clone of a large state expires after ttlFactor times as long as it took to build, or after
	// maxTTL if that is sooner.
	ttlFactor = 20
	maxTTL    = 10 * time.Second
)

// A Cache holds the most recently queried clone during one leadership term.
type Cache struct {
	node     *raftnode.Node
	proposer *raftnode.Proposer

	mu        sync.Mutex
	clone     *fsm.State           // nil if the cache is empty
	policy    *scheduler.Scheduler // indexes clone
	expiresAt time.Time
}

// New returns an empty cache for proposer's term.
func New(node *raftnode.Node, proposer *raftnode.Proposer) *Cache {
	return &Cache{node: node, proposer: proposer}
}

// Query calls query with a clone of the committed state and a scheduler for it. app is the app that
// the query is about, or 0 for a query about queues. Queries run one at a time. The caller should
// pass a read barrier first.
func (c *Cache) Query[T any](app fsm.AppID, query func(*fsm.State, *scheduler.Scheduler) (T, error)) (T, error) {
	var committedSeq uint64
	var committedKey validityKey
	c.node.ReadState(func(state *fsm.State) { committedSeq, committedKey = state.Seq, newValidityKey(state, app) })
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.clone == nil || c.clone.Seq < committedSeq && (newValidityKey(c.clone, app) != committedKey || time.Now().After(c.expiresAt)) {
		c.rebuildLocked()
	}
	c.clone.Advance(c.proposer.Now())
	return query(c.clone, c.policy)
}

func (c *Cache) rebuildLocked() {
	start := time.Now()
	c.clone = c.node.CloneState()
	c.policy = scheduler.New(c.clone)
	c.expiresAt = start
	if size := c.policy.BuildIndex(); size > largeStateSize {
		c.expiresAt = start.Add(min(ttlFactor*time.Since(start), maxTTL))
	}
}

// Evict drops the clone, which would otherwise keep an old state in memory. It does nothing while a
// query is running.
func (c *Cache) Evict() {
	if c.mu.TryLock() {
		c.clone, c.policy = nil, nil
		c.mu.Unlock()
	}
}

// A validityKey holds the values that must be equal in the clone and in the committed state for the
// clone to be reused.
type validityKey struct {
	configVersion uint64

	appExists       bool
	confirmedSeq    uint64 // of the master's last committed update
	queue           fsm.QueueID
	appState        spec.AppState
	dependencyCount int
}

func newValidityKey(state *fsm.State, id fsm.AppID) validityKey {
	if app := state.App(id); app != nil {
		return validityKey{
			configVersion: state.ConfigVersion, appExists: true, confirmedSeq: app.ConfirmedSeq,
			queue: app.Queue, appState: app.State, dependencyCount: app.PendingDependencyCount,
		}
	}
	return validityKey{configVersion: state.ConfigVersion}
}
