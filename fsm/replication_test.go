package fsm_test

import (
	"bytes"
	"crypto/sha256"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/fsmtest"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/scheduler"
)

func saveSnapshot(tb testing.TB, state *fsm.State) []byte {
	tb.Helper()
	var snapshot bytes.Buffer
	require.NoError(tb, state.Save(&snapshot))
	return snapshot.Bytes()
}

func TestReplicaMatchesLeaderAcrossSnapshots(t *testing.T) {
	for seed := range uint64(10) {
		leader, entries := runRandomCommands(seed, func(*fsm.State) {})
		replica := fsm.New()
		for i, entry := range entries {
			data, err := entry.MarshalVT()
			require.NoError(t, err)
			entry = &record.Entry{}
			require.NoError(t, entry.UnmarshalVT(data))
			require.NoError(t, replica.Apply(uint64(i+1), 1, entry))
			if i%7 == 0 {
				replica, err = fsm.Load(bytes.NewReader(saveSnapshot(t, replica)))
				require.NoError(t, err)
			}
		}
		leader.Index, leader.Seq = replica.Index, replica.Seq
		require.Equal(t, leader.Digest(), replica.Digest(), "seed %d", seed)
		require.Positive(t, replica.Root().Counters.Ended())
	}
}

func TestClonesAreIndependent(t *testing.T) {
	var readers sync.WaitGroup
	digests := map[*fsm.State][sha256.Size]byte{}
	distinct := map[[sha256.Size]byte]bool{}
	runRandomCommands(1, func(state *fsm.State) {
		clone, digest := state.Clone(), state.Digest()
		digests[clone], distinct[digest] = digest, true
		readers.Go(func() { assert.NoError(t, clone.Check()) })
	})
	readers.Wait()
	for clone, digest := range digests {
		require.Equal(t, digest, clone.Digest())
	}
	require.Len(t, distinct, len(digests), "different states have different digests")
}

func TestStaleEntryIsIgnored(t *testing.T) {
	state := fsm.New()
	entry := &record.Entry{Version: state.ClusterVersion, Term: 3, Seq: 1, Commands: []*record.Command{submitCommand(&spec.App{Queue: "default"})}}
	require.ErrorIs(t, state.Apply(1, 4, entry), fsm.ErrStaleEntry, "entry from another term")
	require.NoError(t, state.Apply(2, 3, entry))
	require.ErrorIs(t, state.Apply(3, 3, entry), fsm.ErrStaleEntry, "entry that was already applied")
	entry.Seq = 3
	require.ErrorIs(t, state.Apply(4, 3, entry), fsm.ErrStaleEntry, "entry whose predecessor is missing")
	require.Equal(t, 1, state.Root().AppCount)
}

func TestNewerFormatReturnsErrTooNew(t *testing.T) {
	state := fsm.New()
	before := state.Digest()
	known := submitCommand(&spec.App{Queue: "default"})
	var unknown record.Command
	require.NoError(t, unknown.UnmarshalVT([]byte{0xfa, 0x3f, 0})) // an empty field 1023
	for _, entry := range []*record.Entry{
		{Version: fsm.MaxSupportedVersion + 1, Term: 1, Seq: 1, Commands: []*record.Command{known}},
		{Version: state.ClusterVersion, Term: 1, Seq: 1, Commands: []*record.Command{known, &unknown}},
	} {
		err := state.Apply(1, 1, entry)
		require.ErrorIs(t, err, fsm.ErrTooNew)
		require.ErrorContains(t, err, "upgrade this server")
		require.Equal(t, before, state.Digest())
	}

	header, err := (&record.Item{Item: &record.Item_Header{Header: &record.Header{Version: fsm.MaxSupportedVersion + 1}}}).MarshalVT()
	require.NoError(t, err)
	_, err = fsm.Load(bytes.NewReader(append([]byte{byte(len(header))}, header...)))
	require.ErrorIs(t, err, fsm.ErrTooNew)
}

func TestTruncatedSnapshotIsRejected(t *testing.T) {
	state, _ := runRandomCommands(2, func(*fsm.State) {})
	snapshot := saveSnapshot(t, state)
	for size := len(snapshot) - 1; size >= 0; size -= 13 {
		_, err := fsm.Load(bytes.NewReader(snapshot[:size]))
		require.ErrorContains(t, err, "corrupt")
	}
}

func TestCheckDetectsCorruptTotals(t *testing.T) {
	for expected, corrupt := range map[string]func(harness){
		"node n: usage is 1 containers of 1.001 cpu":           func(h harness) { h.Node(1).Used.CPU++ },
		"app-1: usage is 1 reservations":                       func(h harness) { h.App(1).ReservationCount++ },
		"queue root.default: usage is 2 containers":            func(h harness) { h.QueueByPath("default").ContainerCount++ },
		"queue root: granted count is 1, expected 1 live + 1":  func(h harness) { h.Root().Counters.Lost++ },
		"app-1: granted count is 1, but the sum over its asks": func(h harness) { h.Ask(1).Granted++ },
		"container 1 has no matching slot on node n":           func(h harness) { h.Node(1).Slots[0].TaskNumber++ },
		"queue root: running app count is 2, expected 1":       func(h harness) { h.Root().RunningAppCount++ },
		"cluster: capacity is 4 cpu, 1 B, expected 4 cpu":      func(h harness) { h.Capacity.Memory++ },
	} {
		h := newHarness(t)
		h.startAppWithTask(testTask)
		corrupt(h)
		require.ErrorContains(t, h.Check(), expected)
	}
}

// No accepted command may violate an invariant or make the scheduler loop. Every server would apply
// it again at each restart, and every later leader would plan on the resulting state.
func FuzzExecute(f *testing.F) {
	base, entries := runRandomCommands(3, func(*fsm.State) {})
	for _, entry := range entries[len(entries)-15:] {
		data, err := entry.MarshalVT()
		require.NoError(f, err)
		f.Add(data)
	}
	// The entries above have already been applied to base. These inputs are new, so most are
	// accepted.
	for seed := range uint64(20) {
		generator, entry := fsmtest.New(seed), &record.Entry{}
		for range 4 {
			entry.Commands = append(entry.Commands, generator.RandomInput(base))
		}
		data, err := entry.MarshalVT()
		require.NoError(f, err)
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var entry record.Entry
		if entry.UnmarshalVT(data) != nil {
			return
		}
		state := base.Clone()
		for _, command := range entry.Commands {
			_, _ = state.Execute(command)
			require.NoError(t, state.Check())
		}
		planAfterInputs(t, base.Clone(), entry.Commands)
	})
}

// planAfterInputs executes the commands that can come from a request, skipping scheduler decisions.
// A scheduler created before them then plans until every timer has expired.
func planAfterInputs(t *testing.T, state *fsm.State, commands []*record.Command) {
	t.Helper()
	planner := scheduler.New(state)
	plan := func() {
		const budget = 2000
		granted := state.Root().Counters.Granted
		_, more := planner.Plan(budget)
		require.False(t, more && state.Root().Counters.Granted == granted, "%d consecutive decisions without a grant", budget)
	}
	plan()
	for _, command := range commands {
		switch command.GetOp().(type) {
		case *record.Command_Grant, *record.Command_Reserve, *record.Command_Unreserve, *record.Command_Admit, *record.Command_Requeue, *record.Command_Review,
			*record.Command_RecordLocalityMiss, *record.Command_SetStarvation, *record.Command_SetPreemptionNotice, *record.Command_CancelPreemptionNotice, *record.Command_Reclaim:
		default:
			_, _ = state.Execute(command)
		}
	}
	for _, wait := range []time.Duration{0, time.Second, time.Minute, time.Minute, 10_000 * time.Hour, 10_000 * time.Hour} {
		state.Advance(state.Now + wait.Milliseconds())
		plan()
	}
	require.NoError(t, state.Check())
}

func FuzzLoad(f *testing.F) {
	state, _ := runRandomCommands(4, func(*fsm.State) {})
	f.Add(saveSnapshot(f, state))
	f.Add(saveSnapshot(f, fsm.New()))
	f.Fuzz(func(t *testing.T, data []byte) {
		if state, err := fsm.Load(bytes.NewReader(data)); err == nil {
			reloaded, err := fsm.Load(bytes.NewReader(saveSnapshot(t, state)))
			require.NoError(t, err)
			require.Equal(t, state.Digest(), reloaded.Digest())
		}
	})
}
