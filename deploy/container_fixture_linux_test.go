//go:build !race

package deploy_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/deploy/deploytest"
)

// A containerFixture is three empty machines, plus the operator's machine on the network's bridge
// host. Each is a container whose only content from this machine is a private overlay of /usr, so
// no image is needed. The three machines boot systemd.
type containerFixture struct {
	t          *testing.T
	network    deploytest.Network
	storageDir string // podman's storage root
}

// rootFSScript creates the rest of a container's root file system in the current directory.
const rootFSScript = `
mkdir -p etc/dropbear etc/ssh root tmp usr var/log var/tmp var/lib/dpkg/info var/lib/dpkg/updates
for dir in bin sbin lib lib64; do ln -s usr/$dir $dir; done
chmod 755 .
touch etc/machine-id var/lib/dpkg/status
printf 'root::0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n' > etc/passwd
printf 'root:x:0:\nnogroup:x:65534:\n' > etc/group
echo 'StrictHostKeyChecking accept-new' > etc/ssh/ssh_config
`

func newContainerFixture(t *testing.T) containerFixture {
	t.Helper()
	deploytest.RequirePrograms(t, "podman", "runc", "systemctl", "dpkg", "dropbear", "scp", "pgrep")
	f := containerFixture{t: t, network: deploytest.NewNetwork(t), storageDir: t.TempDir()}
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll("/run/"+string(f.network))) })
	dist := buildRelease(t)
	for host := range deploytest.Addresses {
		f.bootContainer(host, dist)
	}
	for _, host := range deploytest.Hosts {
		// Root has no password. Only the test can reach this network.
		f.mustRun(f.newShellCommand(host, "until systemctl is-active -q multi-user.target; do sleep 0.1; done 2>/dev/null; systemd-run -q dropbear -FRB"))
		t.Cleanup(func() {
			if t.Failed() {
				journal, _ := f.newPodmanCommand(context.WithoutCancel(t.Context()), "exec", host, "journalctl", "-n", "40").CombinedOutput()
				t.Logf("the journal of %s ends:\n%s", host, journal)
			}
		})
		f.waitForOutput("ssh root@"+host+" hostname", host)
	}
	f.runAsOperator("install dist/bobbin-linux-* /usr/bin/bobbin")
	return f
}

func (f containerFixture) bootContainer(host, dist string) {
	f.t.Helper()
	root := f.t.TempDir()
	createRootFS := exec.CommandContext(f.t.Context(), "sh", "-ec", rootFSScript)
	createRootFS.Dir = root
	f.mustRun(createRootFS)
	// As on Debian, each machine resolves its own host name to a loopback address.
	var hosts strings.Builder
	hosts.WriteString("127.0.0.1 localhost\n127.0.1.1 " + host + "\n")
	for other, address := range deploytest.Addresses {
		if other != host {
			fmt.Fprintln(&hosts, address, other)
		}
	}
	require.NoError(f.t, os.WriteFile(filepath.Join(root, "etc", "hosts"), []byte(hosts.String()), 0o644))

	args := []string{
		"run", "--detach", "--name", host, "--hostname", host, "--no-hosts", "--dns", "none",
		"--network", "ns:/run/netns/" + f.network.Namespace(host), "--volume", "/usr:/usr:O",
		"--ulimit", "nofile=4096", "--ulimit", "nproc=4096",
	}
	if host == deploytest.Hub {
		args = append(args, "--volume", dist+":/root/dist:ro", "--rootfs", root, "sleep", "infinity")
	} else {
		// The server's unit needs SYS_ADMIN to create its mount namespace.
		args = append(args, "--cap-add", "SYS_ADMIN", "--systemd", "always", "--rootfs", root, "/lib/systemd/systemd")
	}
	f.t.Cleanup(func() {
		output, err := f.newPodmanCommand(context.WithoutCancel(f.t.Context()), "rm", "--force", "--time", "0", host).CombinedOutput()
		assert.NoError(f.t, err, "%s", output)
	})
	f.mustRun(f.newPodmanCommand(f.t.Context(), args...))
}

func (f containerFixture) newPodmanCommand(ctx context.Context, args ...string) *exec.Cmd {
	globalFlags := []string{"--root", f.storageDir, "--runroot", "/run/" + string(f.network), "--storage-driver", "vfs", "--runtime", "runc"}
	return exec.CommandContext(ctx, "podman", append(globalFlags, args...)...)
}

func (f containerFixture) newShellCommand(host, script string) *exec.Cmd {
	return f.newPodmanCommand(f.t.Context(), "exec", host, "timeout", fmt.Sprint(deploytest.Timeout.Seconds()), "bash", "-ec", script)
}

func (f containerFixture) mustRun(cmd *exec.Cmd) {
	f.t.Helper()
	output, err := cmd.CombinedOutput()
	require.NoError(f.t, err, "%s\n%s", cmd, output)
}
