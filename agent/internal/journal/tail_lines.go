package journal

import (
	"bytes"
	"os"
	"slices"
)

// FindLinesOffset returns the offset of a frame from which the app's journal has the whole of its last
// lineCount lines, counting only the task with the given name unless that is nil. It reads segments
// from the newest, and only as many as it needs. If there are fewer lines, or on an error, it returns
// 0, and leaves it to Read to report what is missing.
func FindLinesOffset(dir string, app, lineCount uint64, task *string) uint64 {
	bases, err := listSegments(dir, app)
	if err != nil {
		return 0
	}
	var newlineCount uint64
	// The streams with a line that is among the last lineCount, and starts in an earlier frame.
	incompleteStreams := map[streamKey]bool{}
	for _, base := range slices.Backward(bases) {
		segment, err := os.ReadFile(segmentPath(dir, app, base))
		if err != nil {
			return 0
		}
		for _, offset := range slices.Backward(listFrameOffsets(segment, task)) {
			f, _ := decodeFrame(segment[offset:])
			stream := streamKey{f.container, string(f.task), f.stderr}
			frameNewlineCount := uint64(bytes.Count(f.data, []byte{'\n'}))
			if len(f.data) == 0 && f.continuesLine {
				frameNewlineCount = 1 // the end of a stream ends its line
			}
			isInTail := newlineCount < lineCount
			newlineCount += frameNewlineCount
			// The frame's first line is needed unless enough lines follow it.
			if f.continuesLine && (isInTail && newlineCount <= lineCount || incompleteStreams[stream] && frameNewlineCount == 0) {
				incompleteStreams[stream] = true
			} else {
				delete(incompleteStreams, stream)
			}
			// A frame of the first release may continue a line without saying so, which one more line covers.
			if len(incompleteStreams) == 0 && (newlineCount > lineCount || newlineCount == lineCount && f.unixMs != 0) {
				return base + uint64(offset)
			}
		}
	}
	return 0
}

// listFrameOffsets returns the offsets in segment of the valid frames that task selects.
func listFrameOffsets(segment []byte, task *string) (offsets []int) {
	for offset := 0; ; {
		f, size := decodeFrame(segment[offset:])
		if size == 0 {
			if size = measureCorruption(segment[offset:]); size == 0 {
				return offsets
			}
		} else if f.isSelected(task) {
			offsets = append(offsets, offset)
		}
		offset += size
	}
}
