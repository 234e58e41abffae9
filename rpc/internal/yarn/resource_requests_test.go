package yarn

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/internal/hadoop"
)

// The simulated master decrements its request for each grant that it receives, as Spark does.
// Grants are made at random times, and random responses are lost.
func TestGrantCountEqualsRequestedCount(t *testing.T) {
	for seed := range uint64(50) {
		f, random := newStateFixture(t), rand.New(rand.NewPCG(seed, 0))
		grantUpTo := func(n int) {
			for ; n > 0 && f.Ask(1).Pending() > 0; n-- {
				f.execute(&record.Command{Op: &record.Command_Grant{Grant: &record.Grant{Ask: 1, Nodes: []uint32{1}}}})
			}
		}
		var received position
		requestedCount := 10
		for range 20 {
			requestedCount += random.IntN(3)
			// The app owns all containers in the cluster, so the last received container ID is also
			// the number received.
			f.sendRequests(received, nil, newRequest(anyLocation, int32(requestedCount-int(received.Container))))
			if grantUpTo(random.IntN(3)); random.IntN(3) > 0 {
				received = received.advance(f.State, f.App(1))
			}
			grantUpTo(random.IntN(3))
		}
		grantUpTo(1000)
		require.Equal(t, requestedCount, f.App(1).ContainerCount, "seed %d", seed)
	}
}

func TestResourceRequestsMergeIntoOneAsk(t *testing.T) {
	f := newStateFixture(t)
	ask := f.sendRequests(position{}, nil, newRequest("A", 1), newRequest("B", 1), newRequest("unknown-host", 1),
		newRequest(defaultRack, 2), newRequest("/rb", 1), newRequest(anyLocation, 2))
	assert.EqualValues(t, 2, ask.Pending())
	assert.Equal(t, []string{"a", "b"}, ask.Spec.Prefer)
	assert.Equal(t, []string{"rb"}, ask.Spec.PreferRacks)

	ask = f.sendRequests(position{}, nil, newRequest("B", 0), newRequest("/rb", 0), newRequest(anyLocation, 1))
	assert.Equal(t, []string{"a"}, ask.Spec.Prefer)
	assert.Empty(t, ask.Spec.PreferRacks)
	assert.Nil(t, f.Ask(2))

	assert.Equal(t, []string{"b"}, f.sendRequests(position{}, []string{"B"}).Spec.Avoid)
	assert.Equal(t, []string{"a"}, f.sendRequests(position{}, []string{"/ra"}).Spec.Avoid)
}

func TestOversizedRequestIsRejectedAfterZeroCount(t *testing.T) {
	f, oversized := newStateFixture(t), newRequest(anyLocation, 0)
	oversized.Size.Mebibytes = 2000
	f.sendRequests(position{}, nil, oversized)
	oversized.Count = 1
	assert.ErrorContains(t, newAskTranslator(f.State, f.App(1), position{}).applyRequests([]*hadoop.ResourceRequest{oversized}), "fits no node")
}
