package sim

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// Every scenario either runs without violating an invariant, or fails with an error that names the
// file.
func FuzzScenario(f *testing.F) {
	paths, err := filepath.Glob("testdata/*.yaml")
	require.NoError(f, err)
	for _, path := range paths {
		text, err := os.ReadFile(path)
		require.NoError(f, err)
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		scenario, err := Parse("s.yaml", text)
		if err == nil {
			if isLarge(scenario) {
				return
			}
			roundCount, errAbort := 0, errors.New("s.yaml: round limit reached")
			_, err = Run(scenario, func(round Round) error {
				require.NoError(t, checkInvariants(round))
				if roundCount++; roundCount > 100 {
					return errAbort
				}
				return nil
			})
		}
		if err != nil {
			require.Regexp(t, `^s\.yaml(:\d+)?: `, err.Error())
		}
	})
}

// isLarge reports whether a valid round of scenario could take long enough to be mistaken for a
// hang.
func isLarge(scenario *Scenario) bool {
	size := uint64(len(scenario.Events))
	for _, event := range scenario.Events {
		if ask, ok := event.Action.(Ask); ok {
			size += ask.Spec.Total
		}
	}
	return size > 5000
}
