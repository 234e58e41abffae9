package fsm

import (
	"github.com/tidwall/btree"

	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// A deduplicationCache holds the results of the last spec.RetainedRequestIDs requests, so that a
// request that is retried after a failover takes effect once.
type deduplicationCache struct {
	results    btree.Map[string, Result] // by request ID
	requestIDs btree.Map[uint64, string] // by insertion sequence number, for eviction
}

// LookUpRequest returns the cached result of the request with the given ID, if it was applied.
func (s *State) LookUpRequest(requestID string) (Result, bool) {
	if requestID == "" {
		return Result{}, false
	}
	return s.deduplication.results.Get(requestID)
}

func (c *deduplicationCache) add(requestID string, result Result) {
	if requestID == "" {
		return
	}
	lastSeq, _, _ := c.requestIDs.Max()
	c.put(lastSeq+1, requestID, result)
	if c.requestIDs.Len() > spec.RetainedRequestIDs {
		_, oldest, _ := c.requestIDs.PopMin()
		c.results.Delete(oldest)
	}
}

func (c *deduplicationCache) put(seq uint64, requestID string, result Result) {
	c.requestIDs.Set(seq, requestID)
	c.results.Set(requestID, result)
}
