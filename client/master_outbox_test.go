package client

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm/spec"
)

func TestDeferredAckIsSentWithNextChangeOrOnFlush(t *testing.T) {
	var o outbox
	require.False(t, o.deferAck(0))
	require.True(t, o.deferAck(3))
	require.False(t, o.deferAck(5), "an acknowledgment is already pending")
	require.Nil(t, o.takeUpdate())

	o.addRelease(7)
	require.True(t, o.takeUpdate().EqualVT(&spec.Update{Seq: 1, Acknowledge: 5, Releases: []uint64{7}}))
	o.flushAck()
	require.Nil(t, o.takeUpdate())

	require.True(t, o.deferAck(6))
	o.flushAck()
	require.True(t, o.takeUpdate().EqualVT(&spec.Update{Seq: 2, Acknowledge: 6}))
}
