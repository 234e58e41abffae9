package client

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/bobbin-sched/bobbin/rpc/identity"
)

// The clients have no servers, so the outage lasts for as long as the test's fake clock runs.
func TestOnlyManagedMasterWaitsOutOutageToAttach(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		authority, err := identity.NewAuthority()
		require.NoError(t, err)
		attach := func(id identity.Identity) error {
			credential, err := authority.Issue(id)
			require.NoError(t, err)
			c, err := Dial(identity.Config{Credential: credential}, Options{})
			require.NoError(t, err)
			defer c.Close()
			ctx, cancel := context.WithTimeout(t.Context(), 30*24*time.Hour)
			defer cancel()
			_, err = c.Attach(ctx, 1)
			return err
		}
		assert.Equal(t, codes.Unavailable, status.Code(attach(identity.Identity{Role: identity.User, Name: "ann"})))
		assert.ErrorIs(t, attach(identity.Identity{Role: identity.Master, Name: "1.1"}), context.DeadlineExceeded)
	})
}
