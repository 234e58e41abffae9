package yarn

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

// Every release must decode the fixtures in testdata/format-1. Their keys are Go
// field names, and a renamed field decodes as zero with no error, so every stored
// field has a distinct non-zero value. Re-encoding detects a removed field. Never
// regenerate a fixture; add a directory for each new format.

func TestFormat1CheckpointRoundTrips(t *testing.T) {
	fixture, err := os.ReadFile("testdata/format-1/checkpoint.json")
	require.NoError(t, err)
	expected := allocateCheckpoint{
		Attempt:   2,
		Response:  3,
		Received:  position{Container: 4, Report: 5},
		Sent:      position{Container: 6, Report: 7},
		Blacklist: []string{"node-1", "node-2"},
	}
	actual := decodeCheckpoint(&fsm.App{Checkpoint: fixture})
	require.Equal(t, expected, actual)
	require.JSONEq(t, string(fixture), string(actual.encode()))
}

// Clients and masters hold tokens across an upgrade, and a token's password is
// derived from the exact bytes of its identifier.
func TestFormat1TokenIdentifierRoundTrips(t *testing.T) {
	fixture, err := os.ReadFile("testdata/format-1/token-identifier.bin")
	require.NoError(t, err)
	key := signingKey{&record.TokenKey{Secret: []byte("test secret")}}
	expected := claims{
		Kind:      "token-kind",
		Holder:    identity.Identity{Role: "user", Name: "alice", Groups: []string{"group-1"}, Epoch: 2},
		App:       3,
		Node:      "node-1",
		Container: 4,
	}
	actual, err := key.verifyIdentifier(fixture)
	require.NoError(t, err)
	require.Equal(t, expected, actual)
	require.Equal(t, fixture, key.signToken(actual, "service").Identifier)
}
