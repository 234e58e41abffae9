package leader

import (
	"context"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/raftnode"
	"github.com/bobbin-sched/bobbin/rpc/internal/ratelimit"
)

// ProposeAs runs change on the speculative state on behalf of call, and returns change's error once
// everything that it read and wrote has committed. It first waits for capacity in the caller's
// proposal semaphore; ctx cancels only that wait.
func (l *Leader) ProposeAs(ctx context.Context, call *ratelimit.Call, change func(*raftnode.SpeculativeState) error) error {
	semaphore := l.callerSemaphores.Get(call)
	if err := semaphore.Acquire(ctx, call.RequestBytes()); err != nil {
		return err
	}
	defer semaphore.Release(call.RequestBytes())
	// Canceling a call does not remove its request from the queue, so it must not release the semaphore.
	return l.Proposer.Propose(context.WithoutCancel(ctx), change)
}

// ExecuteAs is ProposeAs for a change that returns the result of a command.
func (l *Leader) ExecuteAs(ctx context.Context, call *ratelimit.Call, change func(*raftnode.SpeculativeState) (fsm.Result, error)) (fsm.Result, error) {
	var result fsm.Result
	err := l.ProposeAs(ctx, call, func(speculative *raftnode.SpeculativeState) (err error) {
		result, err = change(speculative)
		return err
	})
	if err != nil {
		return fsm.Result{}, err // reading result would race with change, which may still be running
	}
	return result, nil
}

// An AsyncProposer proposes the commands of one stream without waiting for them to commit. Propose
// blocks while the stream's or the caller's semaphore is full. The stream is not read meanwhile, which
// applies backpressure to the client.
type AsyncProposer struct {
	proposer        *raftnode.Proposer
	ctx             context.Context
	call            *ratelimit.Call
	streamSemaphore ratelimit.ProposalSemaphore
	callerSemaphore *ratelimit.ProposalSemaphore
	onRejected      func(error)
}

// NewAsyncProposer returns a proposer for the stream of call. ctx must come from BindContext.
// onRejected is called with the error of each command that the state machine rejects, and must not
// block.
func (l *Leader) NewAsyncProposer(ctx context.Context, call *ratelimit.Call, onRejected func(error)) *AsyncProposer {
	return &AsyncProposer{l.Proposer, ctx, call, ratelimit.NewStreamSemaphore(), l.callerSemaphores.Get(call), onRejected}
}

// Propose queues command. It must not be called again after it has returned an error.
func (p *AsyncProposer) Propose(command *record.Command) error {
	size := command.SizeVT()
	if err := p.call.ReserveBytes(size); err != nil {
		return err
	}
	defer p.call.ReleaseBytes(size)
	if err := p.streamSemaphore.Acquire(p.ctx, size); err != nil {
		return err
	}
	if err := p.callerSemaphore.Acquire(p.ctx, size); err != nil {
		return err
	}
	return p.proposer.ProposeAsync(p.proposer.Context(), func(speculative *raftnode.SpeculativeState) error {
		_, err := speculative.Execute(command)
		return err
	}, func(err error) {
		p.streamSemaphore.Release(size)
		p.callerSemaphore.Release(size)
		if err != nil {
			p.onRejected(err)
		}
	})
}
