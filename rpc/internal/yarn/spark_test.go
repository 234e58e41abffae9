//go:build !race

package yarn_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	// sparkSubmit keeps Spark's staging files out of the home directory.
	sparkSubmit = `spark-submit --master yarn --conf spark.yarn.stagingDir="file://$WORK" `
	// fastStartupFlags avoids copying Spark's jars to each container, and disables JIT tiers that
	// short runs do not benefit from. It also raises timeouts for a busy machine.
	fastStartupFlags = `--conf "spark.yarn.jars=local:$SPARK_HOME/jars/*" --conf spark.yarn.am.waitTime=8m --conf spark.network.timeout=8m \
		--conf=spark.{driver,executor,yarn.am}.extraJavaOptions=-XX:TieredStopAtLevel=1 `
	// expectedSums is the result that job.py prints.
	expectedSums = "sums: [(0, 1683), (1, 1617), (2, 1650)]"
)

func TestSpark(t *testing.T) {
	c := startCluster(t)
	t.Run("client mode with defaults and files", c.testClientMode)
	t.Run("cluster mode through a failover", c.testFailover)
	t.Run("dynamic allocation and preemption", c.testDynamicAllocation)
	c.MustRun(t, "cluster", "verify")
}

func (c testCluster) testClientMode(t *testing.T) {
	script := c.startScript(t, `
		echo -n plain > note.txt; echo -n packed > inner.txt; tar czf bundle.tgz inner.txt; echo 'WORD: str = "imported"' > extra.py
		`+sparkSubmit+`--name files --queue etl --num-executors 1 --files note.txt --archives bundle.tgz#bundle --py-files extra.py job.py files`)
	output := script.waitForSuccess(t)
	assert.Contains(t, output, expectedSums)
	assert.Contains(t, output, "files: plain packed imported")

	id := c.findApp(t, "files").ID
	c.MustRun(t, "app", "wait", id)
	app := c.findApp(t, "files")
	assert.Equal(t, "SPARK", app.Kind)
	assert.Equal(t, "root.prod.etl", app.Queue)
	assert.Contains(t, c.Run(t, "app", "logs", id).Stderr, "Finished task")
}

func (c testCluster) testFailover(t *testing.T) {
	script := c.startScript(t, sparkSubmit+fastStartupFlags+`--name failover --deploy-mode cluster --num-executors 2 job.py gated "$WORK"`)
	script.waitForFiles(t, "started-*", 2)
	assert.Contains(t, c.findApp(t, "failover").URL, "http://")
	c.KillLeader(t)
	script.touchFile(t, "go")
	script.touchFile(t, "stop")
	assert.Contains(t, script.waitForSuccess(t), "final status: SUCCEEDED")
	c.Restart(t)

	app := c.findApp(t, "failover")
	c.MustRun(t, "app", "wait", app.ID)
	assert.Contains(t, c.MustRun(t, "app", "logs", "--task", "master", app.ID), expectedSums)
	assert.Equal(t, 1, app.Attempts)
	assert.Equal(t, 3, app.Counters.Granted, "a master and two executors")
	assert.Zero(t, app.Counters.Failed+app.Counters.Lost+app.Counters.Preempted)
}

func (c testCluster) testDynamicAllocation(t *testing.T) {
	// Each task needs its own executor, and two executors nearly fill the cluster.
	script := c.startScript(t, sparkSubmit+fastStartupFlags+`--name dynamic --executor-cores 3 --conf spark.task.cpus=3 --conf spark.dynamicAllocation.enabled=true \
		--conf spark.dynamicAllocation.executorIdleTimeout=2s --conf spark.dynamicAllocation.shuffleTracking.timeout=2s \
		--conf spark.yarn.scheduler.heartbeat.interval-ms=500 job.py gated "$WORK"`)
	script.waitForFiles(t, "started-*", 2)
	assert.Equal(t, 3, c.findApp(t, "dynamic").Containers, "expected a master and two dynamically allocated executors")
	page, err := http.Get(c.findApp(t, "dynamic").URL + "/jobs/")
	require.NoError(t, err)
	require.NoError(t, page.Body.Close())
	assert.Equal(t, http.StatusOK, page.StatusCode, "GET of the tracking URL")

	c.MustRun(t, "run", "--queue", "prod.etl", "--cpu", "4", "--", "true")
	assert.Equal(t, 1, c.findApp(t, "dynamic").Counters.Preempted)
	script.touchFile(t, "go")
	script.waitForFiles(t, "summed", 1)
	script.waitUntil(t, "the release of idle executors", func() bool { return c.findApp(t, "dynamic").Containers == 1 })
	script.touchFile(t, "stop")
	output := script.waitForSuccess(t)
	assert.Contains(t, output, expectedSums)
	assert.Contains(t, output, "was preempted")
	c.MustRun(t, "app", "wait", c.findApp(t, "dynamic").ID)
}
