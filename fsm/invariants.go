package fsm

import (
	"errors"
	"fmt"
	"slices"

	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// maxViolations limits the length of the error for a badly corrupted state.
const maxViolations = 20

// Check recomputes every total and index from the live objects, and returns the violated
// invariants as a joined error. It shares no accounting code with the command handlers.
func (s *State) Check() error {
	c := checker{State: s, nodeTotals: map[NodeID]*totals{}, queueTotals: map[QueueID]*totals{}, liveCountByAsk: map[AskID]int{}}
	if s.Root() == nil {
		return errors.New("there is no root queue")
	}
	for node := range s.nodes.All() {
		c.nodeTotals[node.ID] = &totals{}
	}
	for q := range s.Queues() {
		c.queueTotals[q.ID] = &totals{}
	}
	var askCount, doneAppCount, specBytes int
	for app := range s.Apps() {
		c.checkApp(app)
		askCount += app.asks.Len()
		if app.Done() {
			doneAppCount++
		} else {
			specBytes += specSizeBytes(app.Spec)
		}
	}
	c.checkCount("cluster", "ask count", s.asks.Len(), askCount)
	c.checkCount("cluster", "container count", s.containers.Len(), c.listedContainerCount)
	c.checkCount("cluster", "done app count", s.doneApps.Len(), doneAppCount)
	if doneAppCount > spec.RetainedApps {
		c.failf("cluster: %d done apps exceed the limit of %d", doneAppCount, spec.RetainedApps)
	}
	c.checkCount("cluster", "total app spec size", s.totalSpecBytes, specBytes)
	c.checkCount("cluster", "deduplication cache size", s.deduplication.requestIDs.Len(), s.deduplication.results.Len())
	c.checkClockSyncs()
	c.checkTrust()
	c.checkUserFootprints()
	c.checkUserQueueUsage()
	c.checkUsageSamples()
	c.checkNodes()
	c.checkNodeReferences()
	c.checkQueues()
	c.checkTimeLimits()
	c.checkQuotaHolds()
	c.checkDependencyGraph()
	c.checkTaskRecords()
	return errors.Join(c.violations...)
}

// A checker accumulates the recomputed totals and the violations of one call to Check.
type checker struct {
	*State
	nodeTotals           map[NodeID]*totals
	queueTotals          map[QueueID]*totals
	liveCountByAsk       map[AskID]int
	listedContainerCount int // non-stale IDs in all apps' container lists
	violations           []error
}

// totals is the recomputed usage of an app, node or queue.
type totals struct {
	used, reserved, borrowed                           resource.Vector
	containerCount, terminatingCount, reservationCount int
	appCount, runningAppCount                          int
}

func (t *totals) addContainer(c Container) {
	t.used = t.used.Add(c.Size)
	t.containerCount++
	if c.Termination != nil {
		t.terminatingCount++
	}
	if c.borrowed != nil {
		t.borrowed = t.borrowed.Add(*c.borrowed)
	}
}

func (t *totals) addReservation(size resource.Vector) {
	t.reserved = t.reserved.Add(size)
	t.reservationCount++
}

// failf records a violation.
func (c *checker) failf(format string, args ...any) {
	if len(c.violations) < maxViolations {
		c.violations = append(c.violations, fmt.Errorf(format, args...))
	}
}

// checkCount compares the stored value of one of subject's counts with the recomputed one.
func (c *checker) checkCount(subject, name string, stored, expected int) {
	if stored != expected {
		c.failf("%s: %s is %d, expected %d", subject, name, stored, expected)
	}
}

func (c *checker) checkUsage(subject string, stored Usage, expected *totals) {
	if !stored.Used.Equal(expected.used) || stored.ContainerCount != expected.containerCount {
		c.failf("%s: usage is %d containers of %s, expected %d of %s",
			subject, stored.ContainerCount, stored.Used, expected.containerCount, expected.used)
	}
	if !stored.Reserved.Equal(expected.reserved) || stored.ReservationCount != expected.reservationCount {
		c.failf("%s: usage is %d reservations of %s, expected %d of %s",
			subject, stored.ReservationCount, stored.Reserved, expected.reservationCount, expected.reserved)
	}
}

// checkGranted verifies that each of the granted containers is either live or counted as ended.
func (c *checker) checkGranted(subject string, granted uint64, liveCount int, ended uint64) {
	if granted != uint64(liveCount)+ended {
		c.failf("%s: granted count is %d, expected %d live + %d ended containers", subject, granted, liveCount, ended)
	}
}

func (c *checker) checkApp(app *App) {
	subject := app.ID.String()
	var appTotals totals
	c.checkContainers(app, &appTotals)
	c.checkAsks(app, &appTotals)
	c.checkUsage(subject, app.Usage, &appTotals)
	if app.ID > c.lastIDs.app {
		c.failf("%s: ID exceeds the last issued ID, %s", subject, c.lastIDs.app)
	}
	if app.doneSeq > c.lastIDs.doneSeq {
		c.failf("%s: done seq %d exceeds the last issued, %d", subject, app.doneSeq, c.lastIDs.doneSeq)
	}
	c.checkGranted(subject, app.Counters.Granted, appTotals.containerCount, app.Counters.Ended())
	if app.Done() != (app.State.Ended() && appTotals.containerCount == 0) {
		c.failf("%s: done is %t in state %s with %d live containers", subject, app.Done(), app.State.Label(), appTotals.containerCount)
	}
	if master, ok := c.Container(app, app.Master); app.Master != 0 && (!app.Managed() || !ok || master.Ended) {
		c.failf("%s: master container %d is not a live container of a managed app", subject, app.Master)
	}
	if app.Done() {
		return
	}
	if q := c.Queue(app.Queue); q == nil || !q.Leaf {
		c.failf("%s: queue %d is missing or not a leaf", subject, app.Queue)
	}
	for q := range c.QueueAndAncestors(app.Queue) {
		t := c.queueTotals[q.ID]
		t.used, t.reserved = t.used.Add(appTotals.used), t.reserved.Add(appTotals.reserved)
		t.containerCount += appTotals.containerCount
		t.reservationCount += appTotals.reservationCount
		t.appCount++
		t.runningAppCount += app.runningCount()
	}
}

// checkReports verifies app's pending reports, and counts the completions among them by container.
func (c *checker) checkReports(app *App) map[ContainerID]int {
	completionCounts := map[ContainerID]int{}
	seq := app.lastReportSeq - uint64(app.UnacknowledgedReportCount())
	for report := range app.ReportsAfter(0) {
		if _, ok := c.Container(app, ContainerID(report.Container)); !ok {
			c.failf("%s: report %d refers to unknown container %d", app.ID, report.Seq, report.Container)
		}
		if seq++; report.Seq != seq {
			c.failf("%s: report seq is %d, expected %d", app.ID, report.Seq, seq)
		}
		if report.Outcome != spec.Outcome_OUTCOME_RUNNING {
			completionCounts[ContainerID(report.Container)]++
		}
	}
	return completionCounts
}

func (c *checker) checkContainers(app *App, appTotals *totals) {
	completionCounts := c.checkReports(app)
	listedCount, foundCount := app.containerIDs.len()-app.containerIDs.staleCount, 0
	c.listedContainerCount += listedCount
	for container := range c.ContainersAfter(app, 0) {
		foundCount++
		ask, node := c.Ask(container.Ask), c.Node(container.Node)
		if ask == nil || ask.App != app.ID || container.App != app.ID || node == nil || container.ID > c.lastIDs.container {
			c.failf("%s: container %d has an unissued ID or an invalid reference: %s, ask %d, node %d",
				app.ID, container.ID, container.App, container.Ask, container.Node)
			continue
		}
		completionCount := completionCounts[container.ID]
		if container.Ended {
			if completionCount != 1 {
				c.failf("%s: ended container %d has %d completion reports, expected 1", app.ID, container.ID, completionCount)
			}
			if container.Task != nil {
				c.failf("%s: ended container %d has a task", app.ID, container.ID)
			}
			continue
		}
		if completionCount != 0 {
			c.failf("%s: live container %d has a completion report", app.ID, container.ID)
		}
		if container.Task == nil && container.Stopping() {
			c.failf("%s: container %d is stopping, but has no task", app.ID, container.ID)
		}
		if i := node.slotIndex(container.ID); i >= len(node.Slots) || node.Slots[i] != newSlot(&container) {
			c.failf("%s: container %d has no matching slot on node %s", app.ID, container.ID, node.Spec.Name)
		}
		if missing := spec.FindMissingCapability(node.Capabilities, container.Task.GetCapabilities()); missing != "" {
			c.failf("%s: the task in container %d needs the capability %s, which node %s lacks", app.ID, container.ID, missing, node.Spec.Name)
		}
		appTotals.addContainer(container)
		c.nodeTotals[node.ID].addContainer(container)
		c.liveCountByAsk[ask.ID]++
	}
	c.checkCount(app.ID.String(), "listed container count", listedCount, foundCount)
}

func (c *checker) checkAsks(app *App, appTotals *totals) {
	var granted uint64
	var askBytes int
	for ask := range c.AsksOf(app) {
		if ask == nil {
			c.failf("%s: an ask key refers to an unknown ask", app.ID)
			continue
		}
		if ask.App != app.ID || ask.ID > c.lastIDs.ask || ask.Spec.Resources.Check() != nil || ask.Size.IsZero() != (ask.Master && app.Spec.Master.GetOverhead()) {
			c.failf("%s: ask %d has an unissued ID, another owner (%s) or an invalid size (%s)", app.ID, ask.ID, ask.App, ask.Size)
			continue
		}
		granted += ask.Granted
		askBytes += askSizeBytes(ask.Spec)
		if expected := c.liveCountByAsk[ask.ID]; ask.LiveContainerCount != expected {
			c.failf("%s: live container count of ask %d is %d, expected %d", app.ID, ask.ID, ask.LiveContainerCount, expected)
		}
		if ask.Pending() != 0 && app.State.Ended() {
			c.failf("%s: ask %d has %d pending containers, but the app has ended", app.ID, ask.ID, ask.Pending())
		}
		if ask.Pending() <= 0 && len(ask.HeldReservations) > 0 {
			c.failf("%s: ask %d has reservations, but no pending containers", app.ID, ask.ID)
		}
		c.checkReservations(ask, appTotals)
	}
	c.checkCount(app.ID.String(), "total ask size", app.askBytes, askBytes)
	if !app.CleanedUp() && granted != app.Counters.Granted {
		c.failf("%s: granted count is %d, but the sum over its asks is %d", app.ID, app.Counters.Granted, granted)
	}
}

func (c *checker) checkReservations(ask *Ask, appTotals *totals) {
	for i, r := range ask.HeldReservations {
		switch node := c.Node(r.Node); {
		case node == nil || !slices.Contains(node.HeldReservations, r):
			c.failf("%s: reservation %d is missing from node %d", ask.App, r.ID, r.Node)
		case r.ID > c.lastIDs.reservation:
			c.failf("%s: reservation ID %d exceeds the last issued ID, %d", ask.App, r.ID, c.lastIDs.reservation)
		case i > 0 && ask.HeldReservations[i-1].ID >= r.ID:
			c.failf("%s: reservation %d of ask %d is out of order", ask.App, r.ID, ask.ID)
		default:
			appTotals.addReservation(ask.Size)
			c.nodeTotals[node.ID].addReservation(ask.Size)
		}
	}
}

func (c *checker) checkUserFootprints() {
	expected := map[string]UserFootprint{}
	for app := range c.Apps() {
		var appFootprint UserFootprint
		if !app.Done() {
			appFootprint = UserFootprint{Apps: 1, FileBytes: specSizeBytes(app.Spec), AskBytes: len(app.Checkpoint)}
			appFootprint.DependentApps = min(app.Spec.DependencyCount(), 1)
		}
		for ask := range c.AsksOf(app) {
			appFootprint.AskBytes += askFootprintBytes(ask.Spec)
		}
		if appFootprint != (UserFootprint{}) {
			expected[app.User] = expected[app.User].add(appFootprint)
		}
	}
	c.checkCount("cluster", "user footprint count", c.userFootprints.Len(), len(expected))
	c.userFootprints.Scan(func(user string, stored UserFootprint) bool {
		if stored != expected[user] {
			c.failf("user %s: footprint is %+v, expected %+v", user, stored, expected[user])
		}
		return true
	})
}

func (c *checker) checkUserQueueUsage() {
	expectedByID := map[userQueueUsageID]userQueueUsage{}
	for app := range c.Apps() {
		if app.Done() {
			continue
		}
		if expectedID := getOrZero(&c.userUsageIDs, app.userQueueKey()); app.userUsageID != expectedID {
			c.failf("%s: user usage ID is %d, expected %d", app.ID, app.userUsageID, expectedID)
		}
		sum := expectedByID[app.userUsageID]
		expectedByID[app.userUsageID] = userQueueUsage{appCount: sum.appCount + 1, used: sum.used.Add(app.Used), reserved: sum.reserved.Add(app.Reserved)}
	}
	for usage := range c.userHistories() {
		id := getOrZero(&c.userUsageIDs, userQueueKey(usage.user, usage.queuePath))
		if _, hasApps := expectedByID[id]; !hasApps {
			expectedByID[id] = userQueueUsage{}
		}
	}
	c.checkCount("cluster", "user usage count", c.userUsages.Len(), len(expectedByID))
	c.checkCount("cluster", "user usage key count", c.userUsageIDs.Len(), len(expectedByID))
	for id, expected := range expectedByID {
		switch stored := c.userUsages.Get(id); {
		case stored == nil:
			c.failf("cluster: user usage %d is missing", id)
		case stored.appCount != expected.appCount || !stored.used.Equal(expected.used) || !stored.reserved.Equal(expected.reserved):
			c.failf("cluster: user usage %d is %d apps that use %s and reserve %s, expected %d, %s and %s",
				id, stored.appCount, stored.used, stored.reserved, expected.appCount, expected.used, expected.reserved)
		}
	}
}

func (c *checker) checkNodes() {
	var capacity resource.Vector
	liveNodeCount := 0
	for node := range c.nodes.All() {
		subject, expected := "node "+node.Spec.Name, c.nodeTotals[node.ID]
		c.checkUsage(subject, node.Usage, expected)
		if node.ID > c.lastIDs.node || getOrZero(&c.nodeIDsByName, node.Spec.Name) != node.ID {
			c.failf("%s: ID %d is unissued, or is not indexed under the node's name", subject, node.ID)
		}
		c.checkCount(subject, "slot count", len(node.Slots), expected.containerCount)
		c.checkCount(subject, "reservation list length", len(node.HeldReservations), expected.reservationCount)
		c.checkCount(subject, "terminating container count", node.TerminatingCount, expected.terminatingCount)
		if !slices.IsSortedFunc(node.HeldReservations, compareReservationPriority) {
			c.failf("%s: reservations are not in priority order", subject)
		}
		if !node.Borrowed.Equal(expected.borrowed) {
			c.failf("%s: borrowed resources are %s, expected %s", subject, node.Borrowed, expected.borrowed)
		}
		if !expected.reserved.FitsIn(node.Size) {
			c.failf("%s: reservations of %s exceed its size of %s", subject, expected.reserved, node.Size)
		}
		if !node.Schedulable() && expected.reservationCount != 0 {
			c.failf("%s: not schedulable, but has %d reservations", subject, expected.reservationCount)
		}
		if node.Removed() && node.State != spec.NodeState_NODE_STATE_LOST {
			c.failf("%s: removed, but %s", subject, node.State.Label())
		}
		if node.State == spec.NodeState_NODE_STATE_LOST {
			if expected.containerCount != 0 {
				c.failf("%s: lost, but has %d containers", subject, expected.containerCount)
			}
			continue
		}
		liveNodeCount++
		if !node.Draining() && node.UnhealthyReason == "" {
			capacity = capacity.Add(node.Capacity())
		}
	}
	if !capacity.Equal(c.Capacity) {
		c.failf("cluster: capacity is %s, expected %s", c.Capacity, capacity)
	}
	c.checkCount("cluster", "live node count", c.LiveNodeCount, liveNodeCount)
}

// checkNodeReferences verifies that no node was deleted while an app's history refers to it.
func (c *checker) checkNodeReferences() {
	c.checkCount("cluster", "node name count", c.nodeIDsByName.Len(), c.nodes.Len())
	if c.nodes.Len() == int(c.lastIDs.node) {
		return // none has been deleted
	}
	for app := range c.Apps() {
		ids := app.VisitedNodes()
		for _, incident := range app.Incidents {
			ids = append(ids, incident.Node)
		}
		for _, id := range ids {
			if c.Node(id) == nil {
				c.failf("%s: refers to unknown node %d", app.ID, id)
			}
		}
	}
}

func (c *checker) checkQueues() {
	configuredCount := 0
	for q := range c.Queues() {
		subject, expected := "queue "+q.Path, c.queueTotals[q.ID]
		c.checkUsage(subject, q.Usage, expected)
		c.checkCount(subject, "app count", q.AppCount, expected.appCount)
		c.checkCount(subject, "running app count", q.RunningAppCount, expected.runningAppCount)
		c.checkGranted(subject, q.Counters.Granted+uint64(q.netMovedContainers), expected.containerCount, q.Counters.Ended())
		if parent := c.Queue(q.Parent); q.ID != RootID && (parent == nil || parent.Leaf) {
			c.failf("%s: parent %d is missing or a leaf", subject, q.Parent)
		}
		if q.Draining {
			if expected.appCount == 0 {
				c.failf("%s: draining with no apps, but not deleted", subject)
			}
			continue
		}
		configuredCount++
		if q.ID > c.lastIDs.queue || getOrZero(&c.queueIDsByPath, q.Path) != q.ID {
			c.failf("%s: ID %d is unissued, or is not indexed under the queue's path", subject, q.ID)
		}
	}
	c.checkCount("cluster", "queue path count", c.queueIDsByPath.Len(), configuredCount)
}
