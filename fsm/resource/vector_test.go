package resource

import (
	"maps"
	"math"
	"math/big"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var resourceNames = []string{CPU, Memory, "disk", "fpga", "gpu"}

// An amountMap is a reference implementation of Vector.
type amountMap map[string]int64

func (p amountMap) toVector() (v Vector) {
	for name, value := range p {
		v = v.With(name, value)
	}
	return v
}

func (p amountMap) combine(q amountMap, f func(x, y int64) int64) amountMap {
	merged := amountMap{}
	for _, name := range resourceNames {
		if value := f(p[name], q[name]); value != 0 {
			merged[name] = value
		}
	}
	return merged
}

func TestArithmeticMatchesReference(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	randomAmount := func(int64, int64) int64 { return max(0, random.Int64N(9)-4) }
	for range 2000 {
		p, q := amountMap{}.combine(nil, randomAmount), amountMap{}.combine(nil, randomAmount)
		v, w := p.toVector(), q.toVector()
		for name, test := range map[string]struct {
			actual    Vector
			operation func(x, y int64) int64
		}{
			"Add":        {v.Add(w), func(x, y int64) int64 { return x + y }},
			"Sub":        {v.Sub(w), func(x, y int64) int64 { return x - y }},
			"SubClamped": {v.SubClamped(w), func(x, y int64) int64 { return max(0, x-y) }},
			"Min":        {v.Min(w), func(x, y int64) int64 { return min(x, y) }},
			"Max":        {v.Max(w), func(x, y int64) int64 { return max(x, y) }},
			"Times":      {v.Times(3), func(x, _ int64) int64 { return 3 * x }},
			"Scale":      {v.Scale(1, 3), func(x, _ int64) int64 { return x / 3 }},
			"unchanged":  {v, func(x, _ int64) int64 { return x }},
		} {
			expected := p.combine(q, test.operation)
			require.Equal(t, expected, amountMap(maps.Collect(test.actual.All())), "%s of %v and %v", name, p, q)
			require.True(t, test.actual.Equal(expected.toVector()), "%s of %v and %v", name, p, q)
			require.Equal(t, len(expected) == 0, test.actual.IsZero(), "%s of %v and %v", name, p, q)
		}
		require.Equal(t, v.SubClamped(w).IsZero(), v.FitsIn(w), "%v in %v", p, q)
		if count := v.CountIn(w); !v.IsZero() {
			require.True(t, v.Times(count).FitsIn(w) && !v.Times(count+1).FitsIn(w), "%d of %v in %v", count, p, q)
		}
	}
}

func TestWithReplacesAnyAmount(t *testing.T) {
	extremes := []int64{math.MinInt64, -5, 0, 7, Unlimited}
	for _, before := range extremes {
		for _, after := range extremes {
			v := Vector{}.With("gpu", before)
			assert.Equal(t, after, v.With("gpu", after).Get("gpu"), "replacing %d", before)
			assert.Equal(t, before, v.Get("gpu"))
		}
	}
}

func TestFitIgnoresUnusedResources(t *testing.T) {
	available := Vector{CPU: 4000, Memory: -1}.With("gpu", -1)
	assert.True(t, Vector{CPU: 1000}.FitsIn(available))
	assert.EqualValues(t, 4, Vector{CPU: 1000}.CountIn(available))
	assert.False(t, Vector{Memory: 1}.FitsIn(available))
	assert.Zero(t, Vector{}.With("gpu", 1).CountIn(available))
}

func TestArithmeticSaturatesAtUnlimited(t *testing.T) {
	all := amountMap{CPU: Unlimited, Memory: Unlimited, "gpu": Unlimited}.toVector()
	assert.Equal(t, all, all.Add(all))
	assert.Equal(t, all, all.Scale(1, 2).Times(5))
}

func TestDominant(t *testing.T) {
	total := Vector{CPU: 9000, Memory: 18 << 30}
	assert.EqualValues(t, FullShare, total.DominantShare(total))
	assert.Equal(t, Vector{CPU: 6000, Memory: 1}.DominantShare(total), Vector{CPU: 1, Memory: 12 << 30}.DominantShare(total))
	assert.Zero(t, Vector{}.With("gpu", 1).DominantShare(total), "a resource that the total lacks")
	petabyte := Vector{Memory: 1 << 50}
	assert.Less(t, Vector{Memory: 1}.DominantShare(petabyte), Vector{Memory: 2}.DominantShare(petabyte))
}

func TestMulDivMatchesBigInt(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	randomAmount := func() int64 { return random.Int64() >> random.IntN(63) }
	for range 10_000 {
		a, b, c := randomAmount(), randomAmount(), max(1, randomAmount())
		expected := new(big.Int).Mul(big.NewInt(a), big.NewInt(b))
		if expected.Quo(expected, big.NewInt(c)); !expected.IsInt64() {
			expected.SetInt64(Unlimited)
		}
		require.Equal(t, expected.Int64(), MulDiv(a, b, c), "%d * %d / %d", a, b, c)
	}
}

func TestCPUAndMemoryArithmeticDoesNotAllocate(t *testing.T) {
	v := Vector{CPU: 1000, Memory: 1 << 30}
	assert.Zero(t, testing.AllocsPerRun(10, func() {
		w := v.Add(v).Sub(v).Min(v).Times(2).SubClamped(v)
		v.CPU += w.CountIn(v) + w.DominantShare(v)
	}))
}

func TestString(t *testing.T) {
	for expected, v := range map[string]amountMap{
		"nothing":                        {},
		"2 cpu, 4 GiB, 1 fpga, 3 gpu":    {"gpu": 3, "fpga": 1, CPU: 2000, Memory: 4 << 30},
		"0.001 cpu, 1023 B":              {CPU: 1, Memory: 1023},
		"100 cpu, 100 MiB":               {CPU: 100_000, Memory: 100 << 20},
		"-0.5 cpu, -1.5 KiB":             {CPU: -500, Memory: -1536},
		"1.67 GiB":                       {Memory: 5 << 30 / 3},
		"9223372036854775.807 cpu":       {CPU: Unlimited},
		"-8 EiB, -9223372036854775807 x": {Memory: math.MinInt64, "x": math.MinInt64},
	} {
		assert.Equal(t, expected, v.toVector().String())
	}
}
