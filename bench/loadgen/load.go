// Package loadgen generates load on a local cluster with simulated nodes and masters, for `bobbin
// bench` and `bobbin drill`. They use the same client library, TLS and streams as real ones, but
// start no processes. The first failure of any of them cancels the whole Load.
package loadgen

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/bobbin-sched/bobbin/deploy/localcluster"
)

// A Load is a running set of simulated nodes and masters.
type Load struct {
	cluster *localcluster.Cluster
	shared  bool // see NewSharedLoad
	ctx     context.Context
	cancel  context.CancelCauseFunc
	workers sync.WaitGroup

	churnNodes []*simulatedNode // the nodes that SetMinFree affects
	launched   atomic.Uint64
}

// NewLoad returns an empty Load, and a context that is canceled with the cause as soon as one of its
// nodes or masters fails.
func NewLoad(ctx context.Context, cluster *localcluster.Cluster) (*Load, context.Context) {
	l := &Load{cluster: cluster}
	l.ctx, l.cancel = context.WithCancelCause(ctx)
	return l, l.ctx
}

// NewSharedLoad is like NewLoad, for a cluster that has other users. They may kill the Load's apps,
// so the end of an app is not a failure.
func NewSharedLoad(ctx context.Context, cluster *localcluster.Cluster) (*Load, context.Context) {
	l, ctx := NewLoad(ctx, cluster)
	l.shared = true
	return l, ctx
}

// Fail cancels the Load's context with cause, which stops all its nodes and masters.
func (l *Load) Fail(cause error) { l.cancel(cause) }

// Close disconnects all nodes and masters, and waits for their goroutines.
func (l *Load) Close() {
	l.cancel(nil)
	l.workers.Wait()
}
