package fsm_test

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

const restoreUnixMs = 1_800_000_000_000

func (h harness) restore(unixMs int64) {
	require.NoError(h.T, h.PrepareForRestore(unixMs, nil))
	h.SuspendCertificates(unixMs)
}

func confirmCommand(name, keyID string, epoch uint64) *record.Command {
	return &record.Command{Op: &record.Command_ConfirmCertificate{ConfirmCertificate: &record.ConfirmCertificate{Subject: &record.Enroll{Name: name}, KeyId: keyID, Epoch: epoch}}}
}

func TestConfirmationAdoptsLaterEpoch(t *testing.T) {
	h := newHarness(t)
	h.startAppWithTask(testTask)
	h.mustExecute(enrollCommand(&record.Enroll{Name: "ann", Admin: true}))
	h.restore(restoreUnixMs)
	assert.True(t, h.Principal(false, "ann").Suspended)
	assert.True(t, h.Principal(false, "u").GetSuspended(), "the user of a running app must be listed")

	newEpoch := h.mustExecute(enrollCommand(&record.Enroll{Name: "ann"})).ID
	h.mustExecute(confirmCommand("ann", "second", 5000))
	h.requireRejected(confirmCommand("ann", "first", 0), "has been revoked")
	assert.GreaterOrEqual(t, newEpoch, h.Principal(false, "ann").Epoch, "the confirmation must not revoke a newer certificate")

	var snapshot bytes.Buffer
	require.NoError(t, h.Save(&snapshot))
	loaded, err := fsm.Load(&snapshot)
	require.NoError(t, err)
	assert.EqualValues(t, restoreUnixMs, loaded.RestoredUnixMs)
	assert.Equal(t, []string{"second"}, loaded.Principal(false, "ann").ConfirmedKeyIds)

	h.restore(restoreUnixMs + 1000)
	assert.Empty(t, h.Principal(false, "ann").ConfirmedKeyIds, "a second restore suspends the certificate again")
	h.mustExecute(revokeCommand(&record.Revoke{Name: "ann", UnixMs: 1}))
	assert.Greater(t, h.Principal(false, "ann").Epoch, newEpoch, "a revocation covers unknown epochs even if the clock is behind")
}

func TestOnlyAgentOfLiveNodeIsAwaited(t *testing.T) {
	h := newHarness(t)
	h.registerNode("directory/boot-1")
	assert.False(t, h.IsAwaitingAgent("n", "directory/boot-1"))
	h.restore(restoreUnixMs)
	assert.True(t, h.IsAwaitingAgent("n", "directory/boot-2"))
	assert.False(t, h.IsAwaitingAgent("n", "other/boot-1"))
	assert.False(t, h.IsAwaitingAgent("other", "directory/boot-1"))

	h.mustExecute(&record.Command{Op: &record.Command_SetNodeState{SetNodeState: &record.SetNodeState{Node: 1, State: spec.NodeState_NODE_STATE_LOST}}})
	assert.True(t, h.IsAwaitingAgent("n", "directory/boot-1"), "an agent may be later than node_expiry")
	h.restore(restoreUnixMs + 1000)
	assert.False(t, h.IsAwaitingAgent("n", "directory/boot-1"))
}

func TestUpgradeStartsLifetimeOfVersion1Tokens(t *testing.T) {
	h := newHarnessAtVersion(t, fsm.Version1)
	h.mustExecute(&record.Command{Op: &record.Command_TokenKey{TokenKey: &record.TokenKey{Secret: []byte("secret"), UnixMs: 1}}})
	raise := &record.Command{Op: &record.Command_RaiseClusterVersion{RaiseClusterVersion: &record.RaiseClusterVersion{Version: fsm.Version2}}}
	require.NoError(t, h.Apply(1, 1, &record.Entry{Term: 1, Seq: 1, UnixMs: 5000, Commands: []*record.Command{raise}}))
	assert.EqualValues(t, 5000, h.TokenKey.UpgradedUnixMs)
	assert.Equal(t, []byte("secret"), h.TokenKey.Secret)
}

func TestRepeatedRevocationsApplyBeforeAgentsRejoin(t *testing.T) {
	h := newHarness(t)
	app := h.startAppWithTask(testTask)
	require.NoError(t, h.PrepareForRestore(restoreUnixMs, nil))
	require.ErrorContains(t, h.RepeatRevocations(restoreUnixMs, fsm.Revocations{Users: []string{"a b"}}), "user name")
	require.NoError(t, h.RepeatRevocations(restoreUnixMs, fsm.Revocations{Users: []string{"u"}, Nodes: []string{"n"}}))
	h.SuspendCertificates(restoreUnixMs)
	require.NoError(t, h.Check())
	assert.Equal(t, spec.AppState_APP_STATE_KILLED, h.App(app).State)
	assert.EqualValues(t, restoreUnixMs, h.Principal(true, "n").GetEpoch())
	assert.False(t, h.IsAwaitingAgent("n", "first"))
}
