package nodenet

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/rpc/identity"
)

func TestDetectUsesTheRouteUnlessOverridden(t *testing.T) {
	servers := []identity.Member{{Address: "127.0.0.1:1"}}
	detected, err := Detect("", servers)
	require.NoError(t, err)
	require.Equal(t, "127.0.0.1", detected.Address)
	require.NotEmpty(t, detected.Interface)

	// No interface has this address, so the route gives the interface.
	overridden, err := Detect("198.51.100.7", servers)
	require.NoError(t, err)
	require.Equal(t, "198.51.100.7", overridden.Address)
	require.Equal(t, detected.Interface, overridden.Interface)

	_, err = Detect("", nil)
	require.ErrorContains(t, err, "no route")
}
