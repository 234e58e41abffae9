package raftnode

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
)

func TestPreconditionSeesUncommittedCommands(t *testing.T) {
	c := newTestCluster(t, 3)
	leader, proposer := c.waitForLeader()
	errRevoked := errors.New("revoked")
	ctx := WithPrecondition(t.Context(), func(state *fsm.State) error {
		if state.Principal(false, "admin").GetRevoked() {
			return errRevoked
		}
		return nil
	})
	require.NoError(t, proposer.AwaitReadBarrier(ctx))
	require.NoError(t, proposer.ProposeAsync(t.Context(), func(speculative *SpeculativeState) error {
		_, err := speculative.Execute(&record.Command{Op: &record.Command_Revoke{Revoke: &record.Revoke{Name: "admin"}}})
		return err
	}, func(error) {}))
	require.ErrorIs(t, proposer.AddMember(ctx, Member{"new", "new"}, "admin"), errRevoked)
	require.ErrorIs(t, proposer.RemoveMember(ctx, c.pickFollower(), "admin"), errRevoked)
	require.Len(t, c.nodes[leader].getLeadership().Members, 3)
}
