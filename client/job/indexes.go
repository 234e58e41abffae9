package job

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
)

// Indexes is a set of task indexes, whose text form is a list such as "3,7-9,12". Its ranges are
// sorted, and neither overlap nor are adjacent.
type Indexes []Range

// A Range is the indexes from First to Last, inclusive.
type Range struct{ First, Last int }

// ParseIndexes parses a comma-separated list of indexes and ranges, such as "3,7-9,12". The items
// may be in any order and may overlap.
func ParseIndexes(text string) (Indexes, error) {
	var ranges []Range
	for item := range strings.SplitSeq(text, ",") {
		firstText, lastText, isRange := strings.Cut(item, "-")
		if !isRange {
			lastText = firstText
		}
		first, firstErr := strconv.Atoi(strings.TrimSpace(firstText))
		last, lastErr := strconv.Atoi(strings.TrimSpace(lastText))
		if firstErr != nil || lastErr != nil || last < first || last >= MaxTasks {
			return nil, fmt.Errorf("%.80q is not a task's index or a range of indexes; use a list such as 3,7-9,12", item)
		}
		ranges = append(ranges, Range{first, last})
	}
	return mergeRanges(ranges), nil
}

// mergeRanges returns the union of ranges. It sorts ranges in place.
func mergeRanges(ranges []Range) (set Indexes) {
	slices.SortFunc(ranges, func(a, b Range) int { return cmp.Compare(a.First, b.First) })
	for _, r := range ranges {
		if n := len(set); n > 0 && r.First <= set[n-1].Last+1 {
			set[n-1].Last = max(set[n-1].Last, r.Last)
		} else {
			set = append(set, r)
		}
	}
	return set
}

// toRanges returns a one-element Range for each of indexes.
func toRanges(indexes iter.Seq[int]) (ranges []Range) {
	for index := range indexes {
		ranges = append(ranges, Range{index, index})
	}
	return ranges
}

// String formats r as "7-9", or as "7" if it has one element.
func (r Range) String() string {
	if r.First == r.Last {
		return strconv.Itoa(r.First)
	}
	return fmt.Sprintf("%d-%d", r.First, r.Last)
}

// String formats s in the form that [ParseIndexes] accepts.
func (s Indexes) String() string { return s.joinRanges(",") }

func (s Indexes) joinRanges(separator string) string {
	texts := make([]string, len(s))
	for i, r := range s {
		texts[i] = r.String()
	}
	return strings.Join(texts, separator)
}

// MarshalText implements [encoding.TextMarshaler] with [Indexes.String].
func (s Indexes) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler] with [ParseIndexes], except that empty text
// is the empty set.
func (s *Indexes) UnmarshalText(text []byte) (err error) {
	if *s = nil; len(text) > 0 {
		*s, err = ParseIndexes(string(text))
	}
	return err
}

// All iterates over the indexes in ascending order.
func (s Indexes) All() iter.Seq[int] {
	return func(yield func(int) bool) {
		for _, r := range s {
			for index := r.First; index <= r.Last; index++ {
				if !yield(index) {
					return
				}
			}
		}
	}
}

// Contains reports whether index is in s.
func (s Indexes) Contains(index int) bool { return s.findNext(index) == index }

func (s Indexes) count() (n int) {
	for _, r := range s {
		n += r.Last - r.First + 1
	}
	return n
}

// dropRangesBefore returns the ranges of s whose Last is at least index.
func (s Indexes) dropRangesBefore(index int) Indexes {
	i, _ := slices.BinarySearchFunc(s, index, func(r Range, index int) int { return cmp.Compare(r.Last, index) })
	return s[i:]
}

// findNext returns the smallest element of s that is at least index, or MaxTasks if there is none.
func (s Indexes) findNext(index int) int {
	if remaining := s.dropRangesBefore(index); len(remaining) > 0 {
		return max(index, remaining[0].First)
	}
	return MaxTasks
}
