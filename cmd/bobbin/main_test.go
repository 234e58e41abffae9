package main

import (
	"bufio"
	"io"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/deploy/deploytest"
	"github.com/bobbin-sched/bobbin/deploy/localcluster"
)

func TestUnknownSubcommandFails(t *testing.T) {
	t.Parallel()
	for _, parent := range []string{"app", "cluster", "completion"} {
		requireFailure(t, deploytest.Run(t, parent, "tcsh"), `unknown command "tcsh"`)
		requireFailure(t, deploytest.Run(t, "help", parent, "tcsh"), `unknown command "tcsh"`)
	}
	requireFailure(t, deploytest.Run(t, "help", "nosuch"), `unknown command "nosuch"`)
	assert.Contains(t, deploytest.Run(t, "help", "app", "list").Stdout, "--active")
	assert.Contains(t, deploytest.Run(t, "completion", "bash").Stdout, "__start_bobbin")
	assert.Contains(t, deploytest.Run(t, "--version").Stdout, "bobbin version")
}

func TestRepeatedSignalsDoNotAbortGracefulShutdown(t *testing.T) {
	t.Parallel()
	cluster := deploytest.Start(t, localcluster.Options{})
	runCommand := cluster.NewCommand(t, "run", "--", "true")
	pipe, err := runCommand.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, runCommand.Start())
	stderr := bufio.NewReader(pipe)
	_, err = stderr.ReadString('\n')
	require.NoError(t, err)

	for range 200 {
		_ = runCommand.Process.Signal(syscall.SIGTERM) // fails if the process has already exited
	}
	remainingStderr, err := io.ReadAll(stderr)
	require.NoError(t, err)
	require.EqualError(t, runCommand.Wait(), "exit status 1")
	assert.Contains(t, string(remainingStderr), "interrupted")
}
