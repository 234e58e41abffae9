package cmdutil

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// FindSimilarName returns the element of knownNames that is most like name, or "" if none is close.
func FindSimilarName(name string, knownNames []string) string {
	if len(knownNames) == 0 {
		return ""
	}
	computeDistance := func(known string) int {
		return levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(known))
	}
	closest := slices.MinFunc(knownNames, func(a, b string) int { return cmp.Or(computeDistance(a)-computeDistance(b), cmp.Compare(a, b)) })
	if computeDistance(closest) > min(2, len(closest)/2) {
		return ""
	}
	return closest
}

// FormatSuggestion returns ` (did you mean "NAME"?)`, or "" if name is empty.
func FormatSuggestion(name string) string {
	if name == "" {
		return ""
	}
	return fmt.Sprintf(" (did you mean %q?)", name)
}
