package journal

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/rpc/api"
)

func TestBitFlipReplacesOneFrameWithGap(t *testing.T) {
	dir, texts := t.TempDir(), []string{"one", "two", "six"}
	s := openStore(t, dir)
	for _, text := range texts {
		appendText(t, s, 1, text)
	}
	original, err := os.ReadFile(segmentPath(dir, 1, 0))
	require.NoError(t, err)
	file, err := os.OpenFile(segmentPath(dir, 1, 0), os.O_WRONLY, 0)
	require.NoError(t, err)
	defer func() { require.NoError(t, file.Close()) }()

	for _, laterText := range []string{"", "in the next segment"} {
		if laterText != "" {
			appendText(t, openStore(t, dir), 1, laterText)
		}
		for bit := range 8 * len(original) {
			content := slices.Clone(original)
			content[bit/8] ^= 1 << (bit % 8)
			_, err := file.WriteAt(content, 0)
			require.NoError(t, err)
			expected := slices.Clone(texts)
			expected[bit/8*len(texts)/len(original)] = "[" + gapCorrupt + "]"
			actual, _ := readAll(t, dir, 1, 0)
			require.Equal(t, strings.Join(expected, "")+laterText, actual, "bit %d", bit)
		}
	}
}

func TestIncompleteFrameIsNotCorrupt(t *testing.T) {
	// A task's output can itself contain frames.
	inner := encodeFrame(nil, &api.Output{Task: "inner", Data: []byte("text")}, 1, false)
	outer := encodeFrame(nil, &api.Output{Task: "outer", Data: slices.Concat(inner, inner)}, 1, false)
	for size := range outer {
		require.Zero(t, measureCorruption(outer[:size]), "size %d", size)
	}
}
