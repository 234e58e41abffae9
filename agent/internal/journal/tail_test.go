package journal

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestFindTailOffsetReturnsFrameBoundaryNearEnd(t *testing.T) {
	dir := t.TempDir()
	assert.Zero(t, FindTailOffset(dir, 1, 100))

	s, line := openStore(t, dir), strings.Repeat("x", 10_000)
	var written strings.Builder
	for i := range 2000 { // more than maxSegmentSize in total
		text := fmt.Sprintln(i, line)
		appendText(t, s, 1, text)
		written.WriteString(text)
	}
	for _, size := range []int{1, 50_000, 5 << 20} {
		tail, _ := readAll(t, dir, 1, FindTailOffset(dir, 1, uint64(size)))
		assert.True(t, tail != "" && strings.HasSuffix(written.String(), "\n"+tail))
		assert.InDelta(t, size, len(tail), float64(size/100+len(line)+100))
	}
	assert.Zero(t, FindTailOffset(dir, 1, 1<<40))
}
