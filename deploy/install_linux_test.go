//go:build !race

package deploy_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/deploy/deploytest"
)

// TestInstallGuide runs the commands in docs/install.md verbatim, with the Debian package of this
// commit, in containers that run systemd.
func TestInstallGuide(t *testing.T) {
	f := newContainerFixture(t)
	f.runGuideSection("Start a cluster")
	f.waitForOutput(`bobbin status -o json | grep -c '"healthy": true'`, "3")
	f.waitForOutput(`bobbin node list | grep -c ready`, "3")
	assert.Equal(t, "bobbin", f.runAsOperator(`ssh root@m1 'stat -c %U /proc/$(systemctl show --value -p MainPID bobbin-server)'`))
	assert.Empty(t, f.runAsOperator(`ssh root@m1 'systemd-analyze verify --man=no /usr/lib/systemd/system/bobbin-* 2>&1'`))

	// Each task prints a line when it starts, and then blocks until /run/go exists.
	app := f.runAsOperator(`bobbin run --detach -n 3 --cpu 0.1 -- sh -c 'echo $USER; until [ -e /run/go ]; do sleep 0.1; done'`)
	f.waitForOutput("bobbin app logs "+app, "nobody\nnobody\nnobody")

	f.runGuideSection("Set flags")
	f.waitForOutput(`bobbin node list | grep -c '^m1 .* 12 GiB .* r1 '`, "1")
	f.runGuideSection("Upgrade")
	f.runAsOperator(`for m in m1 m2 m3; do ssh root@$m systemctl kill --signal=KILL bobbin-agent; done`)
	f.runAsOperator(`for m in m1 m2 m3; do ssh root@$m touch /run/go; done; bobbin app wait ` + app)
	assert.Equal(t, "nobody\nnobody\nnobody", f.runAsOperator("bobbin app logs "+app), "a task was started twice")
	var status struct{ Counters struct{ Granted, Lost int } }
	require.NoError(t, json.Unmarshal([]byte(f.runAsOperator("bobbin status -o json")), &status))
	assert.Zero(t, status.Counters.Lost)
	assert.Positive(t, status.Counters.Granted)

	app = f.runAsOperator(`bobbin run --detach --avoid m1,m2 -- sh -c 'echo up; sleep 1000'`)
	f.waitForOutput("bobbin app logs "+app, "up")
	f.runGuideSection("Remove")
	assert.Empty(t, f.runAsOperator(`ssh root@m3 'pgrep -l "bobbin|sleep" || true'`))
	f.runAsOperator(`ssh root@m3 test -s /var/lib/bobbin/server/raft.db -a -s /etc/bobbin/agent.yaml -a ! -e /usr/bin/bobbin`)
}

// buildRelease runs deploy/release for this platform, verifies its checksums, and returns its
// output directory.
func buildRelease(t *testing.T) string {
	t.Helper()
	dist := t.TempDir()
	cmd := exec.CommandContext(t.Context(), "./release", "linux/"+runtime.GOARCH)
	cmd.Env = append(os.Environ(), "DIST="+dist)
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)

	files, err := filepath.Glob(filepath.Join(dist, "bobbin*"))
	require.NoError(t, err)
	require.Len(t, files, 2)
	var checksums strings.Builder
	for _, file := range files {
		fmt.Fprintf(&checksums, "%x  %s\n", sha256.Sum256([]byte(readFile(t, file))), filepath.Base(file))
	}
	assert.ElementsMatch(t, strings.Split(checksums.String(), "\n"), strings.Split(readFile(t, filepath.Join(dist, "SHA256SUMS")), "\n"))
	return dist
}

var shellBlockPattern = regexp.MustCompile("(?s)```sh\n(.*?)```")

// runGuideSection runs the shell blocks under one heading of docs/install.md.
func (f containerFixture) runGuideSection(heading string) {
	f.t.Helper()
	_, section, _ := strings.Cut(readFile(f.t, "../docs/install.md"), "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	blocks := shellBlockPattern.FindAllStringSubmatch(section, -1)
	require.NotEmpty(f.t, blocks, "the guide has no commands under %q", heading)
	for _, block := range blocks {
		f.t.Logf("%s\n%s", heading, f.runAsOperator(strings.ReplaceAll(block[1], "amd64", runtime.GOARCH)))
	}
}

// newOperatorCommand returns a command that runs script on the operator's machine. Exported
// variables persist from one script to the next.
func (f containerFixture) newOperatorCommand(script string) *exec.Cmd {
	return f.newShellCommand(deploytest.Hub, "cd; touch variables; . ./variables\n"+script+"\nexport -p > variables")
}

func (f containerFixture) runAsOperator(script string) string {
	f.t.Helper()
	result := deploytest.RunToCompletion(f.t, f.newOperatorCommand(script))
	require.Zero(f.t, result.Code, "%s\n%s%s", script, result.Stdout, result.Stderr)
	return strings.TrimSpace(result.Stdout)
}

func (f containerFixture) waitForOutput(script, expected string) {
	f.t.Helper()
	deploytest.WaitUntil(f.t, func(c *assert.CollectT) {
		output, _ := f.newOperatorCommand(script).Output() // only the output is checked
		assert.Equal(c, expected, strings.TrimSpace(string(output)), script)
	})
}
