package scheduler

import (
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/fsmtest"
	"github.com/bobbin-sched/bobbin/fsm/record"
)

// The property tests compare the scheduler with itself, so they do not detect a
// change of policy. These tests compare a hash of its decisions on fixed seeds with
// a pinned value. A deliberate change of policy, or of the input generator, updates
// expectedHash. A refactoring must not.

func TestRandomCommandsProducePinnedDecisions(t *testing.T) {
	const seedCount, expectedHash = 100, "e7c88fe92828c5d8b1f16a09878fcfb0fe038a3929005853b12f074f5c0a868c"
	hash := sha256.New()
	decisionKinds := map[string]bool{}
	var gangGrantCount, localityGrantCount int
	for seed := range uint64(seedCount) {
		c := newTestClusterAtVersion(t, fsm.Version1) // later versions have more kinds of input
		c.beforeDecision = func(state *fsm.State, decision *record.Command) {
			decisionKinds[fmt.Sprintf("%T", decision.Op)] = true
			if grant := decision.GetGrant(); grant != nil {
				ask := state.Ask(fsm.AskID(grant.Ask)).Spec
				if ask.Gang && len(grant.Nodes) > 1 {
					gangGrantCount++
				}
				if len(ask.Prefer)+len(ask.PreferRacks) > 0 {
					localityGrantCount++
				}
			}
		}
		runRandomCommands(fsmtest.New(seed), func(bool) { writeDecisions(hash, c.state.Now, c.plan()) }, c)
	}
	require.Len(t, decisionKinds, 10, "the seeds must produce every kind of decision")
	require.Positive(t, gangGrantCount)
	require.Positive(t, localityGrantCount)
	require.Equal(t, expectedHash, fmt.Sprintf("%x", hash.Sum(nil)))
}

// The random commands use at most 8 nodes. This covers long wait queues and long
// preemption passes, with limits, preemption and placement constraints enabled.
func TestChurnProducesPinnedDecisions(t *testing.T) {
	const expectedHash = "f00d394d1d6301309607bf5624890e86c5aee9e1504b7c38f28b81eb8ea7e314"
	hash := sha256.New()
	c := newChurnCluster(t, churnWorkload{nodeCount: 200, hasLimits: true, hasPreemption: true, hasPlacement: true})
	planner := New(c.state)
	c.plan = func() ([]*record.Command, bool) {
		decisions, hasMore := planner.Plan(planBudget)
		writeDecisions(hash, c.state.Now, decisions)
		return decisions, hasMore
	}
	c.fillCluster()
	for range 100 {
		c.state.Advance(c.state.Now + c.random.Int64N(300))
		c.runStep(1 << c.random.IntN(8))
	}
	require.Equal(t, expectedHash, fmt.Sprintf("%x", hash.Sum(nil)))
}

func writeDecisions(w io.Writer, now fsm.Time, decisions []*record.Command) {
	for _, decision := range decisions {
		_, _ = w.Write(appendStableEncoding(fmt.Appendf(nil, "%d", now), decision.ProtoReflect()))
	}
}

// appendStableEncoding appends the populated fields of message in field number
// order. Unlike protobuf's encodings, the result depends on neither field names
// nor the library version. Decisions have no map fields or lists of messages.
func appendStableEncoding(buffer []byte, message protoreflect.Message) []byte {
	values := map[protoreflect.FieldNumber]protoreflect.Value{}
	for field, value := range message.Range {
		values[field.Number()] = value
	}
	buffer = append(buffer, '{')
	for _, number := range slices.Sorted(maps.Keys(values)) {
		buffer = fmt.Appendf(buffer, " %d:", number)
		switch value := values[number].Interface().(type) {
		case protoreflect.Message:
			buffer = appendStableEncoding(buffer, value)
		case protoreflect.List:
			for i := range value.Len() {
				buffer = fmt.Appendf(buffer, "%v,", value.Get(i).Interface())
			}
		default:
			buffer = fmt.Append(buffer, value)
		}
	}
	return append(buffer, '}')
}
