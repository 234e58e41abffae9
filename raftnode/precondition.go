package raftnode

import (
	"context"

	"github.com/bobbin-sched/bobbin/fsm"
)

type preconditionKey struct{}

// WithPrecondition returns a context in which every call to Proposer.Propose first runs check on the
// speculative state, and fails without executing anything if check does.
func WithPrecondition(ctx context.Context, check func(*fsm.State) error) context.Context {
	return context.WithValue(ctx, preconditionKey{}, check)
}

// addPrecondition returns execute, preceded by the precondition of ctx if it has one.
func addPrecondition(ctx context.Context, execute func(*SpeculativeState) error) func(*SpeculativeState) error {
	check, hasPrecondition := ctx.Value(preconditionKey{}).(func(*fsm.State) error)
	if !hasPrecondition {
		return execute
	}
	return func(speculative *SpeculativeState) error {
		if err := check(speculative.State()); err != nil {
			return err
		}
		return execute(speculative)
	}
}
