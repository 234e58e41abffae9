// Package resource implements integer arithmetic on amounts of cpu, memory and named resources. It
// uses no floating point, so results are identical on every replica.
package resource

import (
	"fmt"
	"iter"
	"math"
	"math/bits"
	"slices"
	"strings"
)

// The names of the two resources that every node has.
const (
	CPU    = "cpu"
	Memory = "memory"
)

// GPU is the name of the resource whose units are GPUs.
const GPU = "gpu"

// Unlimited exceeds any real amount of a resource. Addition and multiplication saturate at it.
const Unlimited = math.MaxInt64

// A Vector is an amount of each resource; an absent resource is 0. It is immutable: no method
// modifies its receiver.
type Vector struct {
	_      [0]func() // forbids ==, which would compare the pointer; use Equal
	CPU    int64     // thousandths of a core
	Memory int64     // bytes
	// named is immutable, sorted by name, and has no zero amounts. It is nil for most vectors, so
	// their arithmetic does not allocate. It is a pointer to keep a Vector small enough for the
	// compiler to hold in registers.
	named *amounts
}

type amounts []amount

func (a *amounts) list() amounts {
	if a == nil {
		return nil
	}
	return *a
}

type amount struct {
	name  string
	value int64
}

// Get returns the amount of one resource.
func (v Vector) Get(name string) int64 {
	switch name {
	case CPU:
		return v.CPU
	case Memory:
		return v.Memory
	}
	for _, a := range v.named.list() {
		if a.name == name {
			return a.value
		}
	}
	return 0
}

// With returns v with the amount of one resource replaced.
func (v Vector) With(name string, value int64) Vector {
	switch name {
	case CPU:
		v.CPU = value
	case Memory:
		v.Memory = value
	default:
		others := mergeAmounts(v.named, &amounts{{name, v.Get(name)}}, subtract)
		v.named = mergeAmounts(others, &amounts{{name, value}}, addSaturating)
	}
	return v
}

// All yields the nonzero amounts: cpu, memory, and then the rest in name order.
func (v Vector) All() iter.Seq2[string, int64] {
	return func(yield func(string, int64) bool) {
		if v.CPU != 0 && !yield(CPU, v.CPU) {
			return
		}
		if v.Memory != 0 && !yield(Memory, v.Memory) {
			return
		}
		for _, a := range v.named.list() {
			if !yield(a.name, a.value) {
				return
			}
		}
	}
}

// Named yields the nonzero amounts other than cpu and memory, in name order.
func (v Vector) Named() iter.Seq2[string, int64] {
	return func(yield func(string, int64) bool) {
		for _, a := range v.named.list() {
			if !yield(a.name, a.value) {
				return
			}
		}
	}
}

// IsZero reports whether every amount in v is 0.
func (v Vector) IsZero() bool { return v.CPU == 0 && v.Memory == 0 && v.named == nil }

// Equal reports whether v and w have the same amount of every resource.
func (v Vector) Equal(w Vector) bool {
	return v.CPU == w.CPU && v.Memory == w.Memory && slices.Equal(v.named.list(), w.named.list())
}

// A Key is a comparable form of a Vector, for use as a map key. Keys are equal exactly when their
// vectors are.
type Key struct {
	cpu, memory int64
	named       string
}

// Key returns v's key.
func (v Vector) Key() Key {
	key := Key{cpu: v.CPU, memory: v.Memory}
	if v.named != nil {
		key.named = fmt.Sprint(*v.named)
	}
	return key
}

// Add returns v + w, saturating at Unlimited.
func (v Vector) Add(w Vector) Vector {
	return Vector{CPU: addSaturating(v.CPU, w.CPU), Memory: addSaturating(v.Memory, w.Memory), named: mergeAmounts(v.named, w.named, addSaturating)}
}

// Sub returns v - w, which may be negative.
func (v Vector) Sub(w Vector) Vector {
	return Vector{CPU: v.CPU - w.CPU, Memory: v.Memory - w.Memory, named: mergeAmounts(v.named, w.named, subtract)}
}

// SubClamped returns v - w, with negative amounts replaced by 0.
func (v Vector) SubClamped(w Vector) Vector { return v.Sub(w).Max(Vector{}) }

// Min returns the smaller amount of each resource.
func (v Vector) Min(w Vector) Vector {
	return Vector{CPU: min(v.CPU, w.CPU), Memory: min(v.Memory, w.Memory), named: mergeAmounts(v.named, w.named, minAmount)}
}

// Max returns the larger amount of each resource.
func (v Vector) Max(w Vector) Vector {
	return Vector{CPU: max(v.CPU, w.CPU), Memory: max(v.Memory, w.Memory), named: mergeAmounts(v.named, w.named, maxAmount)}
}

// Times returns v * n, saturating at Unlimited. Neither may be negative.
func (v Vector) Times(n int64) Vector { return v.Scale(n, 1) }

// Scale returns v * numerator / denominator, rounded down. None may be negative.
func (v Vector) Scale(numerator, denominator int64) Vector {
	return v.Map(func(x int64) int64 { return MulDiv(x, numerator, denominator) })
}

// Map returns v with f applied to each amount. f(0) must be 0.
func (v Vector) Map(f func(int64) int64) Vector {
	return Vector{CPU: f(v.CPU), Memory: f(v.Memory), named: mergeAmounts(v.named, nil, func(x, _ int64) int64 { return f(x) })}
}

// FitsIn reports whether available has enough of each resource that v uses. Other resources are
// ignored, so a node with a negative amount of free gpu still fits a container that needs none.
func (v Vector) FitsIn(available Vector) bool {
	if v.CPU > 0 && v.CPU > available.CPU || v.Memory > 0 && v.Memory > available.Memory {
		return false
	}
	for _, a := range v.named.list() {
		if a.value > 0 && a.value > available.Get(a.name) {
			return false
		}
	}
	return true
}

// CountIn returns how many copies of v fit in available.
func (v Vector) CountIn(available Vector) int64 {
	count := int64(Unlimited)
	for name, value := range v.All() {
		count = min(count, available.Get(name)/value)
	}
	return max(count, 0)
}

// FullShare represents a dominant share of 100%. It is large enough to distinguish one byte from two in
// a cluster with petabytes of memory.
const FullShare = 1 << 52

// DominantShare returns v's dominant share of total: the largest fraction that v has of any resource,
// scaled so that FullShare is 100%. Equal fractions give equal results.
func (v Vector) DominantShare(total Vector) int64 {
	var share int64
	for name, value := range v.All() {
		if totalAmount := total.Get(name); value > 0 && totalAmount > 0 {
			share = max(share, MulDiv(value, FullShare, totalAmount))
		}
	}
	return share
}

// MulDiv returns a * b / c, rounded down and saturating at Unlimited, with no intermediate
// overflow. No argument may be negative, and c must not be 0.
func MulDiv(a, b, c int64) int64 {
	hi, lo := bits.Mul64(uint64(a), uint64(b))
	if hi >= uint64(c) {
		return Unlimited
	}
	quotient, _ := bits.Div64(hi, lo, uint64(c))
	return int64(min(quotient, Unlimited))
}

func addSaturating(a, b int64) int64 {
	if b > 0 && a > Unlimited-b {
		return Unlimited
	}
	return a + b
}

func subtract(a, b int64) int64  { return a - b }
func minAmount(a, b int64) int64 { return min(a, b) }
func maxAmount(a, b int64) int64 { return max(a, b) }

// mergeAmounts combines a and b by name with f. The slow path is a separate function so that the
// nil check can be inlined.
func mergeAmounts(a, b *amounts, f func(x, y int64) int64) *amounts {
	if a == nil && b == nil {
		return nil
	}
	return mergeAmountsSlow(a, b, f)
}

func mergeAmountsSlow(first, second *amounts, f func(x, y int64) int64) *amounts {
	merged := make(amounts, 0, 4) // on the stack
	a, b := first.list(), second.list()
	for len(a) > 0 || len(b) > 0 {
		var order int
		switch {
		case len(b) == 0:
			order = -1
		case len(a) == 0:
			order = 1
		default:
			order = strings.Compare(a[0].name, b[0].name)
		}
		var name string
		var x, y int64
		if order <= 0 {
			name, x, a = a[0].name, a[0].value, a[1:]
		}
		if order >= 0 {
			name, y, b = b[0].name, b[0].value, b[1:]
		}
		if value := f(x, y); value != 0 {
			merged = append(merged, amount{name, value})
		}
	}
	// The result often equals an operand, and seldom has more than one amount.
	switch {
	case len(merged) == 0:
		return nil
	case slices.Equal(merged, first.list()):
		return first
	case slices.Equal(merged, second.list()):
		return second
	case len(merged) == 1:
		parts := &struct { // one allocation
			list  amounts
			array [1]amount
		}{array: [1]amount(merged)}
		parts.list = parts.array[:]
		return &parts.list
	}
	return new(append(amounts(nil), merged...))
}
