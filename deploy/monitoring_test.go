package deploy_test

import (
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/shirou/gopsutil/v4/net"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/deploy/deploytest"
	"github.com/bobbin-sched/bobbin/deploy/localcluster"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

// A monitoredCluster serves metrics, and logs in JSON at the error level.
type monitoredCluster struct{ *deploytest.Cluster }

func (c monitoredCluster) httpGet(t require.TestingT, name, path string) (code int, body string) {
	response, err := http.Get(c.MetricsURL(name) + path)
	require.NoError(t, err)
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, string(text)
}

// scrapeMetrics returns the value of each series, keyed by its name and labels, summed over the
// named processes.
func (c monitoredCluster) scrapeMetrics(t require.TestingT, names ...string) map[string]float64 {
	series := map[string]float64{}
	for _, name := range names {
		code, body := c.httpGet(t, name, "/metrics")
		require.Equal(t, http.StatusOK, code, body)
		for _, line := range regexp.MustCompile(`(?m)^([^#\n].*) (\S+)$`).FindAllStringSubmatch(body, -1) {
			value, err := strconv.ParseFloat(line[2], 64)
			require.NoError(t, err)
			series[line[1]] += value
		}
	}
	return series
}

func (c monitoredCluster) waitForSeries(t *testing.T, expected map[string]float64, names ...string) {
	t.Helper()
	deploytest.WaitUntil(t, func(collect *assert.CollectT) {
		actual := c.scrapeMetrics(collect, names...)
		maps.DeleteFunc(actual, func(series string, _ float64) bool { _, isExpected := expected[series]; return !isExpected })
		assert.Equal(collect, expected, actual)
	})
}

func (c monitoredCluster) waitForReadiness(t *testing.T, name string, expected int) {
	t.Helper()
	deploytest.WaitUntil(t, func(collect *assert.CollectT) {
		code, body := c.httpGet(collect, name, "/readyz")
		assert.Equal(collect, expected, code, "%s: %s", name, body)
	})
}

func TestMonitoring(t *testing.T) {
	t.Parallel()
	queues := spec.DefaultConfig()
	queues.Queues[0].Max = &spec.Quota{Amounts: map[string]int64{"cpu": 3000}}
	c := monitoredCluster{deploytest.Start(t, localcluster.Options{
		Agents: deploytest.DefaultAgents(1), Queues: queues, Metrics: true, Flags: []string{"--log-format=json", "--log-level=error"},
	})}
	t.Run("metric values match the cluster state", c.testMetricValues)
	t.Run("documented and exported metric names match", c.testMetricNames)
	t.Run("readiness follows the quorum", c.testReadiness)
	t.Run("every log line is JSON", c.testLogs)
}

func (c monitoredCluster) testMetricValues(t *testing.T) {
	ann := c.Dial(t, identity.Identity{Role: identity.User, Name: "ann-the-user"})
	c.MustRun(t, "run", "-n", "2", "--", "true")
	master, err := ann.Submit(t.Context(), &spec.App{Name: "secret-name"})
	require.NoError(t, err)
	defer master.Close()
	oneCore := &spec.Resources{Cpu: 1000}
	require.NoError(t, master.Ask(&spec.Ask{Key: "busy", Total: 1, Priority: 1, Resources: oneCore, Task: &spec.Task{Command: []string{"sleep", "600"}}}))
	require.NoError(t, master.Ask(&spec.Ask{Key: "idle", Total: 6, Resources: oneCore}))
	require.NoError(t, master.Ask(&spec.Ask{Key: "odd", Total: 1, Resources: &spec.Resources{Named: map[string]int64{"made-up": 1}}}))
	_, err = ann.Queues.GetConfig(t.Context(), &api.GetConfigRequest{})
	require.Error(t, err)

	const leaf = `{leaf="true",queue="root.default"`
	c.waitForSeries(t, map[string]float64{
		`bobbin_server_leading`: 1, `bobbin_server_ready`: 3, `bobbin_server_refusals_total{reason="denied"}`: 1,
		`bobbin_cluster_nodes{state="ready"}`: 1, `bobbin_cluster_capacity{resource="cpu"}`: 4,
		`bobbin_queue_used` + leaf + `,resource="cpu"}`: 3, `bobbin_queue_max` + leaf + `,resource="cpu"}`: 3,
		`bobbin_queue_pending` + leaf + `,resource="cpu"}`: 4, `bobbin_queue_pending_containers` + leaf + `}`: 5,
		`bobbin_queue_idle_containers{leaf="false",queue="root"}`: 2, `bobbin_queue_containers_granted_total` + leaf + `}`: 5,
		`bobbin_agent_tasks{state="running"}`: 1, `bobbin_agent_tasks_ended_total{outcome="finished"}`: 2,
	}, c.Names()...)
	series := c.scrapeMetrics(t, c.Names()...)
	assert.Positive(t, series["bobbin_server_commit_seconds_count"])
	assert.Positive(t, series["bobbin_queue_longest_wait_seconds"+leaf+"}"])
	assert.NotRegexp(t, "ann-the-user|secret-name|made-up|agent-1", strings.Join(slices.Collect(maps.Keys(series)), "\n"))
}

func (c monitoredCluster) testMetricNames(t *testing.T) {
	metricPattern, suffixPattern := regexp.MustCompile(`\b(bobbin|process)_[a-z_]+`), regexp.MustCompile(`_(bucket|sum|count)$`)
	documented := metricPattern.FindAllString(readFile(t, "../docs/monitoring.md"), -1)
	referenced := append(metricPattern.FindAllString(readFile(t, "monitoring/alerts.yml")+readFile(t, "monitoring/dashboard.json"), -1), documented...)
	deploytest.WaitUntil(t, func(collect *assert.CollectT) {
		exported := map[string]bool{}
		for series := range c.scrapeMetrics(collect, c.Names()...) {
			name := metricPattern.FindString(series)
			family := suffixPattern.ReplaceAllString(name, "")
			exported[name], exported[family] = true, true
			if strings.HasPrefix(name, "bobbin_") {
				assert.True(collect, slices.Contains(documented, family), "%s is not in docs/monitoring.md", family)
			}
		}
		for _, name := range referenced {
			assert.True(collect, exported[name], "%s is not exported", name)
		}
	})
}

func (c monitoredCluster) testReadiness(t *testing.T) {
	killed := c.KillLeader(t)
	survivors := slices.DeleteFunc(slices.Clone(c.Servers), func(name string) bool { return name == killed })
	c.waitForSeries(t, map[string]float64{`bobbin_leader_peer_up{peer="` + killed + `"}`: 0, "bobbin_server_ready": 2}, survivors...)

	c.Process(survivors[0]).Kill()
	for _, name := range []string{survivors[1], "agent-1"} {
		c.waitForReadiness(t, name, http.StatusServiceUnavailable)
		code, _ := c.httpGet(t, name, "/livez")
		assert.Equal(t, http.StatusOK, code)
	}
	c.waitForSeries(t, map[string]float64{"bobbin_server_leading": 0, "bobbin_agent_ready": 0}, survivors[1], "agent-1")

	c.Restart(t)
	for _, name := range c.Names() {
		c.waitForReadiness(t, name, http.StatusOK)
	}
	assert.GreaterOrEqual(t, c.scrapeMetrics(t, survivors[1])["bobbin_server_elections_total"], 3.0)
}

func (c monitoredCluster) testLogs(t *testing.T) {
	duplicate := c.Run(t, "server", "--dir", c.Dir("server-1"), "--log-format=json", "--metrics-listen", strings.TrimPrefix(c.MetricsURL("server-1"), "http://"))
	assert.Equal(t, 1, duplicate.Code)
	assert.Contains(t, duplicate.Stderr, "give --metrics-listen a free address")
	var logs strings.Builder
	logs.WriteString(duplicate.Stderr)
	for _, name := range c.Names() {
		log, err := c.ReadLog(name)
		require.NoError(t, err)
		logs.WriteString(log)
	}
	levels := map[string]string{}
	for line := range strings.Lines(logs.String()) {
		var entry struct {
			Level  string `json:"@level"`
			Module string `json:"@module"`
		}
		require.NoError(t, json.Unmarshal([]byte(line), &entry), line)
		assert.True(t, entry.Level == "error" || entry.Module == "server.audit", line)
		levels[entry.Module] = entry.Level
	}
	assert.Subset(t, levels, map[string]string{"server": "error", "server.raft": "error", "server.audit": "info"})
}

func TestNoMetricsPortIsOpenByDefault(t *testing.T) {
	t.Parallel()
	c := deploytest.Start(t, localcluster.Options{Agents: deploytest.DefaultAgents(1)})
	for name, expected := range map[string]int{"server-1": 1, "agent-1": 0} {
		sockets, err := net.ConnectionsPid("tcp", int32(c.Process(name).Pid))
		require.NoError(t, err)
		assert.Len(t, slices.DeleteFunc(sockets, func(s net.ConnectionStat) bool { return s.Status != "LISTEN" }), expected, name)
	}
}
