package client

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/bobbin-sched/bobbin/rpc/identity"
)

// ConfigEnv is the environment variable that holds the path of the client configuration file.
const ConfigEnv = "BOBBIN_CONFIG"

// DefaultConfigPath returns the default path of the user's client configuration file, which is
// bobbin/client.yaml in [os.UserConfigDir].
func DefaultConfigPath() (string, error) {
	dir, err := os.UserConfigDir()
	return filepath.Join(dir, "bobbin", "client.yaml"), err
}

// FindConfig loads a client configuration from the first non-empty one of path, $BOBBIN_CONFIG and
// [DefaultConfigPath]. It also returns the path that it chose.
func FindConfig(path string) (resolvedPath string, config identity.Config, err error) {
	if resolvedPath = cmp.Or(path, os.Getenv(ConfigEnv)); resolvedPath != "" {
		config, err = identity.Load(resolvedPath)
		return resolvedPath, config, err
	}
	const hint = "start one with `bobbin dev`, or specify a client configuration file with --config or " + ConfigEnv
	if resolvedPath, err = DefaultConfigPath(); err != nil {
		return "", config, fmt.Errorf("no cluster is configured (%w): %s", err, hint)
	}
	if config, err = identity.Load(resolvedPath); errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("no cluster is configured in %s: %s", resolvedPath, hint)
	}
	return resolvedPath, config, err
}
