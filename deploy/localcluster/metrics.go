package localcluster

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bobbin-sched/bobbin/deploy"
	"github.com/bobbin-sched/bobbin/deploy/internal/configfile"
	"github.com/bobbin-sched/bobbin/deploy/monitoring"
)

// prometheusFile returns the path of the Prometheus configuration that scrapes the cluster in dir
// and evaluates the alerting rules.
func prometheusFile(dir deploy.ClusterDirectory) string {
	return filepath.Join(string(dir), "monitoring", "prometheus.yml")
}

// MetricsURL returns the base URL at which the named process serves /metrics, /livez and /readyz, or
// "" if metrics are disabled. It does not change when the process restarts.
func (c *Cluster) MetricsURL(name string) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.metricsAddresses[name] == "" {
		return ""
	}
	return "http://" + c.metricsAddresses[name]
}

// buildCommonFlagsLocked returns Options.Flags and, if metrics are enabled, the flag for the metrics
// address of the named process. It allocates that address on first use.
func (c *Cluster) buildCommonFlagsLocked(name string) ([]string, error) {
	if !c.options.Metrics {
		return c.options.Flags, nil
	}
	for c.metricsAddresses[name] == "" {
		listener, err := listenOnFreePort()
		if err != nil {
			return nil, err
		}
		// A process that has just started may not be listening on its ports yet.
		inUse := slices.Collect(maps.Values(c.metricsAddresses))
		for _, server := range c.Config.Servers {
			inUse = append(inUse, server.Address)
		}
		if address := listener.Addr().String(); !slices.Contains(inUse, address) {
			c.metricsAddresses[name] = address
		}
		if err := errors.Join(listener.Close(), c.writePrometheusFileLocked()); err != nil {
			return nil, err
		}
	}
	return append([]string{"--metrics-listen=" + c.metricsAddresses[name]}, c.options.Flags...), nil
}

func (c *Cluster) writePrometheusFileLocked() error {
	var config strings.Builder
	config.WriteString("global: {scrape_interval: 5s, evaluation_interval: 5s}\nrule_files: [alerts.yml]\nscrape_configs:\n")
	for _, role := range []string{"server", "agent"} {
		fmt.Fprintf(&config, "  - job_name: bobbin-%s\n    static_configs:\n", role)
		for _, name := range slices.Sorted(maps.Keys(c.metricsAddresses)) {
			if slices.Contains(c.Agents, name) == (role == "agent") {
				fmt.Fprintf(&config, "      - {targets: [%q], labels: {instance: %q}}\n", c.metricsAddresses[name], name)
			}
		}
	}
	monitoringDir := filepath.Dir(prometheusFile(c.ClusterDirectory))
	return errors.Join(
		os.MkdirAll(monitoringDir, configfile.DirMode),
		os.WriteFile(filepath.Join(monitoringDir, "alerts.yml"), []byte(monitoring.AlertRules), 0o600),
		os.WriteFile(prometheusFile(c.ClusterDirectory), []byte(config.String()), 0o600),
	)
}
