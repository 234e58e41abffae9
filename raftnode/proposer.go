package raftnode

import (
	"context"
	"errors"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/internal/wait"
	"github.com/bobbin-sched/bobbin/raftnode/internal/logstore"
	"github.com/bobbin-sched/bobbin/scheduler"
)

const (
	// maxEntriesInFlight lets one entry be planned while the previous one is being written. A higher
	// value would only make entries smaller, and each costs four fsyncs.
	maxEntriesInFlight = 2
	// minPipelinedRequests is how many requests must be queued to propose while an entry is in
	// flight. Planning fewer takes less time than an additional entry would cost.
	minPipelinedRequests = 256
	// An entry accepts no further request once it reaches maxEntryRequests or maxEntryBytes.
	maxEntryRequests = 8192
	maxEntryBytes    = 512 << 10
	// maxPlanDecisions is the approximate limit on the decisions of one call to Plan.
	maxPlanDecisions = 8192
	// requestQueueSize is how many requests can be queued before ProposeAsync blocks.
	requestQueueSize = 32_768
	// planningPauseAfterPanic is how long scheduling is suspended after proposeBatch panics.
	planningPauseAfterPanic = 2 * time.Second
)

// ErrNotLeader is returned for a request to a server that is not, or is no longer, the leader. The
// request may or may not have taken effect.
var ErrNotLeader = errors.New("this server is not the leader")

// A Proposer turns requests into log entries during one leadership term.
//
// Its loop owns a SpeculativeState. It executes the queued requests on that state, runs the
// scheduler, and proposes the resulting commands as one entry, so an ask and its grant commit
// together. An idle loop proposes immediately. Under load, requests accumulate while entries are in
// flight, so batches grow without a timer.
type Proposer struct {
	node   *Node
	term   uint64
	ctx    context.Context
	cancel context.CancelCauseFunc

	requestQueue chan request
	dequeued     []request // received from requestQueue, but not yet executed
	speculative  SpeculativeState
	clock        clusterClock

	membershipMu sync.Mutex // held from validating a membership change until it commits
}

// A request holds the arguments of one call to ProposeAsync.
type request struct {
	execute  func(*SpeculativeState) error
	onCommit func(error)
	err      error // the result of execute
}

// A batch is an entry or barrier in flight, and the requests that wait for it to commit.
type batch struct {
	future     raft.Future
	requests   []request
	proposedAt time.Time // zero for a barrier
}

func newProposer(ctx context.Context, n *Node, term uint64) *Proposer {
	state := n.CloneState()
	p := &Proposer{node: n, term: term, requestQueue: make(chan request, requestQueueSize), clock: newClusterClock(state.Now, time.Now())}
	p.ctx, p.cancel = context.WithCancelCause(ctx)
	p.speculative = SpeculativeState{state: state, scheduler: scheduler.New(state), lastSeq: state.Seq}
	n.entryAccepted.Notify() // the caller's barrier has resolved every earlier entry
	p.recordElection()
	return p
}

// Context returns a context that is canceled when the Proposer stops.
func (p *Proposer) Context() context.Context { return p.ctx }

// Now returns the cluster's time: the last logged time when the Proposer started, plus the time
// elapsed on the monotonic clock. An incorrect wall clock therefore cannot expire a timer.
func (p *Proposer) Now() fsm.Time { return p.clock.toClusterTime(time.Now()) }

// ProposeAsync queues execute to run on the speculative state. onCommit is called with its error once
// everything that execute read or wrote has committed, and may never be called if the Proposer stops
// first. Neither function may block. Requests from one goroutine are executed in order.
func (p *Proposer) ProposeAsync(ctx context.Context, execute func(*SpeculativeState) error, onCommit func(error)) error {
	// Fast path: a non-blocking send is cheaper than the three-way select below.
	select {
	case p.requestQueue <- request{execute: execute, onCommit: onCommit}:
		return nil
	default:
	}
	select {
	case p.requestQueue <- request{execute: execute, onCommit: onCommit}:
		return nil
	case <-p.ctx.Done():
		return ErrNotLeader
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Propose is like ProposeAsync, but waits for the commit and returns the error from execute.
func (p *Proposer) Propose(ctx context.Context, execute func(*SpeculativeState) error) error {
	result := make(chan error, 1)
	if err := p.ProposeAsync(ctx, addPrecondition(ctx, execute), func(err error) { result <- err }); err != nil {
		return err
	}
	select {
	case err := <-result:
		return err
	case <-p.ctx.Done():
		return ErrNotLeader
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// AwaitReadBarrier returns once the node's state includes every write that was acknowledged before
// the call, which makes a subsequent read linearizable.
func (p *Proposer) AwaitReadBarrier(ctx context.Context) error {
	return p.Propose(ctx, func(*SpeculativeState) error { return nil })
}

// runLoop proposes batches until the Proposer stops, and returns the cause.
func (p *Proposer) runLoop() error {
	inFlightBatches := make(chan batch, maxEntriesInFlight)
	commits := make(chan struct{}, maxEntriesInFlight)
	go p.awaitCommits(inFlightBatches, commits)
	defer close(inFlightBatches)

	planTimer := time.NewTimer(0) // plan immediately, to resume the previous leader's work
	defer planTimer.Stop()
	for inFlightCount, isPlanDue := 0, false; ; {
		if !p.shouldPropose(inFlightCount, isPlanDue) {
			requestQueue := p.requestQueue
			if inFlightCount == maxEntriesInFlight {
				requestQueue = nil // only a commit can allow the next proposal
			}
			select {
			case <-p.ctx.Done():
				return context.Cause(p.ctx)
			case <-commits:
				inFlightCount--
			case next := <-requestQueue:
				p.dequeued = append(p.dequeued, next)
			case <-planTimer.C:
				isPlanDue = true
			}
			continue
		}
		proposed, nextPlanTime, err := p.proposeBatch()
		if err != nil {
			p.cancel(err)
			return err
		}
		isPlanDue = false
		if proposed.future != nil {
			inFlightCount++
			inFlightBatches <- proposed
		}
		planTimer.Reset(time.Duration(min(nextPlanTime-p.Now(), maxBatchIntervalMs)) * time.Millisecond)
	}
}

// shouldPropose reports whether to build a batch now rather than wait for more requests or a commit.
func (p *Proposer) shouldPropose(inFlightCount int, isPlanDue bool) bool {
	minRequests := 1
	if inFlightCount > 0 {
		minRequests = minPipelinedRequests
	}
	return p.ctx.Err() == nil && inFlightCount < maxEntriesInFlight && (isPlanDue || len(p.dequeued)+len(p.requestQueue) >= minRequests)
}

// popRequest removes and returns the oldest queued request, without blocking.
func (p *Proposer) popRequest() (oldest request, ok bool) {
	switch {
	case len(p.dequeued) > 0:
		oldest, p.dequeued[0] = p.dequeued[0], request{}
		p.dequeued = p.dequeued[1:]
		return oldest, true
	case len(p.requestQueue) > 0:
		return <-p.requestQueue, true
	}
	return oldest, false
}

// proposeBatch executes the queued requests, runs the scheduler, and submits the resulting entry to
// Raft. The batch's future is nil if there was no request and no decision.
func (p *Proposer) proposeBatch() (_ batch, nextPlanTime fsm.Time, err error) {
	// A deterministic panic here would crash each new leader in turn. The entry is not in the log
	// yet, so the speculative state is discarded instead. The next Proposer serves requests without
	// planning for a while, which lets an operator kill the app or revert the change that caused it.
	defer func() {
		if panicValue := recover(); panicValue != nil {
			p.node.logger.Error("planning panicked, which is a bug in Bobbin", "panic", panicValue, "stack", string(debug.Stack()))
			p.node.planningPausedUntil, err = time.Now().Add(planningPauseAfterPanic), errors.New("planning panicked")
		}
	}()
	speculative, start := &p.speculative, time.Now()
	p.clock.advanceState(speculative, p.clock.toClusterTime(start), start.UnixMilli())
	requests := make([]request, 0, min(len(p.dequeued)+len(p.requestQueue), maxEntryRequests))
	for speculative.pendingBytes < maxEntryBytes && len(requests) < maxEntryRequests {
		next, ok := p.popRequest()
		if !ok {
			break
		}
		next.err = p.node.addUpgradeAdvice(next.execute(speculative))
		requests = append(requests, next)
	}
	nextPlanTime = speculative.state.Now
	if time.Now().Before(p.node.planningPausedUntil) {
		nextPlanTime += time.Until(p.node.planningPausedUntil).Milliseconds() + 1
	} else if hasMore := speculative.Plan(); !hasMore {
		nextPlanTime = speculative.scheduler.NextPlanTime()
	}

	proposed := batch{requests: requests}
	if entry := speculative.takeEntry(p.term); entry != nil {
		data, err := logstore.EncodeWithChecksum(entry)
		if err != nil {
			return proposed, nextPlanTime, err
		}
		p.node.observeStep(StepPlan, start)
		proposed.proposedAt = time.Now()
		if proposed.future, err = p.submitEntry(data); err != nil {
			return proposed, nextPlanTime, err
		}
	} else if len(requests) > 0 {
		// The requests wrote nothing, but they may have read uncommitted state, and this server may
		// no longer be the leader.
		proposed.future = p.node.raft.Barrier(0)
	}
	return proposed, min(nextPlanTime, speculative.nextClockEntryTime()), nil
}

// submitEntry passes an entry to Raft, once Raft has accepted the previous one. Raft rejects entries
// during a leadership transfer, and accepts them again if it fails, which would leave a gap that no
// replica could tell from a lost entry. The wait ends when the previous write starts, not completes.
func (p *Proposer) submitEntry(data []byte) (raft.ApplyFuture, error) {
	select {
	case <-p.node.entryAccepted:
		return p.node.raft.Apply(data, 0), nil
	case <-p.ctx.Done():
		return nil, context.Cause(p.ctx)
	}
}

// An acceptanceNotifier notifies entryAccepted when Raft starts to append a command to the log.
type acceptanceNotifier struct {
	raft.LogStore
	entryAccepted wait.Signal
}

func (s acceptanceNotifier) StoreLogs(logs []*raft.Log) error {
	if slices.ContainsFunc(logs, func(log *raft.Log) bool { return log.Type == raft.LogCommand }) {
		s.entryAccepted.Notify()
	}
	return s.LogStore.StoreLogs(logs)
}

// awaitCommits waits for each batch to be applied, signals commits, and completes the batch's
// requests. Its goroutine is not joined, because Raft may never complete a future at shutdown.
func (p *Proposer) awaitCommits(inFlightBatches <-chan batch, commits chan<- struct{}) {
	for proposed := range inFlightBatches {
		err := proposed.future.Error()
		if applyFuture, ok := proposed.future.(raft.ApplyFuture); ok && err == nil {
			err, _ = applyFuture.Response().(error)
		}
		// A barrier carries no term, so it could have committed in a later one.
		if err == nil && p.node.raft.CurrentTerm() != p.term {
			err = ErrNotLeader
		}
		if err != nil {
			p.cancel(err)
			return
		}
		commits <- struct{}{}
		if !proposed.proposedAt.IsZero() {
			p.node.observeStep(StepCommit, proposed.proposedAt)
		}
		for _, request := range proposed.requests {
			request.onCommit(request.err)
		}
	}
}
