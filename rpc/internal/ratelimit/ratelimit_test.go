package ratelimit

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/rpc/identity"
	"github.com/bobbin-sched/bobbin/rpc/internal/auth"
)

// These limits depend on the clock and on which goroutines are blocked, so they are tested with
// synctest. rpc/limits_test.go tests the others against a real cluster.

func admitUserCall(ctx context.Context, limiter *Limiter, user string) (*Call, error) {
	caller := auth.Caller{Role: identity.User, Name: user}
	call := NewCall(auth.NewContext(ctx, caller), codes.ResourceExhausted)
	return call, limiter.Admit(call, api.Apps_List_FullMethodName, fsm.New())
}

func TestCallRateIsLimitedPerCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var limiter Limiter
		callAs := func(user string) error {
			call, err := admitUserCall(t.Context(), &limiter, user)
			if err != nil {
				return err
			}
			return call.End(nil)
		}
		for range 2000 {
			require.NoError(t, callAs("ann"))
		}
		assert.Equal(t, "the limit for user ann is 500 calls per second; reduce the call rate", status.Convert(callAs("ann")).Message())
		require.NoError(t, callAs("bob"))
		time.Sleep(3 * time.Millisecond)
		require.NoError(t, callAs("ann"))
	})
}

// A blockingStream simulates a client that does not read: SendMsg blocks until unblock is closed.
type blockingStream struct {
	grpc.ServerStream
	unblock chan struct{}
}

func (s blockingStream) SendMsg(any) error { <-s.unblock; return nil }

func TestBlockedSendsCountTowardByteLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var limiter Limiter
		stream, chunk := blockingStream{unblock: make(chan struct{})}, &api.BackupChunk{Data: make([]byte, 1<<20)}
		sendChunk := func() error {
			call, err := admitUserCall(t.Context(), &limiter, "ann")
			if err != nil {
				return err
			}
			return call.WrapStream(stream).SendMsg(chunk)
		}
		for range 64 {
			go func() { assert.NoError(t, sendChunk()) }()
		}
		synctest.Wait()
		require.ErrorContains(t, sendChunk(), "64 MiB of messages in flight")
		close(stream.unblock)
		synctest.Wait()
		require.NoError(t, sendChunk())
	})
}

func TestProposalSemaphoreLimitsCountAndBytes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for size, expectedCount := range map[int]int{0: 32, 256 << 10: 4, api.MaxMessageBytes: 1} {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			semaphore, acquiredCount := newProposalSemaphore(userLimits.proposals), 0
			for semaphore.Acquire(ctx, size) == nil {
				acquiredCount++
			}
			cancel()
			assert.Equal(t, expectedCount, acquiredCount)
			semaphore.Release(size)
			assert.NoError(t, semaphore.Acquire(t.Context(), size))
		}
	})
}
