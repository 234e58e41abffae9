package waterfill

import (
	"math/rand/v2"
	"sort"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm/resource"
)

func TestFindMaxLevelMatchesBinarySearch(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	randomAmount := func() int64 { return random.Int64N(resource.FullShare) >> random.IntN(54) }
	randomVector := func() resource.Vector {
		return resource.Vector{CPU: randomAmount(), Memory: randomAmount()}.With("gpu", randomAmount())
	}
	for range 200 {
		demands := make([]Demand, 1+random.IntN(6))
		for i := range demands {
			demands[i] = NewDemand(randomVector(), randomAmount())
		}
		available, divisor := randomVector(), 1+randomAmount()
		computeCost := func(level int64) (sum resource.Vector) {
			for _, d := range demands {
				sum = sum.Add(d.ResourcesAt(resource.MulDiv(d.Weight, level, divisor)))
			}
			return sum
		}
		expected := sort.Search(resource.FullShare+1, func(level int) bool { return !computeCost(int64(level)).FitsIn(available) }) - 1
		require.EqualValues(t, expected, findMaxLevel(computeCost, available))
	}
}
