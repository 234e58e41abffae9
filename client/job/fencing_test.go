package job_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/bobbin-sched/bobbin/deploy/deploytest"
	"github.com/bobbin-sched/bobbin/deploy/localcluster"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

func TestRetriesAreFenced(t *testing.T) {
	t.Parallel()
	config := spec.DefaultConfig()
	config.Settings.NodeExpiryMs = 3000
	cluster := fixture{deploytest.Start(t, localcluster.Options{Agents: deploytest.DefaultAgents(1), Queues: config})}
	dir, agent := t.TempDir(), cluster.Agents[0]
	const script = `mkdir "$DIR/failed" && exit 1; touch "$DIR/retried"; exec sleep 600`
	cluster.MustRun(t, buildRunArgs(script, "--detach", "--retries=1", "--env", "DIR="+dir)...)
	waitUntil(t, func() bool {
		_, err := os.Stat(filepath.Join(dir, "retried"))
		return err == nil
	})

	cluster.Process(agent).Freeze()
	waitUntil(t, func() bool {
		log, _ := os.ReadFile(filepath.Join(cluster.Dir(agent), "supervisor", "log"))
		return strings.Contains(string(log), "frozen_tasks=1")
	})
}
