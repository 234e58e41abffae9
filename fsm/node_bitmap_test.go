package fsm

import (
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestNodeBitmapIsCorrectForAnyMaxIDHint(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, nodeCount := range []uint32{1, 64, 1000, 100_000, math.MaxUint32} {
		app, model := &App{}, map[NodeID]bool{}
		for range 2000 {
			id := NodeID(1 + random.Uint32N(nodeCount))
			app.visitedNodes.add(id, []NodeID{0, id, NodeID(nodeCount), math.MaxUint32}[random.IntN(4)])
			model[id] = true
		}
		require.Equal(t, slices.Sorted(maps.Keys(model)), app.VisitedNodes())
		require.Len(t, model, app.VisitedNodeCount())
	}
}
