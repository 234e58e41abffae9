package fsm_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

func TestClaimedAppIDIsUsableOnceByItsUser(t *testing.T) {
	h := newHarness(t)
	id := h.mustExecute(&record.Command{Op: &record.Command_ClaimAppId{ClaimAppId: &record.ClaimAppId{User: "ann"}}}).ID
	assert.Equal(t, id+1, h.mustExecute(submitCommand(&spec.App{Queue: "default"})).ID)

	submitClaimed := func(user string, id uint64) *record.Command {
		return &record.Command{Op: &record.Command_Submit{Submit: &record.Submit{App: &spec.App{Queue: "default"}, User: user, Claimed: id}}}
	}
	h = h.reloadFromSnapshot()
	h.requireRejected(submitClaimed("bob", id), "ask for a new one")
	h.requireRejected(submitClaimed("ann", id+2), "ask for a new one")
	assert.Equal(t, id, h.mustExecute(submitClaimed("ann", id)).ID)
	h.reloadFromSnapshot().requireRejected(submitClaimed("ann", id), "is already used")
}
