package raftnode

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/bobbin-sched/bobbin/fsm"
)

func TestClockIsSyncedOnlyWhenItMayHaveDrifted(t *testing.T) {
	const unixMs, pauseMs = 1_800_000_000_000, 3 * maxBatchIntervalMs
	var clock clusterClock
	speculative := &SpeculativeState{state: fsm.New()}
	for _, step := range []struct {
		name         string
		now          fsm.Time
		offsetMs     int64
		expectedSync bool
	}{
		{"start of the term", 1, unixMs, true},
		{"jitter", 100, unixMs + 2, false},
		{"step at the time of the previous batch", 100, unixMs - 5000, false},
		{"step back", 101, unixMs - 5000, true},
		{"step forward", 102, unixMs, true},
		{"idle", 102 + maxBatchIntervalMs, unixMs, false},
		{"frozen", 102 + maxBatchIntervalMs + pauseMs, unixMs, true},
	} {
		clock.advanceState(speculative, step.now, step.now+step.offsetMs)
		assert.Equal(t, step.expectedSync, speculative.takeEntry(1) != nil, step.name)
	}

	speculative = &SpeculativeState{state: fsm.NewAtVersion(fsm.Version1)}
	new(clusterClock).advanceState(speculative, 1, unixMs)
	assert.Nil(t, speculative.takeEntry(1), "version 1 has no syncs")
}
