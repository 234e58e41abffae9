package scheduler

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

const (
	// maxExplainedAsks bounds the result of ExplainPendingAsks.
	maxExplainedAsks = 1000
	// maxEstimatedAsks is how many of those get an estimate without holding reservations.
	// Each takes a scan of the cluster, and the later ones wait for the earlier.
	maxEstimatedAsks = 10
)

// A PendingAsk is an ask that has pending containers, and the reason that they have not
// been granted, as `bobbin app why` prints it.
type PendingAsk struct {
	Ask    *fsm.Ask
	Reason string
	// EstimatedStart is when it gets its next grant if running containers last until their
	// deadlines, and LatestStart is the start that it has been promised. Either may be fsm.Never.
	EstimatedStart, LatestStart fsm.Time
}

// ExplainPendingAsks returns the pending asks of the app with the given ID, in scheduling
// order. It runs the same checks as Plan, but makes no decision.
func (s *Scheduler) ExplainPendingAsks(id fsm.AppID) (pending []PendingAsk) {
	s.syncIndex()
	if owner := s.apps.get(id); owner != nil {
		asks := owner.listPendingAsks()
		for i, a := range asks[:min(len(asks), maxExplainedAsks)] {
			explained := PendingAsk{a.Ask, s.explainAsk(a), fsm.Never, fsm.Never}
			if i < maxEstimatedAsks || a.hasReservations {
				s.addEstimate(&explained, a)
			}
			pending = append(pending, explained)
		}
	}
	return pending
}

// addEstimate adds the start of the ask to explained, if it is known.
func (s *Scheduler) addEstimate(explained *PendingAsk, a *ask) {
	start := s.estimateStart(a)
	if start == fsm.Never {
		return
	}
	explained.EstimatedStart = start
	explained.Reason += "; estimated start " + s.formatTimeUntil(start)
	if a.LatestStart >= start {
		explained.LatestStart = a.LatestStart
	}
	if a.LatestStart > start {
		explained.Reason += ", or at the latest " + s.formatTimeUntil(a.LatestStart)
	} else if !a.isHolder() {
		explained.Reason += ", unless another ask goes first"
	}
}

func (s *Scheduler) explainAsk(a *ask) string {
	if eligibility := a.checkEligibility(); eligibility != eligible {
		return s.explainIneligibility(a, eligibility)
	}
	if a.isOverhead() {
		return s.explainOverheadMaster(a)
	}
	var reasons []string
	violation := a.checkLimits(a.grantSize())
	switch {
	case len(a.HeldReservations) > 0:
		reasons = s.explainReservations(a)
	case violation != nil:
		reasons = append([]string{explainLimitViolation(a, violation)}, s.explainQuotaHolds(a, violation)...)
	case s.findNodesForGrant(a) != nil:
		return "resources are available, and it is about to be granted"
	case a.locality.level == anyNode:
		reasons = []string{s.explainNodeRejections(a, false)}
	}
	if a.isBehindWideHolder() && violation == nil && !a.hasReservations {
		reasons = append(reasons, "it cannot reserve until the reservations of another app in its queue are served")
	}
	if u := a.owner.user; violation == nil && !a.hasReservations && u.order.key().GroupRank > 0 && len(u.leaf.users) > 1 {
		reasons = append(reasons, fmt.Sprintf("%s would exceed the user_share in %s, and so goes after users with less", u.name, u.leaf.Path))
	}
	if a.locality.level != anyNode {
		reasons = append(reasons, s.explainLocalityWait(a))
	}
	startTime := a.owner.preemptionStartTime()
	if startTime != fsm.Never && a.preemptingCount == 0 && (violation == nil || violation.kind == queueMaxLimit) {
		ground := "the app is below its share"
		s.resolveShareConfigs()
		if q := a.findCoveringGuarantee(getActualUsage, true); q != nil {
			ground = "the ask is within the guarantee of " + q.Path
		}
		if startTime > s.state.ReviewedAt {
			// No review has searched for victims yet.
			reasons = append(reasons, ground+", and may preempt "+s.formatTimeUntil(max(startTime, s.state.Now+1)))
		} else if a.locality.level == anyNode {
			reasons = append(reasons, ground+", but no node has enough that may be preempted")
		}
	}
	return strings.Join(reasons, "; ")
}

func (s *Scheduler) explainIneligibility(a *ask, eligibility eligibility) string {
	switch eligibility {
	case appNotRunning:
		if a.owner.isInfeasible() && !a.isRequested {
			return s.explainIneligibility(a, masterNotRunning)
		} else if a.owner.isInfeasible() {
			return s.explainIneligibility(a, a.checkFeasibility()) + "; the app stays queued, outside max_apps, until an ask can fit"
		}
		if q := s.findQueueAtMaxApps(a.owner.leaf); q != nil {
			return fmt.Sprintf("the app is queued: %s runs its max_apps of %d", q.Path, q.Spec.GetMaxApps())
		}
		return "the app is about to be admitted"
	case masterNotRunning:
		return "the app's master is not running yet"
	case reportBacklogFull:
		return fmt.Sprintf("the app's master has yet to acknowledge %d reports", a.owner.UnacknowledgedReportCount())
	case exceedsHardLimit:
		violation, required := a.checkHardLimits(countNothing, a.computeMinUsage()), a.grantSize().String()
		if a.checkHardLimits(countNothing, a.grantSize()) == nil {
			required += " beside its master"
		}
		return fmt.Sprintf("needs %s, which is more than the %s in %s", required, violation.formatLimit(), violation.scope.queue.Path)
	}
	if s.state.LiveNodeCount == 0 {
		return "the cluster has no nodes"
	}
	return s.explainNodeRejections(a, true)
}

func explainLimitViolation(a *ask, violation *limitViolation) string {
	q, limitText := violation.scope.queue, violation.formatLimit()
	switch violation.kind {
	case queueMaxLimit:
		name := violation.limit.Resource
		if remaining := violation.limit.Amount - q.allocated.Get(name); remaining > 0 {
			return fmt.Sprintf("%s has only %s left under its %s", q.Path, resource.Describe(name, remaining), limitText)
		}
		return fmt.Sprintf("%s is at its %s", q.Path, limitText)
	case userMaxLimit:
		return fmt.Sprintf("%s is at the %s in %s", a.owner.User, limitText, q.Path)
	case userMasterShareLimit:
		return fmt.Sprintf("the masters of %s are at the %s within the user_max in %s", a.owner.User, limitText, q.Path)
	}
	return fmt.Sprintf("the masters in %s are at its %s", q.Path, limitText)
}

func (s *Scheduler) explainQuotaHolds(a *ask, violation *limitViolation) []string {
	switch {
	case a.quotaHold != nil:
		return []string{"quota is held for it as containers end"}
	case violation.isHard() && !violation.scope.sumHoldsAhead(a).IsZero():
		return []string{"quota is held for an earlier ask"}
	}
	return nil
}

// formatLimit returns the name and value of the limit, such as "maximum of 64 GiB".
func (v *limitViolation) formatLimit() string {
	name := [...]string{
		queueMaxLimit:        "maximum",
		userMaxLimit:         "user_max",
		masterShareLimit:     "max_master_share",
		userMasterShareLimit: "max_master_share",
	}[v.kind]
	return name + " of " + v.limit.String()
}

// explainNodeRejections counts the live nodes by the first reason that each cannot take
// a container of the ask. If assumeEmpty is set, it ignores what the nodes are running.
func (s *Scheduler) explainNodeRejections(a *ask, assumeEmpty bool) string {
	nodeCounts := map[nodeRejection]int{}
	var fittingCount int64
	for _, n := range s.nodes.all.nodes {
		if n.State == spec.NodeState_NODE_STATE_LOST {
			continue
		}
		available := n.Free
		if assumeEmpty {
			available = a.subtractOwnMaster(n, n.capacity)
		}
		if rejection := a.findNodeRejection(n, available, assumeEmpty); rejection != (nodeRejection{}) {
			nodeCounts[rejection]++
		} else {
			fittingCount += a.size.CountIn(available)
		}
	}
	summary := "fits none of " + spec.FormatCount(s.state.LiveNodeCount, "node")
	if fittingCount > 0 {
		summary = fmt.Sprintf("is a gang of %d, and only %d would fit", a.containersPerGrant, fittingCount)
	}
	if assumeEmpty {
		summary += ", even if empty"
	}
	var details []string
	for _, rejection := range slices.SortedFunc(maps.Keys(nodeCounts), func(a, b nodeRejection) int {
		return cmp.Or(cmp.Compare(nodeCounts[b], nodeCounts[a]), cmp.Compare(a.pluralVerb, b.pluralVerb), cmp.Compare(a.detail, b.detail))
	}) {
		count := nodeCounts[rejection]
		details = append(details, fmt.Sprintf("%d %s %s", count, pluralize(count, rejection.singularVerb, rejection.pluralVerb), rejection.detail))
	}
	if details == nil {
		return summary
	}
	return summary + ": " + strings.Join(details, ", ")
}

// A nodeRejection is the reason that a node cannot take a container, as a phrase that
// follows a count of nodes: "1 lacks memory" or "2 lack memory".
type nodeRejection struct{ singularVerb, pluralVerb, detail string }

// findNodeRejection returns why a container of the ask does not fit in the available
// resources of n, or the zero value if it does.
func (a *ask) findNodeRejection(n *node, available resource.Vector, assumeEmpty bool) nodeRejection {
	capability := spec.FindMissingCapability(n.Capabilities, a.indexedSpec.RequiredCapabilities())
	switch label := a.findMissingLabel(n); {
	case label != "":
		return nodeRejection{"lacks", "lack", strings.TrimSuffix("the label "+label+"="+a.indexedSpec.Require[label], "=")}
	case capability != "":
		return nodeRejection{"lacks", "lack", "the capability " + capability}
	case a.avoidsNode(n):
		return nodeRejection{"is", "are", "avoided"}
	case n.Draining():
		return nodeRejection{"is", "are", "draining"}
	case !n.Healthy():
		return nodeRejection{"is", "are", "unhealthy"}
	case assumeEmpty && !a.size.FitsIn(available) && a.size.FitsIn(n.capacity):
		return nodeRejection{"is", "are", "too small beside the app's own master"}
	case assumeEmpty:
		// The remaining cases are temporary conditions.
	case !n.Schedulable():
		return nodeRejection{"is", "are", "silent"}
	case n.Score == 0:
		return nodeRejection{"is", "are", "at the limit of containers"}
	case !a.size.FitsIn(available) && a.size.FitsIn(available.Add(n.Reserved)):
		return nodeRejection{"is", "are", "reserved for others"}
	default:
		available = available.Add(n.Reserved) // to name a resource that is lacking even without reservations
	}
	for name, amount := range a.size.All() {
		if amount > available.Get(name) {
			return nodeRejection{"lacks", "lack", name}
		}
	}
	return nodeRejection{}
}

// findMissingLabel returns the alphabetically first label that the ask requires and n
// does not match, or "".
func (a *ask) findMissingLabel(n *node) (missing string) {
	for name, required := range a.indexedSpec.Require {
		if actual, ok := n.Spec.Labels[name]; (!ok || actual != required) && (missing == "" || name < missing) {
			missing = name
		}
	}
	return missing
}

func (s *Scheduler) explainReservations(a *ask) []string {
	var nodeNames []string
	reservedNodes := set[*node]{}
	for _, r := range a.HeldReservations {
		if n := s.nodes.byID[r.Node]; !reservedNodes.contains(n) {
			reservedNodes.add(n)
			nodeNames = append(nodeNames, n.Spec.Name)
		}
	}
	// Victims are on the reserved nodes, unless they only free quota under a queue's max.
	location := "there"
	noticeCount, stoppingCount, deadline := s.countVictims(a.owner, reservedNodes)
	if noticeCount+stoppingCount == 0 && a.preemptingCount > 0 {
		location = "elsewhere"
		noticeCount, stoppingCount, deadline = s.countVictims(a.owner, s.nodes.withTerminating)
	}
	formatVictims := func(count int) string {
		return fmt.Sprintf("%s %s %s", spec.FormatCount(count, "container"), location, pluralize(count, "is", "are"))
	}
	summary := "holds " + formatNameList(nodeNames)
	switch {
	case noticeCount > 0:
		return []string{summary, formatVictims(noticeCount) + " preempted " + s.formatTimeUntil(deadline)}
	case stoppingCount > 0:
		return []string{summary, formatVictims(stoppingCount) + " being stopped for it"}
	}
	reasons := []string{summary + " until containers there end", s.explainNodeRejections(a, false)}
	if s.computeHolderForecast(a).isStalled(s.state.Now) {
		reasons = append(reasons, "a container with no time limit blocks it, so other asks may use its idle resources")
	}
	return reasons
}

// countVictims counts the containers on nodes that are being preempted for beneficiary,
// and returns the latest deadline of their notices.
func (s *Scheduler) countVictims(beneficiary *app, nodes set[*node]) (noticeCount, stoppingCount int, deadline fsm.Time) {
	for n := range nodes {
		for _, c := range s.containersOn(n, func(slot fsm.Slot) bool { return slot.HasPreemptionNotice || slot.Stopping }) {
			switch {
			case c.Termination.Beneficiary != beneficiary.ID:
			case c.Stopping():
				stoppingCount++
			default:
				noticeCount, deadline = noticeCount+1, max(deadline, c.Termination.Deadline)
			}
		}
	}
	return noticeCount, stoppingCount, deadline
}

func (s *Scheduler) explainLocalityWait(a *ask) string {
	untilAnyNode := s.formatTimeUntil(a.locality.anyNodeAt)
	if a.locality.level == nodeLocal {
		return fmt.Sprintf("waits for %s; will try the same racks %s, and any node %s",
			formatNameList(a.indexedSpec.Prefer), s.formatTimeUntil(a.locality.rackLocalAt), untilAnyNode)
	}
	return "waits for its preferred racks; will try any node " + untilAnyNode
}

// formatTimeUntil returns the time from now until t, rounded up, such as "in 3 s" or "in 1h30m".
func (s *Scheduler) formatTimeUntil(t fsm.Time) string {
	seconds := (max(0, t-s.state.Now) + 999) / 1000
	if seconds < 600 {
		return fmt.Sprintf("in %d s", seconds)
	}
	return "in " + spec.FormatDuration((seconds+59)/60*60_000)
}

func formatNameList(names []string) string {
	const maxShown = 3
	if len(names) > maxShown {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:maxShown], ", "), len(names)-maxShown)
	}
	return strings.Join(names, ", ")
}

func pluralize(count int, singular, plural string) string {
	if count == 1 {
		return singular
	}
	return plural
}
