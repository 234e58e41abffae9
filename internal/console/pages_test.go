//go:build !race

package console_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/deploy/deploytest"
	"github.com/bobbin-sched/bobbin/deploy/localcluster"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

// htmlPayload creates an element with the ID "parsed" if a page ever parses it as HTML.
const htmlPayload = `</script><u id=parsed>'&amp;</u>`

var payloadPattern = regexp.QuoteMeta(htmlPayload)

func (b tab) assertPayloadNotParsed(t *testing.T) {
	t.Helper()
	b.waitForValue(t, `document.getElementById("parsed")`, "null")
}

// startUI runs `bobbin ui` until the test ends, and returns its URL.
func startUI(t *testing.T, c *deploytest.Cluster, args ...string) string {
	t.Helper()
	cmd := c.NewCommand(t, append([]string{"ui", "-o", "json"}, args...)...)
	cmd.Cancel, cmd.WaitDelay = nil, 0 // the process must outlive deploytest.Timeout, which applies to each wait separately
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		assert.NoError(t, cmd.Process.Signal(os.Interrupt))
		_ = cmd.Wait()
		assert.Zero(t, cmd.ProcessState.ExitCode())
	})
	var output struct{ URL string }
	require.NoError(t, json.NewDecoder(stdout).Decode(&output))
	return output.URL
}

func TestConsoleKeyboardNavigationAcrossFailover(t *testing.T) {
	b := openChromium(t)
	c := deploytest.Start(t, localcluster.Options{Agents: []localcluster.Agent{{Rack: htmlPayload}}})
	newResources := func(n int64) *spec.Resources { return &spec.Resources{Cpu: 1000 * n, Memory: 256 << 20} }
	gate := filepath.Join(t.TempDir(), "gate")
	newShellTask := func(text string) *spec.Task {
		return &spec.Task{Name: htmlPayload, Command: []string{"sh", "-c", text, htmlPayload, gate}}
	}
	master, err := c.Client.Submit(t.Context(), &spec.App{Name: htmlPayload})
	require.NoError(t, err)
	defer master.Close()
	for _, ask := range []*spec.Ask{
		{Key: "prints", Total: 1, Priority: 1, Resources: newResources(1), Task: newShellTask(`echo "$0"; until [ -e "$1" ]; do sleep 0.1; done; echo later; sleep 600`)},
		{Key: "fails", Total: 1, Priority: 1, Resources: newResources(1), Task: newShellTask(`echo "last $0"; exit 3`)},
		{Key: "idles", Total: 1, Priority: 1, Resources: newResources(1)},
		{Key: htmlPayload, Total: 1, Resources: newResources(3)},
	} {
		require.NoError(t, master.Ask(ask))
	}
	require.NoError(t, master.Flush(t.Context()))

	link := startUI(t, c)
	address, secret, _ := strings.Cut(link, "#secret=")
	b.runActions(t, chromedp.Navigate(address))
	b.waitForText(t, "#trouble", "open the link")
	b.runActions(t, chromedp.Navigate("about:blank"), chromedp.Navigate(link))
	b.waitForText(t, "#servers", `(?s)server-1.*server-2.*server-3`)
	b.waitForValue(t, "location.href + document.cookie", "^"+regexp.QuoteMeta(address)+"#/$")
	assert.Empty(t, deploytest.FindProcesses(t, secret))

	b.pressKeys(t, "2")
	b.waitForText(t, "tbody", `default\s+2\s+3\s`)

	b.pressKeys(t, "3")
	b.waitForText(t, ".readout", "1 node")
	b.focusElement(t, ".heatmap")
	b.pressKeys(t, kb.ArrowRight+kb.Enter)
	b.waitForText(t, "#node", "(?s)agent-1.*"+payloadPattern+".*1 reservation.*2 containers.*"+payloadPattern)
	b.assertPayloadNotParsed(t)

	b.pressKeys(t, "4")
	b.waitForText(t, "tbody", payloadPattern)
	b.assertPayloadNotParsed(t)
	b.pressKeys(t, "/x")
	b.waitForText(t, "main", "No app matches")
	b.pressKeys(t, kb.Backspace+"PARSED")
	b.waitForText(t, "tbody", "app-1")
	b.pressKeys(t, kb.Enter+kb.Enter)
	b.waitForText(t, "h1", payloadPattern)
	b.waitForText(t, ".waits", payloadPattern+`\s+1\s+3 cpu.*agent-1`)
	b.waitForText(t, "main", "(?s)1 idle container.*idles.*Latest incidents.*last "+payloadPattern)
	b.waitForText(t, ".log", `\n`+payloadPattern)
	b.assertPayloadNotParsed(t)

	killedLeader := c.KillLeader(t)
	require.NoError(t, os.WriteFile(gate, nil, 0o600))
	b.waitForText(t, "#standing", `leads · `+killedLeader+" unwell")
	b.waitForText(t, ".log", "later")
	b.waitForValue(t, `document.querySelector(".log").childElementCount`, "^3$")
	b.focusElement(t, ".timeline")
	b.waitForText(t, ".legend", `(?s)running.*idle.*failed.*reserved`)
	b.pressKeys(t, kb.ArrowDown)
	b.waitForText(t, ".readout", `container 1 · app-1 · \w+ · on agent-1`)

	b.focusElement(t, ".heading .danger")
	b.pressKeys(t, kb.Enter)
	b.waitForText(t, "dialog:modal :focus", "Leave it")
	b.pressKeys(t, kb.Tab+kb.Enter)
	b.waitForText(t, "h1", "killed")

	secondTab := b.openTab(t)
	secondTab.runActions(t, chromedp.Navigate(address))
	secondTab.waitForText(t, "#events", `(?s)app-1 of \S+ was killed.*leads, in term.*leads, in term`)
	secondTab.waitForValue(t, "getComputedStyle(document.body).backgroundColor", `rgb\(2\d\d`)
	secondTab.focusElement(t, "#theme")
	secondTab.pressKeys(t, kb.Enter)
	secondTab.waitForValue(t, "getComputedStyle(document.body).backgroundColor", `rgb\(\d\d,`)

	// Another user's console has only that user's permissions.
	secondTab.runActions(t, chromedp.Navigate(startUI(t, c, "--config", c.NewConfigFile(t, identity.Identity{Role: identity.User, Name: "bob"}))))
	secondTab.waitForText(t, "#standing", "leads")
	secondTab.waitForValue(t, `location.hash = "#/apps/app-1"`, "app-1")
	secondTab.waitForText(t, "main", "(?s)^app-1.*bob may not use app-1")

	c.KillLeader(t)
	secondTab.waitForText(t, "#trouble", "out of date")
	c.Restart(t)
	secondTab.waitForText(t, "#standing", `leads$`)
}

func TestReportsAreSelfContained(t *testing.T) {
	b, dir := openChromium(t), t.TempDir()
	openReport := func(expectedExitCode int, args ...string) {
		page := filepath.Join(dir, args[0]+".html")
		result := deploytest.Run(t, append(args, "--html", page)...)
		require.Equal(t, expectedExitCode, result.Code, result.Stdout+result.Stderr)
		b.runActions(t, chromedp.Navigate("file://"+page))
		b.focusElement(t, ".timeline")
		b.waitForValue(t, `performance.getEntriesByType("resource").length`, "^0$")
		b.waitForValue(t, `getComputedStyle(document.querySelector(".card")).borderRadius`, "12px")
	}

	scenario := filepath.Join(dir, "scenario.yaml")
	require.NoError(t, os.WriteFile(scenario, fmt.Appendf(nil, `
about: %[1]q
nodes: [{name: w, resources: {cpu: 1, memory: 1GiB}}]
events:
  - {at: 0s, submit: {app: a}}
  - {at: 0s, ask: {app: a, key: %[1]q, total: 2, resources: {cpu: 1}, runtime: 30s}}
until: 2m
expect: [{at: 2m, completed: 3}]
`, htmlPayload), 0o600))
	openReport(1, "sim", scenario)
	b.waitForText(t, "main", "(?s)failed.*"+payloadPattern+".*completed is 2")
	b.pressKeys(t, kb.ArrowDown+"+"+kb.ArrowRight)
	b.waitForText(t, ".readout", "container 2 · a · "+payloadPattern+" · on w · from 0:30 for 30 s · completed")
	b.assertPayloadNotParsed(t)
	assert.Contains(t, deploytest.Run(t, "sim", "--html", scenario, scenario).Stderr, "would be overwritten")

	openReport(0, "drill")
	b.waitForText(t, "main", `(?s)passed.*job.*\d+ containers.*kill-leader`)
}
