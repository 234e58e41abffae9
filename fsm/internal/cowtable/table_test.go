package cowtable

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

type testObject struct{ value int }

func (o *testObject) Copy() *testObject { return new(*o) }

// Random operations on each clone are mirrored in its own reference map.
func TestClonesAreIndependent(t *testing.T) {
	type testCase struct {
		table Table[uint64, testObject, *testObject]
		model map[uint64]int
	}
	random := rand.New(rand.NewPCG(1, 2))
	testCases := []*testCase{{model: map[uint64]int{}}}
	randomID := func() uint64 { return random.Uint64N(3)<<40 + random.Uint64N(1+random.Uint64N(5000)) }
	for step := range 50_000 {
		tc, id := testCases[random.IntN(len(testCases))], randomID()
		switch _, exists := tc.model[id]; {
		case step%5000 == 4999:
			testCases = append(testCases, &testCase{tc.table.Clone(), maps.Clone(tc.model)})
		case !exists:
			require.Nil(t, tc.table.Edit(id))
			tc.table.Add(id, &testObject{step})
			tc.model[id] = step
		case step%2 == 0:
			tc.table.Edit(id).value, tc.model[id] = step, step
		default:
			require.Equal(t, tc.model[id], tc.table.Remove(id).value)
			require.Nil(t, tc.table.Get(id))
			delete(tc.model, id)
		}
	}
	for _, tc := range testCases {
		var ascending, descending []*testObject
		maxID := randomID()
		for _, id := range slices.Sorted(maps.Keys(tc.model)) {
			if ascending = append(ascending, &testObject{tc.model[id]}); id <= maxID {
				descending = append(descending, &testObject{tc.model[id]})
			}
		}
		slices.Reverse(descending)
		require.Equal(t, ascending, slices.Collect(tc.table.All()))
		require.Equal(t, descending, slices.Collect(tc.table.Descend(maxID)))
		require.Len(t, ascending, tc.table.Len())
	}
}
