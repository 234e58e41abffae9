package ratelimit

import (
	"context"

	"golang.org/x/sync/semaphore"
)

type proposalLimits struct{ maxRequests, maxBytes int }

// streamProposalLimits apply to each master or agent stream, in addition to its caller's limits.
var streamProposalLimits = proposalLimits{maxRequests: 256, maxBytes: 2 << 20}

// A ProposalSemaphore bounds the number and total size of one sender's requests in the leader's
// proposal queue, and thereby how long other senders wait behind them. A request larger than
// maxBytes is admitted when no other is queued.
type ProposalSemaphore struct {
	limits   proposalLimits
	weighted semaphore.Weighted
}

func newProposalSemaphore(limits proposalLimits) ProposalSemaphore {
	return ProposalSemaphore{limits, *semaphore.NewWeighted(int64(limits.maxBytes))}
}

// NewStreamSemaphore returns the semaphore for one master or agent stream.
func NewStreamSemaphore() ProposalSemaphore { return newProposalSemaphore(streamProposalLimits) }

// toWeight converts a request's size to its weight. The minimum weight enforces maxRequests.
func (s *ProposalSemaphore) toWeight(size int) int64 {
	return int64(min(max(size, s.limits.maxBytes/s.limits.maxRequests), s.limits.maxBytes))
}

// Acquire blocks until a request of size bytes may be queued. If ctx ends first it returns the cause.
func (s *ProposalSemaphore) Acquire(ctx context.Context, size int) error {
	if s.weighted.Acquire(ctx, s.toWeight(size)) != nil {
		return context.Cause(ctx)
	}
	return nil
}

// Release undoes a successful Acquire of the same size.
func (s *ProposalSemaphore) Release(size int) { s.weighted.Release(s.toWeight(size)) }

// CallerSemaphores holds one ProposalSemaphore for each CallerUsage. Each leadership term needs its
// own, because requests that are queued when a term ends never release theirs. The zero value is
// ready to use.
type CallerSemaphores struct {
	byUsage lazyMap[*CallerUsage, *ProposalSemaphore]
}

// Get returns the semaphore that all the calls of call's caller share.
func (s *CallerSemaphores) Get(call *Call) *ProposalSemaphore {
	return s.byUsage.getOrCreate(call.usage, func() *ProposalSemaphore {
		return new(newProposalSemaphore(call.usage.limits.proposals))
	})
}
