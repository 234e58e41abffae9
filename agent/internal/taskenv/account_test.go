package taskenv

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestRootAgentRejectsUnsafeConfiguration(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		t.Skip("only root can run tasks under other accounts")
	}
	rootDir := t.TempDir()
	config := Config{AgentDir: filepath.Join(rootDir, "agent"), AgentConfigFile: filepath.Join(rootDir, "agent.yaml"), MinUID: 1000, FallbackUser: "nobody"}
	require.NoError(t, os.Mkdir(config.AgentDir, 0o711))
	require.NoError(t, os.WriteFile(config.AgentConfigFile, []byte("key"), 0o600))
	checkConfig := func(config Config) error {
		_, err := newAccountResolver(config)
		return err
	}
	rootFallback := config
	rootFallback.FallbackUser = "root"
	require.ErrorContains(t, checkConfig(rootFallback), "root is a system account")

	require.NoError(t, os.Chmod(rootDir, 0o700))
	require.ErrorContains(t, checkConfig(config), "no permission to traverse")
	require.NoError(t, os.Chown(config.AgentDir, 1, 1))
	require.ErrorContains(t, checkConfig(config), "is not owned by root")
	require.NoError(t, os.Chmod(config.AgentConfigFile, 0o644))
	require.ErrorContains(t, checkConfig(config), "could read the agent's key")
}
