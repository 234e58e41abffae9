package leaktest

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A recordingTB runs cleanups immediately, and records failures instead of reporting them.
type recordingTB struct {
	testing.TB
	failures []string
}

func (r *recordingTB) Cleanup(cleanup func()) { cleanup() }

func (r *recordingTB) Errorf(format string, args ...any) {
	r.failures = append(r.failures, fmt.Sprintf(format, args...))
}

func collectFailures(t *testing.T, allowedFunctions ...string) []string {
	t.Helper()
	recorder := &recordingTB{TB: t}
	Check(recorder, allowedFunctions...)
	return recorder.failures
}

func blockForever() { <-make(chan struct{}) }

func TestCheckReportsOnlyLeaksThatAreNotAllowed(t *testing.T) {
	go func() { <-t.Context().Done() }() // blocked, but on a reachable channel
	go blockForever()

	var failures []string
	require.Eventually(t, func() bool {
		failures = collectFailures(t)
		return len(failures) > 0
	}, time.Minute, 10*time.Millisecond)
	require.Len(t, failures, 1)
	assert.Contains(t, failures[0], "leaktest.blockForever")

	assert.Empty(t, collectFailures(t, "leaktest.blockForever"))
	assert.Len(t, collectFailures(t, "leaktest.otherFunction"), 1)
}
