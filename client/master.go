package client

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/internal/wait"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// maxAckDelay is how long an acknowledgment waits to be piggybacked on another change. Sending it
// alone costs one command in the Raft log and two messages.
const maxAckDelay = 100 * time.Millisecond

// A Master is an application master's session with the cluster. Across failovers, its changes are
// applied exactly once and in order, and it receives each grant and report exactly once. The
// session lasts until the app ends, another master attaches, the leader rejects a change, no leader
// is found within [Options.StreamTimeout], or [Master.Close] is called.
//
// [Master.Ask], [Master.Start] and [Master.Release] only queue their change, and return an error
// only if it is invalid or the session has ended. They are safe for concurrent use. [Master.Next]
// and [Master.Receive] must be called from one goroutine at a time.
type Master struct {
	// App is the ID of the master's app.
	App uint64
	// Inheritance holds the asks and the checkpoint that earlier masters of the app left.
	Inheritance *api.Inheritance

	client     *Client
	cancel     context.CancelCauseFunc
	sendSignal wait.Signal // wakes sendUpdates
	ackTimer   *time.Timer // calls flushAck

	mu       sync.Mutex
	hello    api.MasterHello // the session ID and the resume position for the next stream
	outbox   outbox
	attached bool // the initial snapshot has been received in full
	// initialSnapshot is set until Receive returns it. Later messages are not merged into it, so
	// that it stays consistent with Inheritance.
	initialSnapshot  *api.MasterNews
	unread           *api.MasterNews // later messages, merged, that Receive has not returned
	lastDeliveredSeq uint64          // sequence number of the last report that Receive returned
	err              error           // why the session ended; nil while it is active
	stateChanged     wait.Broadcast  // notified when a message arrives or the session ends
}

// Submit submits app and attaches to it as its master. To submit an app whose master the cluster
// runs, call c.Apps.Submit instead.
func (c *Client) Submit(ctx context.Context, app *spec.App) (*Master, error) {
	return c.SubmitRequest(ctx, &api.SubmitRequest{App: app})
}

// SubmitRequest is like [Client.Submit], for a request that sets more than the app.
func (c *Client) SubmitRequest(ctx context.Context, request *api.SubmitRequest) (*Master, error) {
	if err := request.App.Check(); err != nil {
		return nil, err
	}
	response, err := c.Apps.Submit(ctx, request)
	if err != nil {
		return nil, err
	}
	return c.attach(ctx, response.App, c.options.StreamTimeout)
}

// Attach makes the caller the master of an app, and fences any earlier master.
//
// The first message that [Master.Receive] returns is a snapshot of the app: every container that is
// live or whose completion is unacknowledged, and every unacknowledged report. Attach waits for
// that snapshot. ctx limits only this wait, not the session. A master that the cluster runs waits
// for a leader for [Options.StreamTimeout], because it may have been started just before an outage.
// Any other caller waits for [Options.CallTimeout].
func (c *Client) Attach(ctx context.Context, appID uint64) (*Master, error) {
	if c.isManagedMaster {
		return c.attach(ctx, appID, c.options.StreamTimeout)
	}
	return c.attach(ctx, appID, c.options.CallTimeout)
}

// attach is Attach with a timeout for finding the first leader.
func (c *Client) attach(ctx context.Context, appID uint64, leaderTimeout time.Duration) (*Master, error) {
	m := &Master{App: appID, client: c, sendSignal: wait.NewSignal()}
	m.hello.App, m.hello.Session, m.hello.SupportsTimeLimits = appID, rand.Text(), true
	m.ackTimer = time.AfterFunc(maxAckDelay, m.flushAck)
	var sessionCtx context.Context
	sessionCtx, m.cancel = context.WithCancelCause(context.Background())
	go m.runSession(sessionCtx, leaderTimeout)

	if err := m.waitUntil(ctx, func() bool { return m.attached }); err != nil {
		m.Close()
		return nil, err
	}
	return m, nil
}

// Close ends the session and leaves the app running, so that another master can attach to it.
func (m *Master) Close() { m.cancel(ErrClosed) }

// Ask sets the app's demand for ask.Key. ask.Total is cumulative: it is the number of containers
// that the key should have been granted since the app started, so repeating an ask has no effect.
// The caller must not modify ask afterwards.
func (m *Master) Ask(ask *spec.Ask) error {
	if err := ask.Check(); err != nil {
		return err
	}
	return m.queueChange(func(o *outbox) { o.addAsk(ask) })
}

// Start starts task in an idle container. If the container has ended in the meantime, the task
// never runs and the container's completion report names no task. The caller must not modify task
// afterwards.
func (m *Master) Start(containerID uint64, task *spec.Task) error {
	if err := task.Check(); err != nil {
		return err
	}
	return m.queueChange(func(o *outbox) { o.addStart(containerID, task) })
}

// Release returns a container to the cluster, and stops its task if one is running.
func (m *Master) Release(containerID uint64) error {
	return m.queueChange(func(o *outbox) { o.addRelease(containerID) })
}

// Acknowledge lets the cluster discard the reports that [Master.Receive] has returned so far.
//
// If checkpoint is not nil, the cluster stores it atomically with the acknowledgment. The app's
// next master finds it in [Master.Inheritance], and receives exactly the reports that came after
// it. If checkpoint is nil, the acknowledgment is sent with the next change or [Master.Flush], or
// by itself after a short delay.
func (m *Master) Acknowledge(checkpoint []byte) error {
	if checkpoint == nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		if m.outbox.deferAck(m.lastDeliveredSeq) {
			m.ackTimer.Reset(maxAckDelay)
		}
		return m.err
	}
	if err := (&spec.Update{Checkpoint: checkpoint}).Check(); err != nil {
		return err
	}
	return m.queueChange(func(o *outbox) { o.addCheckpoint(m.lastDeliveredSeq, checkpoint) })
}

// Next acknowledges the reports returned so far, and then calls [Master.Receive].
func (m *Master) Next(ctx context.Context) (*api.MasterNews, error) {
	_ = m.Acknowledge(nil) // if the session has ended, Receive returns the cause
	return m.Receive(ctx)
}

// Receive waits for a message from the leader, and returns all those received since the previous
// call, merged into one. Process its grants before its reports, because a report can refer to a
// container granted in the same message. After the last message of an app that has ended, Receive
// returns an [*EndedError].
func (m *Master) Receive(ctx context.Context) (*api.MasterNews, error) {
	var message *api.MasterNews
	err := m.waitUntil(ctx, func() bool {
		switch {
		case m.initialSnapshot != nil:
			message, m.initialSnapshot = m.initialSnapshot, nil
		case m.unread != nil && !m.unread.More:
			message, m.unread = m.unread, nil
		}
		if n := len(message.GetReports()); n > 0 {
			m.lastDeliveredSeq = message.Reports[n-1].Seq
		}
		return message != nil
	})
	return message, err
}

// Flush waits until every change queued so far is committed.
func (m *Master) Flush(ctx context.Context) error {
	m.flushAck()
	m.mu.Lock()
	lastSeq := m.outbox.lastSeq
	m.mu.Unlock()
	return m.waitUntil(ctx, func() bool { return m.outbox.confirmedSeq >= lastSeq })
}

// Finish ends the app and waits until all its tasks have stopped. The app succeeds if failure is
// nil, and otherwise fails with failure's message. Finish returns an [*EndedError] if the app had
// already ended in a different state.
func (m *Master) Finish(ctx context.Context, failure error) error {
	finish, expectedState := &spec.Finish{Succeeded: true}, spec.AppState_APP_STATE_SUCCEEDED
	if failure != nil {
		finish, expectedState = &spec.Finish{Message: spec.Truncate(failure.Error(), spec.MaxMessageBytes)}, spec.AppState_APP_STATE_FAILED
	}
	_ = m.queueChange(func(o *outbox) { o.addFinish(finish) }) // if the session has ended, waitUntil returns the cause
	err := m.waitUntil(ctx, func() bool { return false })
	if ended, ok := errors.AsType[*EndedError](err); ok && ended.State == expectedState {
		return nil
	}
	return err
}

// flushAck queues the acknowledgment that Acknowledge deferred, if there is one.
func (m *Master) flushAck() {
	_ = m.queueChange((*outbox).flushAck) // if the session has ended, the next waitUntil returns the cause
}

// queueChange applies change to the outbox and wakes the sender, unless the session has ended.
func (m *Master) queueChange(change func(*outbox)) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.err != nil {
		return m.err
	}
	if change(&m.outbox); m.outbox.canSend() {
		m.sendSignal.Notify()
	}
	return nil
}

// waitUntil blocks until condition returns true, or returns an error if the session or ctx ends
// first. It calls condition with m.mu held.
func (m *Master) waitUntil(ctx context.Context, condition func() bool) error {
	for {
		m.mu.Lock()
		ok, err, stateChanged := condition(), m.err, m.stateChanged.Changed()
		m.mu.Unlock()
		if ok {
			return nil
		}
		if err != nil {
			return err
		}
		select {
		case <-stateChanged:
		case <-ctx.Done():
			return fmt.Errorf("%s: %w", spec.FormatApp(m.App), context.Cause(ctx))
		}
	}
}
