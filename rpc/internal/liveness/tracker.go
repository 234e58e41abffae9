// Package liveness detects failed agents and masters. A Tracker records their contact with the
// leader, and an Expirer proposes the commands for whatever has timed out. The Tracker also
// confirms the renewals of nodes' leases, each of which ends before its node can expire.
//
// Nothing here is replicated: each leadership term starts with an empty Tracker. Elapsed time is
// counted in the ticks that the leader has processed during its term, not read from a clock, so an
// election, a loss of quorum or a paused leader process never causes an expiry.
package liveness

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/internal/wait"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// TickInterval is the duration that one call to Tracker.Tick represents.
const TickInterval = 250 * time.Millisecond

// A Tracker records which agents and masters are connected to the leader during one term.
type Tracker struct {
	tickCount atomic.Int64
	renewals  renewalQueue

	mu                sync.Mutex
	heartbeatInterval time.Duration
	sessionsByName    map[string]*AgentSession // each node's latest session, open or closed
	sessionsByID      []*AgentSession          // the same by fsm.NodeID, once the node has registered
	masters           map[fsm.AppID]masterLiveness
}

// An AgentSession is the leader's side of one Agents.Join stream.
type AgentSession struct {
	// Context ends when the session closes, and Cancel closes it.
	Context context.Context
	Cancel  context.CancelCauseFunc
	// Wake makes the stream check for orders to send.
	Wake wait.Signal
	// OutputReads queues requests for task output, to be sent with the next orders.
	OutputReads chan *api.ReadOutput
	// InputWrites does the same for the input of interactive tasks.
	InputWrites chan *api.WriteInput

	incarnation     string
	lastContactTick atomic.Int64 // of the latest message, or of the disconnect
	messageCount    atomic.Int64
	lease           sessionLease
}

type masterLiveness struct {
	streamCount     int
	lastContactTick int64 // when streamCount is 0, the tick at which the last stream ended
}

// NewTracker returns the Tracker for a term that starts now.
func NewTracker() *Tracker {
	return &Tracker{sessionsByName: map[string]*AgentSession{}, masters: map[fsm.AppID]masterLiveness{}}
}

// NewAgentSession returns a session that lasts as long as ctx, which cancel must cancel.
func NewAgentSession(ctx context.Context, cancel context.CancelCauseFunc, incarnation string) *AgentSession {
	return &AgentSession{Context: ctx, Cancel: cancel, Wake: wait.NewSignal(), OutputReads: make(chan *api.ReadOutput, 16), InputWrites: make(chan *api.WriteInput, 1), incarnation: incarnation}
}

// CountMessage records that the agent has sent a message, for AwaitPreviousSession's duplicate detection.
func (s *AgentSession) CountMessage() { s.messageCount.Add(1) }

// Tick advances the tracker's time by TickInterval, and returns the number of ticks so far.
func (t *Tracker) Tick() int64 { return t.tickCount.Add(1) }

func (t *Tracker) elapsedSince(tick int64) time.Duration {
	return time.Duration(t.tickCount.Load()-tick) * TickInterval
}

// RecordContact restarts the timeout of session's node.
func (t *Tracker) RecordContact(session *AgentSession) {
	session.lastContactTick.Store(t.tickCount.Load())
}

// setHeartbeatInterval wakes every open session if interval has changed, so that it sends the new
// value to its agent. It also restarts their timeouts, because the agents have been correctly using
// the old interval.
func (t *Tracker) setHeartbeatInterval(interval time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if interval == t.heartbeatInterval {
		return
	}
	t.heartbeatInterval = interval
	for _, session := range t.sessionsByName {
		if session.Context.Err() == nil {
			t.RecordContact(session)
			session.Wake.Notify()
		}
	}
}

// FindSession returns the node's open session, or nil.
func (t *Tracker) FindSession(nodeName string) *AgentSession {
	t.mu.Lock()
	defer t.mu.Unlock()
	if session := t.sessionsByName[nodeName]; session != nil && session.Context.Err() == nil {
		return session
	}
	return nil
}

var errSessionReplaced = status.Error(codes.Unavailable, "the node has joined again on another stream")

// AwaitPreviousSession waits for the node's open session to close or time out, if its incarnation
// differs from that of session. If it sends a message instead, two agents are using one node name, and
// the result is an AlreadyExists error.
func (t *Tracker) AwaitPreviousSession(nodeName string, session *AgentSession) error {
	if previous := t.FindSession(nodeName); previous != nil && previous.incarnation != session.incarnation {
		for initialCount := previous.messageCount.Load(); previous.Context.Err() == nil; {
			if previous.messageCount.Load() != initialCount {
				return status.Errorf(codes.AlreadyExists, "another agent is running as node %s; give each agent its own configuration", nodeName)
			}
			if err := wait.Sleep(session.Context, TickInterval); err != nil {
				return err
			}
		}
	}
	return nil
}

// AddSession makes session the node's current session, and closes the previous one.
func (t *Tracker) AddSession(nodeName string, session *AgentSession) {
	t.RecordContact(session)
	t.mu.Lock()
	defer t.mu.Unlock()
	if previous := t.sessionsByName[nodeName]; previous != nil {
		previous.Cancel(errSessionReplaced)
	}
	t.sessionsByName[nodeName] = session
}

// SetNodeID indexes session by id, once the registration of its node has committed.
func (t *Tracker) SetNodeID(session *AgentSession, id fsm.NodeID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sessionsByID = append(t.sessionsByID, make([]*AgentSession, max(0, int(id)+1-len(t.sessionsByID)))...)
	if session.Context.Err() == nil { // a closed session may already have been replaced
		t.sessionsByID[id] = session
	}
}

// listSuspectNodes returns the IDs in [start, end) that have no healthy session. It is much faster
// than calling getNodeSilence for each node.
func (t *Tracker) listSuspectNodes(start, end fsm.NodeID) (ids []fsm.NodeID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for id := start; id < end; id++ {
		if int(id) >= len(t.sessionsByID) || !t.isHealthyLocked(t.sessionsByID[id]) {
			ids = append(ids, id)
		}
	}
	return ids
}

func (t *Tracker) isHealthyLocked(session *AgentSession) bool {
	return session != nil && t.elapsedSince(session.lastContactTick.Load()) <= maxMissedHeartbeats*t.heartbeatInterval && session.Context.Err() == nil
}

// getNodeSilence returns the time since the last contact with the node, and whether it is
// disconnected.
func (t *Tracker) getNodeSilence(nodeName string) (_ time.Duration, isDisconnected bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if session := t.sessionsByName[nodeName]; session != nil {
		return t.elapsedSince(session.lastContactTick.Load()), session.Context.Err() != nil
	}
	// The node has not joined in this term. After a failover all nodes rejoin at once, so the grace
	// period is longer.
	return t.elapsedSince(0), t.elapsedSince(0) > 2*reconnectGracePeriod
}

// TrackMaster counts the app's master as connected until release is called.
func (t *Tracker) TrackMaster(app fsm.AppID) (release func()) {
	addStreams := func(delta int) {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.masters[app] = masterLiveness{t.masters[app].streamCount + delta, t.tickCount.Load()}
	}
	addStreams(+1)
	return func() { addStreams(-1) }
}

// getMasterAbsence returns how long the app has had no connected master. If none has connected in
// this term, the time is counted from the first call for that app.
func (t *Tracker) getMasterAbsence(app fsm.AppID) time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	master, isTracked := t.masters[app]
	if !isTracked {
		t.masters[app] = masterLiveness{lastContactTick: t.tickCount.Load()}
	}
	if !isTracked || master.streamCount > 0 {
		return 0
	}
	return t.elapsedSince(master.lastContactTick)
}

// pruneMasters deletes the entries of apps that no longer need a master.
func (t *Tracker) pruneMasters(state *fsm.State) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for id, master := range t.masters {
		if app := state.App(id); master.streamCount == 0 && (app == nil || app.CleanedUp()) {
			delete(t.masters, id)
		}
	}
}
