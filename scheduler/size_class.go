package scheduler

import (
	"slices"

	"github.com/bobbin-sched/bobbin/fsm/resource"
)

// maxSizeClasses is limited by toCandidateKind, which needs two bits of a
// rankheap.KindMask for each class.
const maxSizeClasses = 32

// A sizeClass is a range of container sizes. Classes let searches and wake-ups skip
// many asks at once, and never affect a decision.
type sizeClass struct{ minSize, maxSize resource.Vector }

type sizeClasses []sizeClass

// classify returns the index of a class that includes a.size. Each distinct size gets
// its own class until there are maxSizeClasses. After that, an arbitrary class is widened.
func (c *sizeClasses) classify(a *ask) int {
	classes := *c
	i := slices.IndexFunc(classes, func(class sizeClass) bool { return class.minSize.FitsIn(a.size) && a.size.FitsIn(class.maxSize) })
	if i < 0 && len(classes) < maxSizeClasses {
		i, *c = len(classes), append(*c, sizeClass{a.size, a.size})
	} else if i < 0 {
		i = int(a.id % maxSizeClasses)
		classes[i] = sizeClass{classes[i].minSize.Min(a.size), classes[i].maxSize.Max(a.size)}
	}
	return i
}
