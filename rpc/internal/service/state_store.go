package service

import (
	"context"
	"fmt"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/raftnode"
	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/rpc/internal/auth"
	"github.com/bobbin-sched/bobbin/rpc/internal/leader"
	"github.com/bobbin-sched/bobbin/rpc/internal/ratelimit"
	"github.com/bobbin-sched/bobbin/scheduler"
)

// A stateStore reads and writes the replicated state on behalf of the call in a handler's context.
// Its methods return raftnode.ErrNotLeader unless this server is the leader.
type stateStore struct {
	node    *raftnode.Node
	leaders *leader.Manager
}

// write commits the command that buildCommand derives from the speculative state. If a request with
// the same ID has already committed, it returns that request's result instead.
func (s *stateStore) write(ctx context.Context, buildCommand func(*fsm.State) (*record.Command, error)) (fsm.Result, error) {
	l, err := s.leaders.RequireLeader()
	if err != nil {
		return fsm.Result{}, err
	}
	caller, requestID := auth.FromContext(ctx), getRequestID(ctx)
	return l.ExecuteAs(ctx, ratelimit.CallFromContext(ctx), func(speculative *raftnode.SpeculativeState) (fsm.Result, error) {
		if result, isDuplicate := speculative.State().LookUpRequest(requestID); isDuplicate {
			return result, nil
		}
		command, err := buildCommand(speculative.State())
		if err != nil {
			return fsm.Result{}, err
		}
		command.Request, command.By = requestID, caller.Name
		return speculative.Execute(command)
	})
}

// getRequestID returns the key that deduplicates the call's write, or "" if the client sent no request
// ID. The key includes the caller and the method, so one caller cannot obtain another's result.
func getRequestID(ctx context.Context) string {
	ids := metadata.ValueFromIncomingContext(ctx, api.RequestIDHeader)
	if len(ids) == 0 || ids[0] == "" {
		return ""
	}
	method, _ := grpc.Method(ctx)
	return fmt.Sprintf("%s %s %q", auth.FromContext(ctx).Name, method, ids[0])
}

// awaitReadBarrier returns the leader once its committed state includes every write that was
// acknowledged before the call.
func (s *stateStore) awaitReadBarrier(ctx context.Context) (*leader.Leader, error) {
	l, err := s.leaders.RequireLeader()
	if err != nil {
		return nil, err
	}
	return l, l.ProposeAs(ctx, ratelimit.CallFromContext(ctx), func(*raftnode.SpeculativeState) error { return nil })
}

// read is a linearizable read of the committed state. Commits wait while buildResponse runs; see
// raftnode.Node.ReadState for what it may retain.
func (s *stateStore) read[T any](ctx context.Context, buildResponse func(state *fsm.State, now fsm.Time) (T, error)) (response T, _ error) {
	l, err := s.awaitReadBarrier(ctx)
	if err == nil {
		s.node.ReadState(func(state *fsm.State) { response, err = buildResponse(state, l.Proposer.Now()) })
	}
	return response, err
}

// readWithoutBarrier calls inspect with the leader's committed state, which is stale if another server
// has since become the leader.
func (s *stateStore) readWithoutBarrier(inspect func(*fsm.State) error) error {
	_, err := s.leaders.RequireLeader()
	if err == nil {
		s.node.ReadState(func(state *fsm.State) { err = inspect(state) })
	}
	return err
}

// queryScheduler passes a read barrier and then runs query on the policy cache. app is the app that
// the query is about, or 0 for a query about queues.
func (s *stateStore) queryScheduler[T any](ctx context.Context, app fsm.AppID, query func(*fsm.State, *scheduler.Scheduler) (T, error)) (response T, _ error) {
	l, err := s.awaitReadBarrier(ctx)
	if err != nil {
		return response, err
	}
	return l.PolicyCache.Query(app, query)
}
