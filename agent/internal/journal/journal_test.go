package journal

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/rpc/api"
)

func openStore(t *testing.T, dir string) *Store {
	t.Helper()
	s, err := Open(dir)
	require.NoError(t, err)
	return s
}

func appendText(t *testing.T, s *Store, app uint64, text string) {
	t.Helper()
	require.NoError(t, s.Append(app, &api.Output{Task: "task", Data: []byte(text)}))
}

// readAll returns the app's output from offset, with each gap message in brackets, and the next
// offset.
func readAll(t *testing.T, dir string, app, offset uint64) (string, uint64) {
	t.Helper()
	var text strings.Builder
	for more := true; more; {
		page, err := Read(dir, app, offset, ReadOptions{}, nil)
		require.NoError(t, err)
		require.LessOrEqual(t, page.SizeVT(), PageSize+1024)
		if page.Gap != "" {
			fmt.Fprintf(&text, "[%s]", page.Gap)
		}
		for _, out := range page.Output {
			text.Write(out.Data)
		}
		offset, more = page.Next, page.More
	}
	return text.String(), offset
}

func TestReadResumesAcrossPagesSegmentsAndReopens(t *testing.T) {
	dir := t.TempDir()
	text, offset := readAll(t, dir, 1, 0)
	assert.Empty(t, text)
	for range 2 {
		s := openStore(t, dir)
		s.SetMaxSize(32 << 20)
		var expected strings.Builder
		for i := range 30 {
			data := strings.Repeat(string(rune('A'+i)), MaxFrameData-i)
			appendText(t, s, 1, data)
			appendText(t, s, 2, "another app's")
			expected.WriteString(data)
		}
		text, offset = readAll(t, dir, 1, offset)
		require.Equal(t, expected.String(), text)
	}
}

func TestSizeLimitEvictsOldOutputAndReportsGap(t *testing.T) {
	const limit = 1 << 20
	dir := t.TempDir()
	s := openStore(t, dir)
	s.SetMaxSize(limit)
	writeBeyondLimit := func(app uint64) {
		for range 200 {
			appendText(t, s, app, strings.Repeat("x", 10_000))
		}
		appendText(t, s, app, "end")
	}
	appendText(t, s, 1, "quiet")
	writeBeyondLimit(2)
	text, offset := readAll(t, dir, 1, 0)
	assert.Equal(t, "quiet", text, "one app must not evict the output of another")
	text, _ = readAll(t, dir, 2, 0)
	assert.Regexp(t, `^\[older output[^\]]*\]x+end$`, text)

	s = openStore(t, dir)
	s.SetMaxSize(limit)
	writeBeyondLimit(3)
	writeBeyondLimit(4)
	var size int64
	require.NoError(t, filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			size += info.Size()
		}
		return err
	}))
	assert.LessOrEqual(t, size, int64(limit))
	text, _ = readAll(t, dir, 1, 0)
	assert.Equal(t, "["+gapRemoved+"]", text)
	appendText(t, s, 1, "more")
	text, _ = readAll(t, dir, 1, offset)
	assert.Equal(t, "more", text, "offsets must stay valid after eviction")
}

func TestCorruptFrameReportsGapAndKeepsLaterOutput(t *testing.T) {
	for name, test := range map[string]struct {
		corrupt  func([]byte) []byte
		expected string // before the next append; a truncated frame may still be being written
	}{
		"truncated":   {func(b []byte) []byte { return b[:len(b)-2] }, "one"},
		"overwritten": {func(b []byte) []byte { return bytes.Replace(b, []byte("two"), []byte("\x00\x00\x00"), 1) }, "one[" + gapCorrupt + "]"},
	} {
		dir := t.TempDir()
		s := openStore(t, dir)
		appendText(t, s, 1, "one")
		appendText(t, s, 1, "two")
		content, err := os.ReadFile(segmentPath(dir, 1, 0))
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(segmentPath(dir, 1, 0), test.corrupt(content), 0o600))
		text, _ := readAll(t, dir, 1, 0)
		assert.Equal(t, test.expected, text, name)

		appendText(t, openStore(t, dir), 1, "three")
		text, _ = readAll(t, dir, 1, 0)
		assert.Equal(t, "one["+gapCorrupt+"]three", text, name)
	}
}

func TestFailedAppendReportsGap(t *testing.T) {
	dir := t.TempDir()
	s := openStore(t, dir)
	appendText(t, s, 1, "one")
	require.NoError(t, os.Rename(appPath(dir, 1), filepath.Join(dir, "moved")))
	require.Error(t, s.Append(1, &api.Output{Data: []byte("two")}))
	require.NoError(t, os.Rename(filepath.Join(dir, "moved"), appPath(dir, 1)))
	appendText(t, s, 1, "three")
	text, _ := readAll(t, dir, 1, 0)
	assert.Equal(t, "one["+gapCorrupt+"]three", text)
}

func TestReadMergesOnlyAdjacentFramesFromSameSource(t *testing.T) {
	dir := t.TempDir()
	s := openStore(t, dir)
	for _, out := range []*api.Output{
		{Container: 1, Task: "a", Data: []byte("1")},
		{Container: 1, Task: "a", Data: []byte("a line that is longer than a header")},
		{Container: 1, Task: "a", Data: []byte("3")},
		{Container: 1, Task: "a", Data: []byte("4"), Stderr: true},
		{Container: 1, Task: "b", Data: []byte("5"), Stderr: true},
		{Container: 2, Task: "b", Data: []byte("6"), Stderr: true},
		{Container: 1, Task: "a", Data: []byte("7"), Stderr: true},
	} {
		require.NoError(t, s.Append(1, out))
	}
	readChunks := func(task *string) (texts []string) {
		page, err := Read(dir, 1, 0, ReadOptions{Task: task}, nil)
		require.NoError(t, err)
		for _, out := range page.Output {
			texts = append(texts, string(out.Data))
		}
		return texts
	}
	assert.Equal(t, []string{"1a line that is longer than a header3", "4", "5", "6", "7"}, readChunks(nil))
	assert.Equal(t, []string{"1a line that is longer than a header3", "47"}, readChunks(new("a")))
}

func BenchmarkRead(b *testing.B) {
	for _, size := range []int{64, 64 << 10} {
		b.Run(fmt.Sprint("frames of ", size), func(b *testing.B) {
			const total = 4 << 20
			dir, buffer := b.TempDir(), make([]byte, PageSize)
			s, err := Open(dir)
			require.NoError(b, err)
			for range total / size {
				require.NoError(b, s.Append(1, &api.Output{Task: "task", Data: make([]byte, size)}))
			}
			b.SetBytes(total)
			for b.Loop() {
				for page := (&api.OutputPage{More: true}); page.More; {
					page, err = Read(dir, 1, page.Next, ReadOptions{}, buffer)
					require.NoError(b, err)
				}
			}
		})
	}
}
