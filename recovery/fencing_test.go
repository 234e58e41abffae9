package recovery_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/deploy"
	"github.com/bobbin-sched/bobbin/deploy/deploytest"
	"github.com/bobbin-sched/bobbin/deploy/localcluster"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

func TestRerunAfterRestoreWaitsForLeaseOfUnknownTask(t *testing.T) {
	t.Parallel()
	config := spec.DefaultConfig()
	config.Settings.NodeExpiryMs = 4000
	worker := localcluster.Agent{Labels: map[string]string{"role": "worker"}}
	cluster := deploytest.Start(t, localcluster.Options{Agents: []localcluster.Agent{{}, worker, worker}, Queues: config})
	backup, progressFile := filepath.Join(t.TempDir(), "backup"), filepath.Join(t.TempDir(), "progress")
	waitForLines := func(node string) (progress string) {
		deploytest.WaitUntil(t, func(collect *assert.CollectT) {
			content, _ := os.ReadFile(progressFile)
			progress = string(content)
			assert.Greater(collect, strings.Count(progress, node), 5)
		})
		return progress
	}

	// The task starts after the backup, on a node whose agent then hangs.
	cluster.MustRun(t, "node", "drain", "agent-2")
	cluster.MustRun(t, "node", "drain", "agent-3")
	cluster.MustRun(t, "run", "--detach", "--require=role=worker", "--", "sh", "-c", `while :; do echo $BOBBIN_NODE >>"$0"; sleep 0.02; done`, progressFile)
	cluster.MustRun(t, "cluster", "backup", backup)
	cluster.MustRun(t, "node", "drain", "--cancel", "agent-2")
	waitForLines("agent-2")
	restored := deploy.ClusterDirectory(filepath.Join(t.TempDir(), "restored"))
	cluster.MustRun(t, "cluster", "restore", backup, "--dir", string(restored), "--authority", string(cluster.ClusterDirectory))
	cluster.Process("agent-2").Freeze()
	for _, name := range cluster.Servers {
		cluster.Process(name).Kill()
	}

	for _, name := range cluster.Servers {
		startUnmanagedServer(t, restored.Dir(name))
	}
	cluster.ConfirmClient(t)
	cluster.MustRun(t, "node", "drain", "--cancel", "agent-3")
	_, afterRerun, _ := strings.Cut(waitForLines("agent-3"), "agent-3")
	require.NotContains(t, afterRerun, "agent-2")
}
