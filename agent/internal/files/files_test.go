package files

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/rpc/api"
)

type archiveMember struct {
	name     string
	typeflag byte
	content  string // the file's content, or the link's target
}

func (m archiveMember) header() *tar.Header {
	if m.typeflag == tar.TypeReg {
		return &tar.Header{Name: m.name, Typeflag: m.typeflag, Mode: 0o4755, Size: int64(len(m.content))}
	}
	return &tar.Header{Name: m.name, Typeflag: m.typeflag, Mode: 0o755, Linkname: m.content}
}

func buildTar(t *testing.T, members ...archiveMember) []byte {
	t.Helper()
	var b bytes.Buffer
	w := tar.NewWriter(&b)
	for _, m := range members {
		require.NoError(t, w.WriteHeader(m.header()))
		_, err := w.Write([]byte(m.content[:m.header().Size]))
		require.NoError(t, err)
	}
	require.NoError(t, w.Close())
	return b.Bytes()
}

func buildGzippedTar(t *testing.T, members ...archiveMember) []byte {
	t.Helper()
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, err := w.Write(buildTar(t, members...))
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return b.Bytes()
}

func buildZip(t *testing.T, members ...archiveMember) []byte {
	t.Helper()
	var b bytes.Buffer
	w := zip.NewWriter(&b)
	for _, m := range members {
		header := &zip.FileHeader{Name: m.name, Method: zip.Deflate}
		header.SetMode(m.header().FileInfo().Mode())
		file, err := w.CreateHeader(header)
		require.NoError(t, err)
		_, err = file.Write([]byte(m.content))
		require.NoError(t, err)
	}
	require.NoError(t, w.Close())
	return b.Bytes()
}

var archiveBuilders = map[string]func(*testing.T, ...archiveMember) []byte{"tar": buildTar, "gzip": buildGzippedTar, "zip": buildZip}

func newFileRefs(name string, content []byte, archive bool) []*api.FileRef {
	digest := sha256.Sum256(content)
	return []*api.FileRef{{Name: name, Sha256: digest[:], Archive: archive}}
}

// unpackTo unpacks archive to dir/lib, with a size limit of 1 MiB.
func unpackTo(t *testing.T, dir string, archive []byte) error {
	t.Helper()
	cache, err := OpenCache(t.TempDir(), 1<<20)
	require.NoError(t, err)
	return cache.WriteFiles(t.Context(), dir, newFileRefs("lib", archive, true), 1<<20, func([]byte) ([]byte, error) { return archive, nil })
}

func TestUnpackSupportsEveryFormat(t *testing.T) {
	for name, buildArchive := range archiveBuilders {
		dir := t.TempDir()
		require.NoError(t, unpackTo(t, dir, buildArchive(t,
			archiveMember{"./", tar.TypeDir, ""},
			archiveMember{"./a/b/tool", tar.TypeReg, "text"},
			archiveMember{"near", tar.TypeSymlink, "a/b/tool"},
			archiveMember{"far", tar.TypeSymlink, "/usr/bin/python3"},
		)), name)
		text, err := os.ReadFile(filepath.Join(dir, "lib/near"))
		require.NoError(t, err)
		assert.Equal(t, "text", string(text))
		info, err := os.Stat(filepath.Join(dir, "lib/a/b/tool"))
		require.NoError(t, err)
		assert.Equal(t, fs.FileMode(0o100), info.Mode()&(0o100|fs.ModeSetuid), "the file must be executable and not setuid")
	}
}

func TestLaterArchiveMemberReplacesEarlierOne(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, unpackTo(t, dir, buildTar(t,
		archiveMember{"file", tar.TypeReg, "old"},
		archiveMember{"./file", tar.TypeLink, "file"},
		archiveMember{"hard", tar.TypeLink, "file"},
		archiveMember{"soft", tar.TypeSymlink, "nowhere"},
		archiveMember{"soft", tar.TypeSymlink, "file"},
		archiveMember{"was-soft", tar.TypeSymlink, "file"},
		archiveMember{"was-soft", tar.TypeReg, "own"},
		archiveMember{"file", tar.TypeReg, "new"},
	)))
	for name, expected := range map[string]string{"file": "new", "hard": "old", "soft": "new", "was-soft": "own"} {
		text, err := os.ReadFile(filepath.Join(dir, "lib", name))
		require.NoError(t, err)
		assert.Equal(t, expected, string(text), name)
	}
}

func TestUnpackWritesNothingOutsideTargetDirectory(t *testing.T) {
	parentDir := t.TempDir()
	outsideFile := filepath.Join(parentDir, "outside")
	require.NoError(t, os.WriteFile(outsideFile, []byte("unchanged"), 0o600))
	requireRejected := func(archive []byte) {
		dir := filepath.Join(parentDir, "task")
		require.NoError(t, os.Mkdir(dir, 0o700))
		require.Error(t, unpackTo(t, dir, archive))
		require.NoError(t, os.RemoveAll(dir))
	}
	for _, buildArchive := range archiveBuilders {
		requireRejected(buildArchive(t, archiveMember{"../../new", tar.TypeReg, "x"}))
		requireRejected(buildArchive(t, archiveMember{outsideFile, tar.TypeReg, "x"}))
		requireRejected(buildArchive(t, archiveMember{"up", tar.TypeSymlink, "../.."}, archiveMember{"up/new", tar.TypeReg, "x"}))
		require.NoError(t, unpackTo(t, t.TempDir(), buildArchive(t, archiveMember{"link", tar.TypeSymlink, outsideFile}, archiveMember{"link", tar.TypeReg, "x"})))
		requireRejected(buildArchive(t, archiveMember{"pipe", tar.TypeFifo, ""}))
	}
	requireRejected(buildTar(t, archiveMember{"hard", tar.TypeLink, "../../outside"}))

	entries, err := os.ReadDir(parentDir)
	require.NoError(t, err)
	assert.Len(t, entries, 1)
	text, err := os.ReadFile(outsideFile)
	require.NoError(t, err)
	assert.Equal(t, "unchanged", string(text))
}

func TestUnpackRejectsOversizedAndInvalidArchives(t *testing.T) {
	var deepMembers []archiveMember
	for _, component := range []string{"a", "b", "c", "d"} {
		deepMembers = append(deepMembers, archiveMember{strings.Repeat(component+"/", 90) + "f", tar.TypeReg, ""})
	}
	for _, buildArchive := range archiveBuilders {
		require.ErrorContains(t, unpackTo(t, t.TempDir(), buildArchive(t, archiveMember{"big", tar.TypeReg, strings.Repeat("0", 2<<20)})), "--max-unpacked of 1 MiB")
		require.ErrorContains(t, unpackTo(t, t.TempDir(), buildArchive(t, deepMembers...)), "--max-unpacked")
		require.ErrorContains(t, unpackTo(t, t.TempDir(), buildArchive(t, archiveMember{"f", tar.TypeReg, "x"})[:30]), "not a valid zip")
	}
	require.ErrorContains(t, unpackTo(t, t.TempDir(), []byte("just text")), `file "lib": not a valid zip`)
}

func TestCacheDeduplicatesVerifiesAndEvicts(t *testing.T) {
	dir := t.TempDir()
	cache, err := OpenCache(dir, 2*(blockSize+3))
	require.NoError(t, err)
	var fetchCount atomic.Int32
	writeTaskFile := func(content string) {
		taskDir := t.TempDir()
		writeErr := cache.WriteFiles(t.Context(), taskDir, newFileRefs("in/f", []byte(content), false), 0, func([]byte) ([]byte, error) {
			fetchCount.Add(1)
			return []byte(content), nil
		})
		text, readErr := os.ReadFile(filepath.Join(taskDir, "in/f"))
		assert.Equal(t, content, string(text))
		assert.NoError(t, errors.Join(writeErr, readErr, os.WriteFile(filepath.Join(taskDir, "in/f"), []byte("modified by the task"), 0o600)))
	}

	var tasks sync.WaitGroup
	for range 20 {
		tasks.Go(func() { writeTaskFile("one") })
	}
	tasks.Wait()
	assert.EqualValues(t, 1, fetchCount.Swap(0))

	require.NoError(t, os.Truncate(filepath.Join(dir, hex.EncodeToString(newFileRefs("", []byte("one"), false)[0].Sha256)), 1))
	writeTaskFile("one")
	assert.EqualValues(t, 1, fetchCount.Swap(0), "a corrupt entry must be fetched again")

	cache, err = OpenCache(dir, cache.maxSize)
	require.NoError(t, err)
	for _, content := range []string{"two", "one", "six", "one"} {
		writeTaskFile(content)
	}
	assert.EqualValues(t, 2, fetchCount.Load(), "a recently used entry must not be evicted")
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Len(t, entries, 2)

	err = cache.WriteFiles(t.Context(), t.TempDir(), newFileRefs("f", []byte("ten"), false), 0, func([]byte) ([]byte, error) { return []byte("other"), nil })
	require.ErrorContains(t, err, "does not match")
}
