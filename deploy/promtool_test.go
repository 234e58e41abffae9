//go:build !race

package deploy_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func runPromtool(t *testing.T, args ...string) {
	t.Helper()
	if _, err := exec.LookPath("promtool"); err != nil {
		require.NotEqual(t, "true", os.Getenv("CI"), "promtool is missing, and .ci/run should have installed it")
		t.Skip("promtool is not installed; Debian has it in the package prometheus")
	}
	output, err := exec.CommandContext(t.Context(), "promtool", args...).CombinedOutput()
	require.NoError(t, err, "%s", output)
}

func TestAlertRulesPassPromtoolTests(t *testing.T) {
	t.Parallel()
	cases := readFile(t, "monitoring/alerts_test.yml")
	for _, alert := range regexp.MustCompile(`- alert: (\w+)`).FindAllStringSubmatch(readFile(t, "monitoring/alerts.yml"), -1) {
		assert.Contains(t, cases, `alertname="`+alert[1]+`"`, "every alert needs a test case in alerts_test.yml")
		assert.Contains(t, readFile(t, "../docs/monitoring.md"), "`"+alert[1]+"`")
	}
	runPromtool(t, "check", "rules", "--lint-fatal", "monitoring/alerts.yml")
	runPromtool(t, "test", "rules", "monitoring/alerts_test.yml")
}

func TestDashboardQueriesParse(t *testing.T) {
	t.Parallel()
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	require.NoError(t, json.Unmarshal([]byte(readFile(t, "monitoring/dashboard.json")), &dashboard))
	var rules strings.Builder
	for i, panel := range dashboard.Panels {
		for j, target := range panel.Targets {
			fmt.Fprintf(&rules, "{record: panel_%d_%d, expr: %q},\n", i, j, strings.ReplaceAll(target.Expr, "$__rate_interval", "1m"))
		}
	}
	require.NotEmpty(t, rules.String())
	file := filepath.Join(t.TempDir(), "rules.yml")
	require.NoError(t, os.WriteFile(file, []byte("{groups: [{name: dashboard, rules: [\n"+rules.String()+"]}]}"), 0o600))
	runPromtool(t, "check", "rules", file)
}
