package yarn

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"

	"github.com/bobbin-sched/bobbin/internal/hadoop"
	"github.com/bobbin-sched/bobbin/internal/hadoop/ipc"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// leaderlessConn simulates a cluster with no leader: every call blocks until its context ends.
type leaderlessConn struct{ grpc.ClientConnInterface }

func (leaderlessConn) Invoke(ctx context.Context, _ string, _, _ any, _ ...grpc.CallOption) error {
	<-ctx.Done()
	return ctx.Err()
}

func TestRelayWithoutLeaderReturnsRetriableBeforeClientTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := relay{api.NewYarnClient(leaderlessConn{})}
		for _, call := range []func() ([]byte, error){
			func() ([]byte, error) { return r.GetPassword(t.Context(), nil) },
			func() ([]byte, error) { return r.HandleCall(t.Context(), ipc.Call{}) },
		} {
			start := time.Now()
			_, err := call()
			var exception *ipc.Exception
			require.ErrorAs(t, err, &exception)
			assert.Equal(t, ipc.Retriable, exception.Class)
			assert.Less(t, time.Since(start), hadoop.CallTimeout)
		}
	})
}
