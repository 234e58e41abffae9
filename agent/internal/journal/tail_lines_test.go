package journal

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/rpc/api"
)

func TestFindLinesOffsetIncludesStartOfInterruptedLine(t *testing.T) {
	dir := t.TempDir()
	s := openStore(t, dir)
	s.SetMaxSize(16 << 10) // segments of 1 KiB
	write := func(task, text string) { require.NoError(t, s.Append(1, &api.Output{Task: task, Data: []byte(text)})) }
	readTail := func(lineCount uint64, task *string) string {
		text, _ := readAll(t, dir, 1, FindLinesOffset(dir, 1, lineCount, task))
		return text
	}
	write("a", "first\n")
	write("a", "start ")
	for i := range 100 {
		write("b", fmt.Sprintln(i))
	}
	write("a", "end\n")
	write("b", "x\n")
	write("b", "y\nz\n")

	assert.Equal(t, "y\nz\n", readTail(1, nil))
	assert.Equal(t, "x\ny\nz\n", readTail(3, nil))
	assert.True(t, strings.HasPrefix(readTail(4, nil), "start 0\n"))
	assert.True(t, strings.HasPrefix(readTail(1, new("a")), "start 0\n"))
	assert.True(t, strings.HasPrefix(readTail(4, new("b")), "99\n"))
	assert.Zero(t, FindLinesOffset(dir, 1, 1000, nil))

	// An older segment is not read.
	require.NoError(t, os.Remove(segmentPath(dir, 1, 0)))
	require.NoError(t, os.Mkdir(segmentPath(dir, 1, 0), 0o700))
	assert.Equal(t, "x\ny\nz\n", readTail(3, nil))
}

func TestEndIsStoredOnlyInsideLine(t *testing.T) {
	dir := t.TempDir()
	s := openStore(t, dir)
	for _, text := range []string{"complete\n", "partial"} {
		appendText(t, s, 1, text)
		require.NoError(t, s.Append(1, &api.Output{Task: "task", End: true}))
	}
	page, err := Read(dir, 1, 0, ReadOptions{}, nil)
	require.NoError(t, err)
	require.Len(t, page.Output, 2)
	assert.Equal(t, "complete\npartial", string(page.Output[0].Data))
	assert.True(t, page.Output[1].End)
	assert.Empty(t, s.openLines)
}

func TestTimestampsAreExactOrFromModificationTime(t *testing.T) {
	dir := t.TempDir()
	releasedFrame := append(make([]byte, headerSize), "old\n"...)
	binary.LittleEndian.PutUint32(releasedFrame[dataSizeOffset:], 4)
	binary.LittleEndian.PutUint32(releasedFrame, crc32.Checksum(releasedFrame[containerOffset:], castagnoli))
	require.NoError(t, os.Mkdir(appPath(dir, 1), 0o700))
	require.NoError(t, os.WriteFile(segmentPath(dir, 1, 0), releasedFrame, 0o600))
	require.NoError(t, os.Chtimes(segmentPath(dir, 1, 0), time.Time{}, time.UnixMilli(5000)))
	before := time.Now().UnixMilli()
	appendText(t, openStore(t, dir), 1, "new\n")

	page, err := Read(dir, 1, 0, ReadOptions{Timestamps: true}, nil)
	require.NoError(t, err)
	assert.True(t, page.Output[0].EqualVT(&api.Output{Data: []byte("old\n"), UnixMs: 5000, IsTimeApproximate: true}), page.Output[0])
	page, err = Read(dir, 1, page.Next, ReadOptions{Timestamps: true}, nil)
	require.NoError(t, err)
	assert.False(t, page.Output[0].IsTimeApproximate)
	assert.GreaterOrEqual(t, page.Output[0].UnixMs, before)
}
