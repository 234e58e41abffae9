package yarn

import (
	"cmp"
	"strings"
	"unicode"

	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// sanitizeText replaces control characters with spaces and truncates text to spec.MaxTextBytes, so that
// the state machine accepts it. YARN has no such limits, and a job should not fail because of its
// name or URL.
func sanitizeText(text string) string {
	return spec.Truncate(strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text), spec.MaxTextBytes)
}

func valueOrDefault[T any](optional *T, fallback T) T { return *cmp.Or(optional, &fallback) }
