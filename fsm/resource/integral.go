package resource

import (
	"iter"
	"math/bits"
	"slices"
	"strings"
)

// A Uint128 is an unsigned 128-bit integer.
type Uint128 struct{ High, Low uint64 }

func multiply128(a, b int64) Uint128 {
	high, low := bits.Mul64(uint64(a), uint64(b))
	return Uint128{high, low}
}

func (x Uint128) add(y Uint128) Uint128 {
	low, carry := bits.Add64(x.Low, y.Low, 0)
	return Uint128{x.High + y.High + carry, low}
}

func (x Uint128) sub(y Uint128) Uint128 {
	low, borrow := bits.Sub64(x.Low, y.Low, 0)
	return Uint128{x.High - y.High - borrow, low}
}

// An Integral is an amount of each resource multiplied by milliseconds. It needs 128 bits, because
// 2 TiB of memory overflows 64 in about two hours. Like a Vector, it is immutable.
type Integral struct {
	cpu, memory Uint128
	named       []namedIntegral // immutable and sorted by name
}

type namedIntegral struct {
	name  string
	value Uint128
}

// Accumulate returns a + v * durationMs. Neither argument may be negative.
func (a Integral) Accumulate(v Vector, durationMs int64) Integral {
	a.cpu, a.memory = a.cpu.add(multiply128(v.CPU, durationMs)), a.memory.add(multiply128(v.Memory, durationMs))
	for _, amount := range v.named.list() {
		a = a.AddAmount(amount.name, multiply128(amount.value, durationMs))
	}
	return a
}

// AddAmount returns a with value added to one resource.
func (a Integral) AddAmount(name string, value Uint128) Integral {
	switch name {
	case CPU:
		a.cpu = a.cpu.add(value)
	case Memory:
		a.memory = a.memory.add(value)
	default:
		i, exists := slices.BinarySearchFunc(a.named, name, func(n namedIntegral, name string) int { return strings.Compare(n.name, name) })
		if a.named = slices.Clone(a.named); !exists {
			a.named = slices.Insert(a.named, i, namedIntegral{name: name})
		}
		a.named[i].value = a.named[i].value.add(value)
	}
	return a
}

// Add returns a + b.
func (a Integral) Add(b Integral) Integral {
	for name, value := range b.All() {
		a = a.AddAmount(name, value)
	}
	return a
}

// Sub returns a - b. No amount in b may exceed that in a.
func (a Integral) Sub(b Integral) Integral {
	for name, value := range b.All() {
		a = a.AddAmount(name, Uint128{}.sub(value))
	}
	return a
}

// All yields the nonzero amounts: cpu, memory, and then the rest in name order.
func (a Integral) All() iter.Seq2[string, Uint128] {
	return func(yield func(string, Uint128) bool) {
		if a.cpu != (Uint128{}) && !yield(CPU, a.cpu) || a.memory != (Uint128{}) && !yield(Memory, a.memory) {
			return
		}
		for _, n := range a.named {
			if n.value != (Uint128{}) && !yield(n.name, n.value) {
				return
			}
		}
	}
}

// IsZero reports whether every amount in a is 0.
func (a Integral) IsZero() bool {
	for range a.All() {
		return false
	}
	return true
}
