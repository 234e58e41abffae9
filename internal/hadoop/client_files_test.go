package hadoop

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestClientFilesArePrivateAndReplaceOnlyGeneratedFiles(t *testing.T) {
	dir := t.TempDir()
	writeFiles := func() (ClientFiles, error) {
		return WriteClientFiles(t.Context(), dir, []string{"127.0.0.1:7400", "[::1]:7401"}, &Token{Identifier: []byte("i"), Password: []byte("p")})
	}
	files, err := writeFiles()
	require.NoError(t, err)
	require.NoError(t, os.Chmod(files.TokenFile, 0o644))
	_, err = writeFiles()
	require.NoError(t, err)
	info, err := os.Stat(files.TokenFile)
	require.NoError(t, err)
	assert.EqualValues(t, 0o600, info.Mode())
	file, err := os.ReadFile(files.TokenFile)
	require.NoError(t, err)
	assert.Contains(t, string(file), "0:0:0:0:0:0:0:1:7401,127.0.0.1:7400")

	require.NoError(t, os.WriteFile(filepath.Join(files.ConfigDir, SiteFile), []byte("<configuration/>"), 0o600))
	_, err = writeFiles()
	require.ErrorContains(t, err, "Bobbin did not write it")
}
