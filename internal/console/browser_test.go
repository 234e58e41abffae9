package console

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/deploy/deploytest"
)

func TestBrowserArgumentIsPrivateFileWithoutSecret(t *testing.T) {
	dir := t.TempDir()
	for _, launcher := range []string{"xdg-open", "open"} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, launcher), []byte("#!/bin/sh\necho \"$@\" > \"$PATH/arguments\"\n"), 0o700))
	}
	t.Setenv("PATH", dir)
	c, err := Listen(nil, 0)
	require.NoError(t, err)
	defer func() { assert.NoError(t, c.listener.Close()) }()

	ctx, stop := context.WithCancel(t.Context())
	showErr := make(chan error, 1)
	go func() { showErr <- c.OpenBrowser(ctx) }()
	var arguments []byte
	deploytest.WaitUntil(t, func(collect *assert.CollectT) {
		arguments, _ = os.ReadFile(filepath.Join(dir, "arguments"))
		assert.NotEmpty(collect, arguments)
	})
	assert.NotContains(t, string(arguments), c.secret)

	path := strings.TrimPrefix(strings.TrimSpace(string(arguments)), "file://")
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Contains(t, string(content), c.URL())
	info, err := os.Stat(path)
	require.NoError(t, err)
	assert.EqualValues(t, 0o600, info.Mode().Perm())

	stop()
	require.NoError(t, <-showErr)
	assert.NoFileExists(t, path)
}
