package deploytest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A Network is a set of isolated network namespaces: one for each of Hosts, and one for Hub, whose
// bridge connects them. Its value is the prefix of their names.
type Network string

// Hub is the host that has a Network's bridge.
const Hub = "hub"

var (
	// Hosts are the hosts of a Network other than Hub.
	Hosts = []string{"m1", "m2", "m3"}
	// Addresses maps each of Hosts, and Hub, to its IP address.
	Addresses = map[string]string{"m1": "192.0.2.1", "m2": "192.0.2.2", "m3": "192.0.2.3", Hub: "192.0.2.9"}
)

// RequirePrograms skips the test unless all programs are installed. In CI it fails the test
// instead.
func RequirePrograms(tb testing.TB, programs ...string) {
	tb.Helper()
	for _, program := range programs {
		_, err := exec.LookPath(program)
		skipOutsideCI(tb, program, err)
	}
}

func skipOutsideCI(tb testing.TB, requirement string, err error) {
	tb.Helper()
	if err != nil {
		require.NotEqual(tb, "true", os.Getenv("CI"), "CI must run this test, which needs %s: %v", requirement, err)
		tb.Skipf("this test needs %s: %v", requirement, err)
	}
}

// NewNetwork creates a Network that is deleted when the test ends.
func NewNetwork(tb testing.TB) Network {
	tb.Helper()
	n := Network("bobbin-test-" + rand.Text()[:8])
	for host := range Addresses {
		skipOutsideCI(tb, "root and iproute2", runIP("netns add %s", n.Namespace(host)))
		tb.Cleanup(func() { assert.NoError(tb, runIP("netns delete %s", n.Namespace(host))) })
	}
	hubNamespace := n.Namespace(Hub)
	require.NoError(tb, runIP("-n %s link add name eth0 type bridge", hubNamespace))
	for _, host := range Hosts {
		require.NoError(tb, runIP("-n %s link add name %s up master eth0 type veth peer name eth0 netns %s", hubNamespace, host, n.Namespace(host)))
	}
	for host, address := range Addresses {
		namespace := n.Namespace(host)
		require.NoError(tb, errors.Join(
			runIP("-n %s address add %s/24 dev eth0", namespace, address),
			runIP("-n %s link set dev eth0 up", namespace),
			runIP("-n %s link set dev lo up", namespace),
		))
	}
	return n
}

// Namespace returns the name of a host's network namespace.
func (n Network) Namespace(host string) string { return string(n) + "-" + host }

// NewCommand returns an unstarted command that runs args in the namespace of host.
func (n Network) NewCommand(ctx context.Context, host string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "ip", append([]string{"netns", "exec", n.Namespace(host)}, args...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

func runIP(format string, args ...any) error {
	cmd := exec.Command("ip", strings.Fields(fmt.Sprintf(format, args...))...)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", cmd, err, output)
	}
	return nil
}
