package client

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/bobbin-sched/bobbin/rpc/api"
)

// In every case, server a reports that it is the leader in term 3.
func TestLeaderIsSupersededOnlyByLeaderOfHigherTerm(t *testing.T) {
	for name, test := range map[string]struct {
		reportedByB    *api.Leadership
		expectedLeader string
	}{
		"b is down":                           {nil, "a"},
		"b follows a":                         {&api.Leadership{Term: 3, Leader: "a"}, "a"},
		"b is partitioned in a higher term":   {&api.Leadership{Term: 4}, "a"},
		"b follows a leader of a higher term": {&api.Leadership{Term: 4, Leader: "c"}, ""},
		"b leads in a higher term":            {&api.Leadership{Term: 4, Leader: "b", Leading: true}, "b"},
		"b led in a lower term":               {&api.Leadership{Term: 2, Leader: "b", Leading: true}, "a"},
	} {
		a := &serverConn{Name: "a", lastLeadership: &api.Leadership{Term: 3, Leader: "a", Leading: true}}
		b := &serverConn{Name: "b", lastLeadership: test.reportedByB}
		for _, servers := range [][]*serverConn{{a, b}, {b, a}} {
			c := &Client{ctx: t.Context(), servers: servers}
			c.selectLeaderLocked()
			var actualLeader string
			if c.leader != nil {
				actualLeader = c.leader.server.Name
			}
			assert.Equal(t, test.expectedLeader, actualLeader, name)
		}
	}
}

func TestOutageErrorDistinguishesNoLeaderFromUnreachableLeader(t *testing.T) {
	for leader, expected := range map[string]string{"": "has no leader", "a": "unreachable from this machine"} {
		a := &serverConn{Name: "a"}
		b := &serverConn{Name: "b", lastLeadership: &api.Leadership{Term: 3, Leader: leader}}
		err := (&Client{servers: []*serverConn{a, b}}).newOutageError()
		assert.ErrorContains(t, err, expected)
	}
}

func TestRejoinDelayAppliesOnlyAtStartOfTerm(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		leader := &serverConn{lastLeadership: &api.Leadership{Term: 2, Leader: "a", Leading: true, RejoinMs: 1000}}
		c := &Client{ctx: t.Context(), servers: []*serverConn{leader}}
		c.selectLeaderLocked()
		assert.Equal(t, 250*time.Millisecond, c.computeRejoinDelay(0.25))
		time.Sleep(time.Second)
		assert.Negative(t, c.computeRejoinDelay(0.99))

		leader.lastLeadership.Term++
		c.selectLeaderLocked()
		assert.Equal(t, 500*time.Millisecond, c.computeRejoinDelay(0.5))
	})
}
