package journal

import "os"

// FindTailOffset returns the offset of a frame about size bytes before the end of the app's
// journal, or the journal's start if it is shorter. On an error it returns 0, and leaves the error
// for Read to report.
func FindTailOffset(dir string, app, size uint64) uint64 {
	bases, err := listSegments(dir, app)
	if err != nil || len(bases) == 0 {
		return 0
	}
	i := len(bases) - 1
	last, err := os.Stat(segmentPath(dir, app, bases[i]))
	if err != nil {
		return 0
	}
	end := bases[i] + uint64(last.Size())
	targetOffset := end - min(end, size)
	for i > 0 && bases[i] > targetOffset {
		i--
	}
	// Frame boundaries can be found only by decoding from the start of a segment.
	for offset := bases[i]; ; {
		frames, _, _ := readSegment(segmentPath(dir, app, bases[i]), int64(offset-bases[i]), nil)
		start := offset
		for _, n := decodeFrame(frames); n > 0 && offset+uint64(n) <= targetOffset; _, n = decodeFrame(frames) {
			frames, offset = frames[n:], offset+uint64(n)
		}
		if offset == start {
			return offset
		}
	}
}
