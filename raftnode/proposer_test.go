package raftnode

import (
	"context"
	"sync"
	"testing"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm/fsmtest"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

func TestAskAndGrantCommitInOneEntry(t *testing.T) {
	c := newTestCluster(t, 1)
	node := &spec.Node{Name: "n", Capacity: &spec.Resources{Cpu: 4000}}
	c.commitCommand(&record.Command{Op: &record.Command_Register{Register: &record.Register{Node: node}}})
	c.commitCommand(newSubmitCommand("", 0))
	before := c.nodes["s0"].CloneState()
	c.commitCommand(fsmtest.NewUpdateCommand(before.App(1), &spec.Update{Asks: []*spec.Ask{{Key: "k", Total: 3, Resources: &spec.Resources{Cpu: 1000}}}}))
	after := c.nodes["s0"].CloneState()
	require.Equal(t, before.Seq+1, after.Seq)
	require.Equal(t, 3, after.Root().ContainerCount)
}

func TestQueuedRequestsCommitInOneEntry(t *testing.T) {
	c := newTestCluster(t, 1)
	_, proposer := c.waitForLeader()
	require.NoError(t, proposer.AwaitReadBarrier(t.Context())) // wait for the entry with the election event
	initialSeq := c.nodes["s0"].CloneState().Seq
	var pendingRequests sync.WaitGroup
	allQueued := make(chan struct{})
	for range 100 {
		pendingRequests.Add(1)
		require.NoError(t, proposer.ProposeAsync(t.Context(), func(speculative *SpeculativeState) error {
			<-allQueued
			_, err := speculative.Execute(newSubmitCommand("", 0))
			return err
		}, func(err error) {
			assert.NoError(t, err)
			pendingRequests.Done()
		}))
	}
	close(allQueued)
	pendingRequests.Wait()
	state := c.nodes["s0"].CloneState()
	require.Equal(t, 100, state.Root().AppCount)
	require.Equal(t, initialSeq+1, state.Seq)
}

func TestPanicInProposerDiscardsOnlySpeculativeState(t *testing.T) {
	c := newTestCluster(t, 1)
	_, proposer := c.waitForLeader()
	require.ErrorIs(t, proposer.Propose(t.Context(), func(speculative *SpeculativeState) error {
		_, _ = speculative.Execute(newSubmitCommand("discarded", 0))
		panic("injected panic")
	}), ErrNotLeader)
	c.commitCommand(newSubmitCommand("committed", 0))
	c.waitUntil(func(t *assert.CollectT) {
		root := c.nodes["s0"].CloneState().Root()
		require.Equal(t, []int{1, 1}, []int{root.AppCount, root.RunningAppCount})
	})
}

func TestEntryIsNotAppendedAfterRejectedEntry(t *testing.T) {
	t.Parallel()
	c := newTestCluster(t, 3)
	stoppedFollower := c.pickFollower()
	c.crashNode(stoppedFollower)
	c.commitCommand(newSubmitCommand("", 0))
	leader, proposer := c.waitForLeader()
	executed := make(chan struct{}, 2+minPipelinedRequests)
	proposeSubmits := func(count int, onCommit func(error)) {
		for range count {
			require.NoError(t, proposer.ProposeAsync(t.Context(), func(speculative *SpeculativeState) error {
				executed <- struct{}{}
				_, err := speculative.Execute(newSubmitCommand("", 0))
				return err
			}, onCommit))
		}
		for range count {
			select {
			case <-executed:
			case <-proposer.Context().Done():
			}
		}
	}
	// While this callback blocks, the Proposer cannot learn that a later entry was rejected.
	isBlocked, unblock := make(chan struct{}), make(chan struct{})
	proposeSubmits(1, func(error) { close(isBlocked); <-unblock })
	<-isBlocked

	// Raft rejects entries until this transfer times out.
	raftInstance := c.nodes[leader].raft
	transfer := raftInstance.LeadershipTransferToServer(raft.ServerID(stoppedFollower), raft.ServerAddress(stoppedFollower))
	waitForBarrierResult := func(expected error) {
		c.waitUntil(func(t *assert.CollectT) { require.Equal(t, expected, raftInstance.Barrier(0).Error()) })
	}
	waitForBarrierResult(raft.ErrLeadershipTransferInProgress)
	proposeSubmits(1, func(error) {})
	require.Error(t, transfer.Error())
	require.NoError(t, c.startNode(stoppedFollower))
	waitForBarrierResult(nil)

	proposeSubmits(minPipelinedRequests, func(error) {})
	waitForBarrierResult(nil) // allows the Proposer time to submit the entry
	close(unblock)
	<-proposer.Context().Done()
	waitForBarrierResult(nil)
	require.NoError(t, context.Cause(c.nodes[leader].ctx))
	require.Equal(t, 2, c.waitForConvergence().Root().AppCount)
}

func TestFailedLogWriteStopsServer(t *testing.T) {
	c := newTestCluster(t, 1)
	_, proposer := c.waitForLeader()
	node := c.nodes["s0"]
	require.NoError(t, node.store.Close())
	require.ErrorIs(t, proposer.AwaitReadBarrier(t.Context()), ErrNotLeader)
	require.ErrorContains(t, node.Close(), "cannot write the log")
}
