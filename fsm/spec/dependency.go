package spec

import (
	"errors"
	"iter"
	"slices"
)

// DependencyCount returns the number of entries in After and AfterAny.
func (a *App) DependencyCount() int { return len(a.After) + len(a.AfterAny) }

// Dependencies yields each entry of After and then of AfterAny, and whether that app must succeed.
// An app may occur more than once.
func (a *App) Dependencies() iter.Seq2[uint64, bool] {
	return func(yield func(id uint64, requiresSuccess bool) bool) {
		for i, id := range slices.Concat(a.After, a.AfterAny) {
			if !yield(id, i < len(a.After)) {
				return
			}
		}
	}
}

func (a *App) checkDependencies() error {
	switch {
	case a.DependencyCount() > MaxDependencies:
		return newLimitError("dependencies", a.DependencyCount(), MaxDependencies)
	case slices.Contains(a.After, 0), slices.Contains(a.AfterAny, 0):
		return errors.New("a dependency has the app ID 0, but IDs start at 1")
	}
	return nil
}
