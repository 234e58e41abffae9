package queuecmd

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/bobbin-sched/bobbin/fsm/spec"
)

func TestLeafQueueThatBecomesParentIsDrained(t *testing.T) {
	config := &spec.Config{Queues: []*spec.Queue{{Name: "a", Queues: []*spec.Queue{{Name: "x"}}}, {Name: "b"}}}
	assert.Equal(t, []drainingQueueReport{{"root.a", 3}}, findQueuesToDrain(config, []queueReport{
		{Path: "root", RunningApps: 3, QueuedApps: 1},
		{Path: "root.a", Leaf: true, RunningApps: 2, QueuedApps: 1},
		{Path: "root.b", Leaf: true, RunningApps: 1},
		{Path: "root.empty", Leaf: true},
	}))
}
