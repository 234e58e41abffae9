package deploytest

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shirou/gopsutil/v4/process"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// WaitUntil polls until check reports no failure. The test fails after Timeout.
func WaitUntil(tb testing.TB, check func(*assert.CollectT)) {
	tb.Helper()
	require.EventuallyWithT(tb, check, Timeout, 20*time.Millisecond)
}

// FindProcesses returns the command lines of the running processes whose arguments or environment
// contain text, such as a test's temporary directory.
func FindProcesses(tb require.TestingT, text string) (commandLines []string) {
	processes, err := process.Processes()
	require.NoError(tb, err)
	for _, p := range processes {
		// These are empty for a process that has exited or belongs to another user.
		commandLine, _ := p.Cmdline()
		env, _ := p.Environ()
		if strings.Contains(commandLine, text) || slices.ContainsFunc(env, func(v string) bool { return strings.Contains(v, text) }) {
			commandLines = append(commandLines, commandLine)
		}
	}
	return commandLines
}
