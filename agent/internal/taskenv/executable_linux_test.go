package taskenv

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const testExecutableSize = 200 << 10

// writeSource writes pseudorandom content to path, and returns it.
func writeSource(t *testing.T, path string, seed byte) []byte {
	t.Helper()
	content := make([]byte, testExecutableSize)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(content)
	require.NoError(t, errors.Join(os.WriteFile(path, content, 0o755), os.Chmod(path, 0o755)))
	return content
}

func requireContent(t *testing.T, expected []byte, path string) {
	t.Helper()
	actual, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, sha256.Sum256(expected), sha256.Sum256(actual), "%s has other content", path)
}

func TestInstallReplacesCopyAfterBitFlip(t *testing.T) {
	source, dir, random := filepath.Join(t.TempDir(), "source"), t.TempDir(), rand.New(rand.NewPCG(1, 1))
	expected, target := writeSource(t, source, 1), filepath.Join(dir, executableName)
	require.NoError(t, os.WriteFile(filepath.Join(dir, ".bobbin123"), []byte("an interrupted copy"), 0o600))
	require.NoError(t, installExecutable(source, dir, true))
	assert.NoFileExists(t, filepath.Join(dir, ".bobbin123"))
	for _, offset := range []int{0, random.IntN(len(expected)), random.IntN(len(expected)), len(expected) - 1} {
		content := bytes.Clone(expected)
		content[offset] ^= 1 << random.IntN(8)
		require.NoError(t, os.WriteFile(target, content, 0o755))
		require.NoError(t, installExecutable(source, dir, true))
		requireContent(t, expected, target)
	}
}

func TestInstallOnFullDisk(t *testing.T) {
	// The thread is never unlocked, so it exits with the test and takes its mount namespace with it.
	runtime.LockOSThread()
	dir, sourceDir := t.TempDir(), t.TempDir()
	if err := syscall.Unshare(syscall.CLONE_NEWNS); err != nil {
		t.Skip("cannot create a mount namespace:", err)
	}
	require.NoError(t, syscall.Mount("", "/", "", syscall.MS_REC|syscall.MS_PRIVATE, ""))
	require.NoError(t, syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=300k"))
	defer func() { require.NoError(t, syscall.Unmount(dir, 0)) }()
	source, target, filler := filepath.Join(sourceDir, "source"), filepath.Join(dir, executableName), filepath.Join(dir, "filler")
	fillDisk := func() { require.ErrorIs(t, os.WriteFile(filler, make([]byte, 1<<20), 0o600), syscall.ENOSPC) }

	// A current copy needs no space.
	require.NoError(t, os.Chmod(sourceDir, 0o700))
	expected := writeSource(t, source, 1)
	require.NoError(t, installExecutable(source, dir, true))
	fillDisk()
	inUse, err := os.Open(target) // like a running master, this keeps the copy's space allocated
	require.NoError(t, err)
	require.NoError(t, installExecutable(source, dir, true))
	requireContent(t, expected, target)

	// An outdated copy is replaced once its space is free.
	expected = writeSource(t, source, 2)
	require.ErrorIs(t, installExecutable(source, dir, true), syscall.ENOSPC)
	require.NoError(t, inUse.Close())
	require.NoError(t, installExecutable(source, dir, true))
	requireContent(t, expected, target)

	// A link needs no space, but other accounts must be able to follow it.
	require.NoError(t, errors.Join(os.Chmod(sourceDir, 0o711), os.Chmod(filepath.Dir(sourceDir), 0o711)))
	if !isExecutableByOthers(source) {
		t.Skip("other accounts cannot traverse the temporary directory")
	}
	expected = writeSource(t, source, 3)
	require.NoError(t, installExecutable(source, dir, true))
	requireContent(t, expected, target)
	_, err = os.Readlink(target)
	require.NoError(t, err)
}
