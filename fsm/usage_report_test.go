package fsm_test

import (
	"bytes"
	"fmt"
	"math/big"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/fsmtest"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/scheduler"
)

// A containerInterval is a wall-clock interval for which one container was live in one queue.
type containerInterval struct {
	user, queue    string
	size           resource.Vector
	startMs, endMs int64
}

func listLiveContainers(state *fsm.State, startMs, endMs int64) (intervals []containerInterval) {
	for node := range state.Nodes() {
		for _, slot := range node.Slots {
			app := state.App(slot.App)
			container, _ := state.Container(app, slot.Container)
			intervals = append(intervals, containerInterval{app.User, state.Queue(app.Queue).Path, container.Size, startMs, endMs})
		}
	}
	return intervals
}

// A usageCell identifies one value of a report.
type usageCell struct {
	group, resource string
	bucket          int
}

func sumIntervals(intervals []containerInterval, byQueue bool, boundariesMs []int64) map[usageCell]string {
	sums := map[usageCell]*big.Int{}
	for _, interval := range intervals {
		for bucket := range len(boundariesMs) - 1 {
			durationMs := min(interval.endMs, boundariesMs[bucket+1]) - max(interval.startMs, boundariesMs[bucket])
			if durationMs <= 0 {
				continue
			}
			for name, amount := range interval.size.All() {
				cell := usageCell{interval.user, name, bucket}
				if byQueue {
					cell.group = interval.queue
				}
				if sums[cell] == nil {
					sums[cell] = new(big.Int)
				}
				sums[cell].Add(sums[cell], new(big.Int).Mul(big.NewInt(amount), big.NewInt(durationMs)))
			}
		}
	}
	cells := map[usageCell]string{}
	for cell, sum := range sums {
		cells[cell] = sum.String()
	}
	return cells
}

func listCells(report *fsm.UsageReport) map[usageCell]string {
	cells := map[usageCell]string{}
	for group, buckets := range report.Groups {
		for bucket, integral := range buckets {
			for name, amount := range integral.All() {
				value := new(big.Int).SetUint64(amount.High)
				cells[usageCell{group, name, bucket}] = value.Lsh(value, 64).Add(value, new(big.Int).SetUint64(amount.Low)).String()
			}
		}
	}
	return cells
}

func (h harness) reportUsage(query fsm.UsageQuery) *fsm.UsageReport {
	h.Helper()
	report, err := h.ReportUsage(query, h.Now)
	require.NoError(h, err)
	return report
}

// newRecordingHarness returns a harness whose cluster time 0 is testUnixMs.
func newRecordingHarness(t *testing.T) harness {
	t.Helper()
	h := newHarness(t)
	h.mustExecute(syncCommand(0, testUnixMs))
	return h
}

// decodeSnapshot returns the items of a snapshot of state, including the terminating empty one.
func decodeSnapshot(tb testing.TB, state *fsm.State) (items []*record.Item) {
	tb.Helper()
	for snapshot := saveSnapshot(tb, state); len(snapshot) > 0; {
		data, length := protowire.ConsumeBytes(snapshot)
		item := &record.Item{}
		require.NoError(tb, item.UnmarshalVT(data))
		items, snapshot = append(items, item), snapshot[length:]
	}
	return items
}

func countUsageSamples(tb testing.TB, state *fsm.State) (count int) {
	tb.Helper()
	for _, item := range decodeSnapshot(tb, state) {
		count += len(item.GetUserHistory().GetSamples())
	}
	return count
}

// loadWithCompactionDue loads a snapshot of state, altered so that the next grant or exit compacts
// the ledger.
func loadWithCompactionDue(tb testing.TB, state *fsm.State) *fsm.State {
	tb.Helper()
	items := decodeSnapshot(tb, state)
	items[0].GetHeader().UsageLedger.SamplesUntilCompaction = -1
	var snapshot []byte
	for _, item := range items {
		data, err := item.MarshalVT()
		require.NoError(tb, err)
		snapshot = protowire.AppendBytes(snapshot, data)
	}
	loaded, err := fsm.Load(bytes.NewReader(snapshot))
	require.NoError(tb, err)
	return loaded
}

// Each failover promotes a replica that has applied the log, through a snapshot, after an outage that
// the cluster clock omits.
func TestUsageEqualsSumOverContainers(t *testing.T) {
	t.Parallel()
	delaysMs := []int64{1, 30, 700, 700, 9000, 100_000, 2 * hourMs, 3 * dayMs, 60 * dayMs}
	var cellCount, moveCount int
	for seed := range uint64(16) {
		generator, leader, replica := fsmtest.New(seed), fsm.New(), fsm.New()
		planner, unixMs, needsSync := scheduler.New(leader), int64(testUnixMs), true
		randomDelayMs := func() int64 { return 1 + generator.Int64N(delaysMs[generator.IntN(2+int(seed)%8)]) }
		var intervals []containerInterval
		for seq := range uint64(150) {
			entry := &record.Entry{Version: leader.ClusterVersion, Term: 1, Seq: seq + 1, NowMs: leader.Now}
			commands := []*record.Command{syncCommand(leader.Now, unixMs), nil, nil, nil}
			if !needsSync {
				commands = commands[1:]
			}
			for _, command := range commands {
				if command == nil {
					command = generator.RandomInput(leader)
				}
				if result, _ := leader.Execute(command); result.Changed {
					entry.Commands = append(entry.Commands, command)
					if command.GetMove() != nil {
						moveCount++
					}
				}
			}
			decisions, _ := planner.Plan(1000)
			entry.Commands = append(entry.Commands, decisions...)
			require.NoError(t, replica.Apply(seq+1, 1, entry))
			leader.Index, leader.Seq = replica.Index, replica.Seq

			delayMs, outageMs := randomDelayMs(), int64(0)
			if needsSync = generator.OneIn(15); needsSync {
				require.Equal(t, leader.Digest(), replica.Digest(), "seed %d", seed)
				leader, replica = loadWithCompactionDue(t, replica), loadWithCompactionDue(t, leader)
				planner, outageMs = scheduler.New(leader), randomDelayMs()
			}
			intervals = append(intervals, listLiveContainers(leader, unixMs, unixMs+delayMs+outageMs)...)
			unixMs += delayMs + outageMs
			leader.Advance(leader.Now + delayMs)
			if needsSync || !generator.OneIn(5) {
				continue
			}

			query := fsm.UsageQuery{ByQueue: generator.OneIn(2), DurationMs: 1 + generator.Int64N((unixMs-testUnixMs)>>generator.IntN(3)+1)}
			query.StepMs = query.DurationMs / 10 * generator.Int64N(2)
			report := harness{t, leader}.reportUsage(query)
			boundariesMs := report.BoundariesUnixMs
			require.Equal(t, unixMs, boundariesMs[len(boundariesMs)-1])
			require.Greater(t, boundariesMs[0], unixMs-query.DurationMs-report.ResolutionMs)
			expected := sumIntervals(intervals, query.ByQueue, boundariesMs)
			require.Equal(t, expected, listCells(report), "seed %d, entry %d, %+v", seed, seq, query)
			cellCount += len(expected)
		}
	}
	require.Greater(t, cellCount, 1000)
	require.Greater(t, moveCount, 10)
}

func TestUsageResolutionDependsOnAge(t *testing.T) {
	h := newRecordingHarness(t)
	h.startJob("u", oneCore)
	h.Advance(500*dayMs + 1234)
	h.State = loadWithCompactionDue(t, h.State)
	h.startJob("other", oneCore)
	for durationMs, resolutionMs := range map[int64]int64{10_000: 1000, 900_000: 1000, dayMs: 60_000, 30 * dayMs: hourMs, 365 * dayMs: dayMs} {
		report := h.reportUsage(fsm.UsageQuery{DurationMs: durationMs})
		startMs := (testUnixMs + h.Now - durationMs) / resolutionMs * resolutionMs
		require.Equal(t, []int64{startMs, testUnixMs + h.Now}, report.BoundariesUnixMs)
		require.Equal(t, map[usageCell]string{{"u", resource.CPU, 0}: fmt.Sprint(1000 * (testUnixMs + h.Now - startMs))}, listCells(report))
	}
}

func TestUsageDoesNotOverflow(t *testing.T) {
	const tenYearsMs = 3650 * dayMs
	size := resource.Vector{CPU: 50_000 * 256_000, Memory: 50_000 * 2 << 40}.With("gpu", 400_000)
	integral := resource.Integral{}.Accumulate(size, tenYearsMs)
	report := &fsm.UsageReport{Groups: map[string][]resource.Integral{"u": {integral.Add(integral).Add(integral).Sub(integral)}}}
	require.Equal(t, sumIntervals([]containerInterval{{"u", "", size, 0, 2 * tenYearsMs}}, false, []int64{0, 2 * tenYearsMs}), listCells(report))
}

func TestLedgerIsBounded(t *testing.T) {
	t.Parallel()
	h := newRecordingHarness(t)
	app := h.startJob("u", oneCore)
	h.mustExecute(h.askCommand(app, &spec.Ask{Key: "short", Total: 1 << 20, Resources: oneCore, Task: testTask}))
	for range 10_000 {
		_, err := h.Execute(h.grantCommand(app, "short", 1))
		require.NoError(t, err)
		h.Advance(h.Now + 1000)
		_, err = h.Execute(fsmtest.NewExitCommand(h.Node(1), h.Node(1).Slots[1], &spec.Exit{}))
		require.NoError(t, err)
	}
	require.Less(t, countUsageSamples(t, h.State), 4096+900+400, "compaction runs by itself")
	require.Equal(t, map[usageCell]string{{"u", resource.CPU, 0}: "20000000000"}, listCells(h.reportUsage(fsm.UsageQuery{})))

	h.mustExecute(killCommand(app))
	h.mustExecute(&record.Command{Op: &record.Command_CleanUpApp{CleanUpApp: &record.CleanUpApp{App: uint64(app)}}})
	require.Positive(t, h.getUserSortKey("u", 1))
	h.Advance(h.Now + 402*dayMs)
	h.State = loadWithCompactionDue(t, h.State)
	h.runJob("other", 1)
	require.Zero(t, h.getUserSortKey("u", 1), "histories expire")
	require.Equal(t, 1, countUsageSamples(t, h.State))
}

func TestUsageOmitsTimeBeforeUpgradeAndAfterBackup(t *testing.T) {
	h := newHarnessAtVersion(t, fsm.Version1)
	h.startJob("u", oneCore)
	h.Advance(5000)
	_, err := h.ReportUsage(fsm.UsageQuery{}, h.Now)
	require.ErrorAs(t, err, new(*fsm.VersionError))
	h.mustExecute(&record.Command{Op: &record.Command_RaiseClusterVersion{RaiseClusterVersion: &record.RaiseClusterVersion{Version: fsm.Version2}}})
	h.mustExecute(syncCommand(h.Now, testUnixMs))
	h.Advance(h.Now + 2000)

	require.NoError(t, h.PrepareForRestore(testUnixMs+dayMs, nil))
	h = h.reloadFromSnapshot()
	h.Advance(h.Now + 1)
	h.mustExecute(syncCommand(h.Now, testUnixMs+dayMs))
	h.Advance(h.Now + 3000)
	report := h.reportUsage(fsm.UsageQuery{})
	require.Equal(t, []int64{testUnixMs, testUnixMs + dayMs + 3000}, report.BoundariesUnixMs)
	require.Equal(t, map[usageCell]string{{"u", resource.CPU, 0}: "5000000"}, listCells(report))
}

func TestUsageIgnoresWallClockSteppingBack(t *testing.T) {
	h := newRecordingHarness(t)
	h.startJob("u", oneCore)
	h.Advance(2000)
	h.mustExecute(syncCommand(h.Now, testUnixMs-hourMs))
	h.Advance(5000)
	report := h.reportUsage(fsm.UsageQuery{})
	require.Equal(t, testUnixMs-hourMs+int64(3000), report.BoundariesUnixMs[1])
	require.Equal(t, map[usageCell]string{{"u", resource.CPU, 0}: "5000000"}, listCells(report))
}

func TestUsageQueryFiltersAndLimits(t *testing.T) {
	h := newRecordingHarness(t)
	h.runJob("a", dayMs)
	h.runJob("b", dayMs)
	for query, expectedCount := range map[fsm.UsageQuery]int{{}: 2, {User: "a"}: 1, {User: "c"}: 0, {Queue: "root"}: 2, {Queue: "default"}: 2} {
		require.Len(t, h.reportUsage(query).Groups, expectedCount, "%+v", query)
	}
	for query, expectedError := range map[fsm.UsageQuery]string{{DurationMs: -1}: "cannot be negative", {StepMs: 1}: "use a longer step", {Queue: "def"}: "does not exist"} {
		_, err := h.ReportUsage(query, h.Now)
		require.ErrorContains(t, err, expectedError)
	}
}
