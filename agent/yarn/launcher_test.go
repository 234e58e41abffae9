package yarn

import (
	"archive/zip"
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/internal/hadoop"
)

// runLaunch calls Launch in this process, and returns the exit status and output.
func runLaunch(t *testing.T, launchContext *hadoop.LaunchContext) (status int, stdout, stderr string, _ error) {
	t.Helper()
	packed, err := launchContext.Pack()
	require.NoError(t, err)
	workDir, tempDir := t.TempDir(), t.TempDir()
	stdoutPath, stderrPath := filepath.Join(t.TempDir(), "out"), filepath.Join(t.TempDir(), "errs")
	t.Chdir(workDir)
	for name, value := range map[string]string{hadoop.LaunchContextEnv: packed, hadoop.ContainerIDEnv: "c1", maxUnpackedEnv: "100000", "TMPDIR": tempDir} {
		t.Setenv(name, value)
	}
	createFile := func(path string) *os.File {
		file, err := os.Create(path)
		require.NoError(t, err)
		t.Cleanup(func() { _ = file.Close() })
		return file
	}
	readFile := func(path string) string {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		return string(text)
	}
	status, launchErr := Launch(t.Context(), createFile(stdoutPath), createFile(stderrPath))
	leftoverFiles, err := os.ReadDir(tempDir)
	require.NoError(t, err)
	assert.Empty(t, leftoverFiles, "Launch must remove the temporary directory that holds the token file")
	return status, readFile(stdoutPath), readFile(stderrPath), launchErr
}

// writeZip writes an archive whose only entry, "inner", holds content.
func writeZip(t *testing.T, content []byte) *hadoop.LocalResource_URL {
	t.Helper()
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	member, err := w.Create("inner")
	require.NoError(t, err)
	_, err = member.Write(content)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	path := filepath.Join(t.TempDir(), "a.zip")
	require.NoError(t, os.WriteFile(path, archive.Bytes(), 0o600))
	return &hadoop.LocalResource_URL{Scheme: "file", Path: path}
}

func TestLaunchLocalizesResourcesAndSetsEnvironment(t *testing.T) {
	url := writeZip(t, []byte("packed "))
	status, stdout, stderr, err := runLaunch(t, &hadoop.LaunchContext{
		Resources: map[string]*hadoop.LocalResource{
			"unpacked": {Url: url, Type: hadoop.LocalResource_ARCHIVE}, "lib/whole": {Url: url, Type: hadoop.LocalResource_FILE},
		},
		Env: map[string]string{"A": "{{Z}}<CPS>a", "Z": "z", hadoop.ContainerIDEnv: "mine"},
		Command: []string{
			"test -x lib/whole && (cat unpacked/inner; echo $A $CONTAINER_ID ${" + hadoop.LaunchContextEnv + "-hidden}) 1> <LOG_DIR>/stdout;",
			"echo one > <LOG_DIR>/x.log; sleep 0.5; mv <LOG_DIR>/x.log <LOG_DIR>/x.log.1; echo -n two > <LOG_DIR>/y.log; kill -9 \\$\\$",
		},
	})
	require.NoError(t, err)
	assert.Equal(t, 137, status)
	assert.Equal(t, "packed z:a c1 hidden\n", stdout)
	assert.Equal(t, "one\ntwo", stderr)
}

func TestLaunchFailsIfLocalizationFails(t *testing.T) {
	for expectedError, resource := range map[string]*hadoop.LocalResource{
		"every node shares":          {Url: &hadoop.LocalResource_URL{Scheme: "file", Path: filepath.Join(t.TempDir(), "absent")}},
		"has changed since":          {Url: writeZip(t, nil), ModifiedUnixMs: 1},
		"--max-unpacked":             {Url: writeZip(t, make([]byte, 1<<20)), Type: hadoop.LocalResource_ARCHIVE},
		"is not a file or directory": {Url: &hadoop.LocalResource_URL{Scheme: "file", Path: os.DevNull}},
	} {
		t.Run(expectedError, func(t *testing.T) {
			_, stdout, _, err := runLaunch(t, &hadoop.LaunchContext{Command: []string{"echo ran"}, Resources: map[string]*hadoop.LocalResource{"r": resource}})
			require.ErrorContains(t, err, expectedError)
			assert.Empty(t, stdout)
		})
	}
}
