package fsm_test

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

func raiseVersionCommand(version fsm.Version) *record.Command {
	return &record.Command{Op: &record.Command_RaiseClusterVersion{RaiseClusterVersion: &record.RaiseClusterVersion{Version: version}}}
}

func TestNewerCommandIsRejectedUntilVersionIsRaised(t *testing.T) {
	h := newHarnessAtVersion(t, fsm.Version1)
	command := &record.Command{Op: &record.Command_RecordEvent{RecordEvent: &spec.Event{Kind: spec.Event_KIND_CLUSTER_UPGRADED}}}
	h.requireRejected(command, "requires cluster version 2, but the cluster is at version 1")
	h.requireRejected(raiseVersionCommand(fsm.MaxSupportedVersion+1), "the newest that this build supports")
	h.mustExecute(raiseVersionCommand(fsm.Version2))
	require.False(t, h.mustExecute(raiseVersionCommand(fsm.Version1)).Changed, "the version never decreases")
	h.mustExecute(command)
}

func TestSnapshotsUseNoFieldAboveClusterVersion(t *testing.T) {
	for version := fsm.Version1; version <= fsm.MaxSupportedVersion; version++ {
		for seed := range uint64(5) {
			state, _ := runRandomCommandsAtVersion(version, seed, func(state *fsm.State) {
				require.LessOrEqual(t, fsm.FindRequiredVersion(state), version, "seed %d", seed)
			})
			loaded, err := fsm.Load(bytes.NewReader(saveSnapshot(t, state)))
			require.NoError(t, err)
			require.Equal(t, version, loaded.ClusterVersion)
		}
	}
}
