//go:build !race

package client_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A master in another module must build without the server's dependencies.
func TestExternalModuleBuildsWithoutServerDependencies(t *testing.T) {
	t.Parallel()
	const modulePath = "github.com/bobbin-sched/bobbin"
	root, err := filepath.Abs("..")
	require.NoError(t, err)
	dir := t.TempDir()
	runGo := func(args ...string) string {
		cmd := exec.CommandContext(t.Context(), "go", args...)
		cmd.Dir, cmd.Stderr = dir, t.Output()
		cmd.Env = append(os.Environ(), "GOFLAGS="+os.Getenv("GOFLAGS")+" -mod=mod -buildvcs=false", "GOPROXY=off", "GOWORK=off")
		output, err := cmd.Output()
		require.NoError(t, err, "%s", cmd)
		return string(output)
	}
	for destination, source := range map[string]string{"main.go": "example/main.go", "go.sum": "../go.sum", "go.mod": "../go.mod"} {
		content, err := os.ReadFile(source)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(dir, destination), content, 0o600))
	}
	// The module starts from a copy of Bobbin's go.mod, so that the build needs no network.
	runGo("mod", "edit", "-module=example.com/master", "-require="+modulePath+"@v0.0.0", "-replace="+modulePath+"="+root)
	runGo("build", "-o", os.DevNull, ".")

	modules := runGo("list", "-deps", "-f", "{{with .Module}}{{.Path}}{{end}}", ".", modulePath+"/client/job")
	require.Contains(t, modules, "google.golang.org/grpc")
	for _, forbidden := range []string{"raft", "bolt", "prometheus", "chromedp", "go-rod", "playwright", "cobra", "cgroups"} {
		for module := range strings.FieldsSeq(modules) {
			assert.NotContains(t, module, forbidden)
		}
	}
}
