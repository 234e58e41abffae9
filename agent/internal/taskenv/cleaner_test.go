package taskenv

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCleanerKeepsDirectoryOfRelaunchedTask(t *testing.T) {
	t.Parallel()
	// The previous agent exited while it was preparing the task.
	agentDir := t.TempDir()
	workPath := filepath.Join(agentDir, tasksDir, "app-1.1.1", workDir)
	require.NoError(t, os.MkdirAll(workPath, 0o700))
	cleaner, err := NewCleaner(agentDir, nil, 1<<20, hclog.NewNullLogger())
	require.NoError(t, err)
	require.NoDirExists(t, workPath)

	// The task is launched again before the cleaner has deleted the old directory.
	require.NoError(t, os.MkdirAll(workPath, 0o700))
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	running.Go(func() { cleaner.Run(ctx) })
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		assert.NoDirExists(c, filepath.Join(agentDir, finishedDir, "app-1.1.1"))
	}, 30*time.Second, 5*time.Millisecond)
	cancel()
	running.Wait()
	assert.DirExists(t, workPath)
}
