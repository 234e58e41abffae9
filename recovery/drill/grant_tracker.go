package drill

import (
	"maps"
	"slices"
	"time"

	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// A grantTracker records every grant and report that one master received. It is independent of the
// servers, so their state can be checked against it.
type grantTracker struct {
	containers map[uint64]*trackedContainer // by container ID
	endedCount uint64
	// allowPreemption makes it valid for a container to be preempted after a notice.
	allowPreemption bool
	// lostNode, if set, is the node on which it is valid for a container to be lost.
	lostNode string
	// invalidUpdates describes the updates that contradicted earlier ones, or had an unexpected outcome.
	invalidUpdates problemList
}

type trackedContainer struct {
	key, node          string
	grantedAt, endedAt time.Time
	outcome            spec.Outcome
	notice             *spec.Notice
}

func newGrantTracker() *grantTracker {
	return &grantTracker{containers: map[uint64]*trackedContainer{}}
}

func (t *grantTracker) grantedCount() uint64 { return uint64(len(t.containers)) }

func (t *grantTracker) handleUpdate(update *api.MasterNews) {
	now := time.Now()
	for _, grant := range update.Grants {
		if t.containers[grant.Id] != nil {
			t.invalidUpdates.addf("container %d was granted twice", grant.Id)
			continue
		}
		t.containers[grant.Id] = &trackedContainer{key: grant.Key, node: grant.Node, grantedAt: now}
	}
	for _, report := range update.Reports {
		switch container := t.containers[report.Container]; {
		case container == nil:
			t.invalidUpdates.addf("container %d has a report, but its grant was never received", report.Container)
		case container.outcome != spec.Outcome_OUTCOME_RUNNING:
			t.invalidUpdates.addf("container %d has a report after it ended", report.Container)
		case report.Notice != nil && (container.notice != nil || report.Notice.Withdrawn):
			t.invalidUpdates.addf("the preemption notice for container %d was withdrawn or issued twice", report.Container)
		case report.Notice != nil:
			container.notice = report.Notice
		case report.Outcome != spec.Outcome_OUTCOME_RUNNING:
			container.outcome, container.endedAt = report.Outcome, now
			t.endedCount++
			if !t.isOutcomeExpected(container) {
				t.invalidUpdates.addf("container %d on %s ended as %s: %s", report.Container, container.node, report.Outcome.Label(), describeEnd(report))
			}
		}
	}
}

func (t *grantTracker) isOutcomeExpected(container *trackedContainer) bool {
	switch container.outcome {
	case spec.Outcome_OUTCOME_FINISHED, spec.Outcome_OUTCOME_RELEASED:
		return true
	case spec.Outcome_OUTCOME_PREEMPTED:
		return t.allowPreemption && container.notice != nil
	case spec.Outcome_OUTCOME_LOST:
		return t.lostNode != "" && container.node == t.lostNode
	default:
		return false
	}
}

func describeEnd(report *spec.Report) string {
	if report.Exit == nil {
		return report.Message
	}
	return "its task " + report.Exit.Describe() + "; last output: " + string(report.Exit.LastOutput)
}

// findDiscrepancies checks that liveContainers, as listed by the leader, are exactly the tracked
// containers that have not ended, with the same nodes and notices. It also checks that no more than
// requestedCount were granted. The result includes invalidUpdates.
func (t *grantTracker) findDiscrepancies(liveContainers []*api.Container, requestedCount uint64) problemList {
	problems := slices.Clone(t.invalidUpdates)
	if t.grantedCount() > requestedCount {
		problems.addf("%d containers were granted, but only %d were requested", t.grantedCount(), requestedCount)
	}
	isLive := map[uint64]bool{}
	for _, live := range liveContainers {
		switch tracked := t.containers[live.Id]; {
		case isLive[live.Id]:
			problems.addf("container %d is listed twice", live.Id)
		case tracked == nil:
			problems.addf("container %d exists, but its grant was never received", live.Id)
		case tracked.outcome != spec.Outcome_OUTCOME_RUNNING:
			problems.addf("container %d had ended, and exists again", live.Id)
		case tracked.node != live.Node:
			problems.addf("container %d was granted on %s, and is now on %s", live.Id, tracked.node, live.Node)
		case !tracked.notice.EqualVT(live.Notice):
			problems.addf("container %d received the preemption notice {%v}, and now has {%v}", live.Id, tracked.notice, live.Notice)
		}
		isLive[live.Id] = true
	}
	for _, id := range slices.Sorted(maps.Keys(t.containers)) {
		if t.containers[id].outcome == spec.Outcome_OUTCOME_RUNNING && !isLive[id] {
			problems.addf("container %d was granted and never ended, but no longer exists", id)
		}
	}
	return problems
}

// addToCounters counts the tracked containers in counters, by outcome.
func (t *grantTracker) addToCounters(counters *spec.Counters) {
	counters.Granted += t.grantedCount()
	for _, container := range t.containers {
		switch container.outcome {
		case spec.Outcome_OUTCOME_FINISHED:
			counters.Completed++
		case spec.Outcome_OUTCOME_FAILED, spec.Outcome_OUTCOME_OUT_OF_MEMORY:
			counters.Completed++
			counters.Failed++
		case spec.Outcome_OUTCOME_RELEASED, spec.Outcome_OUTCOME_UNUSED:
			counters.Released++
		case spec.Outcome_OUTCOME_PREEMPTED:
			counters.Preempted++
		case spec.Outcome_OUTCOME_LOST:
			counters.Lost++
		}
	}
}
