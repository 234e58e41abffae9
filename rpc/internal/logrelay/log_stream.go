package logrelay

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/internal/wait"
	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/rpc/internal/auth"
)

// StreamLogs serves one Apps.Logs call for the caller in ctx, who must own the app. ctx must end when
// the leadership term does.
//
// When following a running app it relays all nodes concurrently. Otherwise it relays them one after
// another, so that the order of the output is deterministic.
func (r *Relay) StreamLogs(ctx context.Context, request *api.LogsRequest, stream api.Apps_LogsServer) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	s := &logStream{relay: r, request: request, stream: stream, pageSemaphore: make(chan struct{}, maxBufferedPages)}

	followCtx, stopFollowing := context.WithCancel(ctx)
	var followers errgroup.Group
	var sequentialCursors []*nodeCursor
	seenNodes := map[fsm.NodeID]bool{}
	err := r.notifier.WatchApp(ctx, r.node, fsm.AppID(request.App), func(state *fsm.State) (done bool, _ error) {
		app, err := auth.FromContext(ctx).FindOwnedApp(state, request.App)
		if err != nil {
			return false, err
		}
		shouldFollow := request.Follow && !app.Done()
		if app.VisitedNodeCount() == len(seenNodes) {
			return !shouldFollow, nil
		}
		for _, id := range app.VisitedNodes() {
			if seenNodes[id] {
				continue
			}
			seenNodes[id] = true
			nodeName := state.Node(id).Spec.Name
			cursor := &nodeCursor{nodeName: nodeName, offset: request.Offsets[nodeName]}
			if shouldFollow {
				followers.Go(func() error {
					s.followNode(followCtx, cursor)
					return s.drainNode(ctx, cursor)
				})
			} else {
				sequentialCursors = append(sequentialCursors, cursor)
			}
		}
		return !shouldFollow, nil
	})
	if err != nil {
		cancel(err)
	}
	stopFollowing()
	if err := cmp.Or(err, followers.Wait()); err != nil {
		return err
	}
	return s.drainNodesInOrder(ctx, sequentialCursors)
}

// A logStream is the state of one Apps.Logs call.
type logStream struct {
	relay         *Relay
	request       *api.LogsRequest
	pageSemaphore chan struct{} // a slot is held from requesting a full page until it has been sent

	sendMu sync.Mutex // gRPC does not allow concurrent calls to Send
	stream api.Apps_LogsServer
}

// A nodeCursor is the position up to which one node's output has been relayed.
type nodeCursor struct {
	nodeName        string
	offset          uint64
	predecessorDone <-chan struct{} // if not nil, nothing is sent until it is closed
}

// awaitPredecessor blocks until the output of the previous node, if any, has been relayed.
func (c *nodeCursor) awaitPredecessor(ctx context.Context) error {
	if c.predecessorDone == nil {
		return nil
	}
	select {
	case <-c.predecessorDone:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// followNode relays a node's output as it is written, until ctx ends. It retries after every error,
// and leaves reporting errors to drainNode.
func (s *logStream) followNode(ctx context.Context, cursor *nodeCursor) {
	const minBackoff, maxBackoff = 50 * time.Millisecond, time.Second
	for backoff := minBackoff; ctx.Err() == nil; {
		// A long poll returns at most api.SmallPageBytes, so it needs no slot in pageSemaphore.
		more, err := s.relayPage(ctx, cursor, longPollTimeout)
		for more {
			release, acquireErr := s.acquirePageSlot(ctx)
			if acquireErr != nil {
				return
			}
			more, err = s.relayPage(ctx, cursor, 0)
			release()
		}
		if err == nil {
			backoff = minBackoff
		} else if wait.Sleep(ctx, backoff) == nil {
			backoff = min(2*backoff, maxBackoff)
		}
	}
}

// drainNodesInOrder relays the nodes one after another. It prefetches the first page of the next few
// nodes, so that the client does not wait one round trip per node.
func (s *logStream) drainNodesInOrder(ctx context.Context, cursors []*nodeCursor) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxBufferedPages) // avoids deadlock: no node waits for a slot that a later node holds
	var previousDone chan struct{}
	for _, cursor := range cursors {
		done := make(chan struct{})
		cursor.predecessorDone, previousDone = previousDone, done
		group.Go(func() error {
			if err := s.drainNode(ctx, cursor); err != nil {
				return err
			}
			err := cursor.awaitPredecessor(ctx) // drainNode has not waited if it had nothing to send
			if err == nil {
				close(done)
			}
			return err
		})
	}
	return group.Wait()
}

// drainNode relays the rest of a node's output, or reports a gap if the node is unreachable.
func (s *logStream) drainNode(ctx context.Context, cursor *nodeCursor) error {
	const retryInterval = 20 * time.Millisecond
	release, err := s.acquirePageSlot(ctx)
	if err != nil {
		return err
	}
	defer release()
	for lastProgress := time.Now(); ; {
		switch more, err := s.relayPage(ctx, cursor, 0); {
		case ctx.Err() != nil: // must not be reported as an unreachable node
			return context.Cause(ctx)
		case err == nil && more:
			lastProgress = time.Now()
			continue
		case !errors.Is(err, errNodeUnreachable):
			return err
		}
		isReady, gap := false, "the node was removed from the cluster"
		s.relay.node.ReadState(func(state *fsm.State) {
			if node := state.NodeByName(cursor.nodeName); node != nil {
				isReady, gap = node.State == spec.NodeState_NODE_STATE_READY, "its agent cannot be reached"
			}
		})
		if !isReady || time.Since(lastProgress) > unreachableTimeout {
			return s.sendResponse(ctx, cursor, &api.LogsResponse{Node: cursor.nodeName, Next: cursor.offset, Gap: gap})
		}
		if err := wait.Sleep(ctx, retryInterval); err != nil {
			return err
		}
	}
}

// acquirePageSlot blocks until the caller may request full pages.
func (s *logStream) acquirePageSlot(ctx context.Context) (release func(), _ error) {
	select {
	case s.pageSemaphore <- struct{}{}:
		return func() { <-s.pageSemaphore }, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// relayPage reads one page at cursor, sends it to the client and advances cursor. If the node has no
// new output, its agent waits up to pollTimeout for some.
func (s *logStream) relayPage(ctx context.Context, cursor *nodeCursor, pollTimeout time.Duration) (more bool, _ error) {
	order := &api.ReadOutput{
		App: s.request.App, Task: s.request.Task, Offset: cursor.offset, WaitMs: pollTimeout.Milliseconds(),
		Tail: s.request.Tail, TailLines: s.request.TailLines, Timestamps: s.request.Timestamps,
	}
	page, err := s.relay.readPage(ctx, cursor.nodeName, order)
	if err != nil {
		return false, err
	}
	if len(page.Output) > 0 || page.Gap != "" {
		if err := s.sendResponse(ctx, cursor, &api.LogsResponse{Node: cursor.nodeName, Output: page.Output, Next: page.Next, Gap: page.Gap}); err != nil {
			return false, err
		}
	}
	cursor.offset = page.Next
	return page.More, nil
}

func (s *logStream) sendResponse(ctx context.Context, cursor *nodeCursor, response *api.LogsResponse) error {
	if err := cursor.awaitPredecessor(ctx); err != nil {
		return err
	}
	s.sendMu.Lock()
	defer s.sendMu.Unlock()
	return s.stream.Send(response)
}
