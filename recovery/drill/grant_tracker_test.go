package drill

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

func newContainers(node string, ids ...uint64) (containers []*api.Container) {
	for _, id := range ids {
		containers = append(containers, &api.Container{Id: id, Node: node})
	}
	return containers
}

func newEndUpdate(id uint64, outcome spec.Outcome) *api.MasterNews {
	return &api.MasterNews{Reports: []*spec.Report{{Container: id, Outcome: outcome}}}
}

// In each case, a master has requested three containers, and has been granted containers 1 and 2 on
// node "a". Container 1 has finished.
func TestGrantTrackerDetectsEachDiscrepancy(t *testing.T) {
	noticeUpdate := &api.MasterNews{Reports: []*spec.Report{{Container: 2, Notice: &spec.Notice{DeadlineMs: 5}}}}
	for _, test := range []struct {
		nextUpdate *api.MasterNews
		live       []*api.Container
		expected   string
	}{
		{live: newContainers("a", 2)},
		{expected: "container 2 was granted and never ended, but no longer exists"},
		{live: newContainers("a", 2, 3), expected: "container 3 exists, but its grant was never received"},
		{live: newContainers("a", 2, 2), expected: "container 2 is listed twice"},
		{live: newContainers("a", 1, 2), expected: "container 1 had ended, and exists again"},
		{live: newContainers("b", 2), expected: "container 2 was granted on a, and is now on b"},
		{nextUpdate: &api.MasterNews{Grants: newContainers("a", 2)}, live: newContainers("a", 2), expected: "container 2 was granted twice"},
		{nextUpdate: &api.MasterNews{Grants: newContainers("a", 3, 4)}, live: newContainers("a", 2, 3, 4), expected: "4 containers were granted, but only 3 were requested"},
		{nextUpdate: newEndUpdate(1, spec.Outcome_OUTCOME_FINISHED), live: newContainers("a", 2), expected: "container 1 has a report after it ended"},
		{nextUpdate: newEndUpdate(3, spec.Outcome_OUTCOME_FINISHED), live: newContainers("a", 2), expected: "container 3 has a report, but its grant was never received"},
		{nextUpdate: newEndUpdate(2, spec.Outcome_OUTCOME_LOST), expected: "container 2 on a ended as lost"},
		{nextUpdate: noticeUpdate, live: newContainers("a", 2), expected: "container 2 received the preemption notice"},
	} {
		tracker := newGrantTracker()
		tracker.handleUpdate(&api.MasterNews{Grants: newContainers("a", 1, 2)})
		tracker.handleUpdate(newEndUpdate(1, spec.Outcome_OUTCOME_FINISHED))
		if test.nextUpdate != nil {
			tracker.handleUpdate(test.nextUpdate)
		}
		if problems := tracker.findDiscrepancies(test.live, 3); test.expected == "" {
			assert.Empty(t, problems)
		} else if assert.Len(t, problems, 1, test.expected) {
			assert.Contains(t, problems[0], test.expected)
		}
	}
}
