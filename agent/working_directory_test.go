package agent

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

func TestWorkingDirectoryIsEnteredAsTaskAccount(t *testing.T) {
	t.Parallel()
	f := newRootFixture(t)
	withDirectory := func(dir string) func(*api.Launch) {
		return func(l *api.Launch) {
			l.Task.WorkingDirectory, l.Task.Capabilities = dir, []string{spec.CapabilityWorkingDirectory}
		}
	}
	assert.Equal(t, "/usr\n", f.waitForSuccess(f.launchShell("pwd -P", withDirectory("/usr"))))

	privateDir := t.TempDir()
	require.NoError(t, os.Chmod(privateDir, 0o700))
	for dir, expected := range map[string]string{
		privateDir:     `the account nobody cannot enter the working directory "` + privateDir + `": permission denied`,
		"/dev/null":    "not a directory",
		"/no/such/dir": "does not exist on the node",
	} {
		exit := f.waitForExit(f.launchShell("true", withDirectory(dir)))
		assert.Equal(t, spec.Exit_CAUSE_NOT_STARTED, exit.Cause)
		assert.Contains(t, exit.Message, expected)
	}
}
