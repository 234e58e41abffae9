package agent

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/agent/supervisor"
)

// The test acts as systemd, which creates the socket before any agent runs.
func TestConnectUsesSocketActivatedSupervisor(t *testing.T) {
	path := t.TempDir()
	t.Chdir(path) // keeps the socket address short
	require.NoError(t, os.Mkdir("supervisor", 0o700))
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: filepath.Join("supervisor", "socket")})
	require.NoError(t, err)
	defer func() { _ = listener.Close() }()
	socket, err := listener.File()
	require.NoError(t, err)
	defer func() { _ = socket.Close() }()
	program, err := os.Executable()
	require.NoError(t, err)
	activated := exec.CommandContext(t.Context(), program, "agent", "supervise", "--dir", path)
	activated.ExtraFiles = []*os.File{socket}
	started := make(chan error, 1)
	go func() {
		// Simulate an exiting supervisor, which closes the first connection.
		if conn, err := listener.Accept(); assert.NoError(t, err) {
			assert.NoError(t, conn.Close())
		}
		started <- activated.Start()
	}()

	dir, err := openDirectory(path, DefaultOptions().Log)
	require.NoError(t, err)
	defer dir.close()
	conn, err := supervisor.Connect(t.Context(), path, supervisor.Watchdog{})
	require.NoError(t, err)
	require.NoError(t, <-started)
	require.Equal(t, activated.Process.Pid, conn.PID)
	require.NoError(t, conn.Shutdown())
	require.NoError(t, activated.Wait())
}
