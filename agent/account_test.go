package agent

import (
	"fmt"
	"os"
	"os/user"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// newRootFixture returns a fixture whose agent runs tasks under other accounts. It skips the test
// unless that runs as root.
func newRootFixture(t *testing.T, overrides ...func(*Options)) *fixture {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Skip("only root can run tasks under other accounts")
	}
	return newFixture(t, append(overrides, func(o *Options) { o.Dev = false })...)
}

func withSubmitter(name string) func(*api.Launch) { return func(l *api.Launch) { l.User = name } }

func TestTaskNeverRunsAsSystemAccount(t *testing.T) {
	t.Parallel()
	f := newRootFixture(t)
	nobody, err := user.Lookup("nobody")
	require.NoError(t, err)
	for _, name := range []string{"root", "daemon", "no-such-account"} {
		id := f.launchShell(`echo $USER $(id -u); for g in $(id -G); do test $g != 0 || exit; done; test -x "$(command -v bobbin)"`, withSubmitter(name))
		assert.Equal(t, "nobody "+nobody.Uid+"\n", f.waitForSuccess(id), name)
	}
}

func TestTaskRunsAsSubmitter(t *testing.T) {
	t.Parallel()
	// The daemon account exists on every machine. MinUID 1 makes it count as a regular user.
	f := newRootFixture(t, func(o *Options) { o.MinUID, o.FallbackUser = 1, "" })
	assert.Equal(t, "daemon\n", f.waitForSuccess(f.launchShell("id -un", withSubmitter("daemon"))))
	for _, name := range []string{"root", "no-such-account"} {
		exit := f.waitForExit(f.launchShell("true", withSubmitter(name)))
		assert.Equal(t, spec.Exit_CAUSE_NOT_STARTED, exit.Cause)
		assert.Contains(t, exit.Message, name)
	}
}

func TestTaskCanReadOnlyItsSubmittersFiles(t *testing.T) {
	t.Parallel()
	f := newRootFixture(t, func(o *Options) { o.MinUID = 1 })
	lines := f.waitForLines(f.launchShell(`cat in/data "$BOBBIN_CONFIG" && echo >>in/data && echo >$TMPDIR/f && echo $$ && sleep 600`, withSubmitter("ann-without-account"),
		func(l *api.Launch) { l.Master, l.Files = true, []*api.FileRef{f.addFile("in/data", []byte("data\n"))} }), 3)
	assert.Equal(t, []string{"data", "credential"}, lines[:2])

	dir := f.options.Dir
	listReadableScript := fmt.Sprintf(`for f in '%s' '%s'/tasks/app-1.1.1/work/in/data '%[2]s'/tasks/app-1.1.1/master.yaml '%[2]s'/agent.json \
		'%[2]s'/output/app-1/0000000000000000 '%[2]s'/cache '%[2]s'/supervisor /proc/%s/cwd/in/data; do
		if test -r "$f"; then basename "$f"; fi; done`, f.options.Config, dir, lines[2])
	assert.Contains(t, f.waitForSuccess(f.launchShell(listReadableScript, withSubmitter("ann-without-account"))), "data\nmaster.yaml\n")
	assert.Empty(t, f.waitForSuccess(f.launchShell(listReadableScript, withSubmitter("bob-without-account"))))
	assert.Empty(t, f.waitForSuccess(f.launchShell(listReadableScript, withSubmitter("daemon"))))
}
