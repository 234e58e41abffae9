package journal

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"

	"github.com/bobbin-sched/bobbin/rpc/api"
)

const (
	// PageSize is the maximum number of journal bytes that one Read covers.
	PageSize = 1 << 20
	// Read merges consecutive frames into one api.Output until it reaches maxMergeSize, because
	// each message has a fixed cost in the agent, the leader and the client.
	maxMergeSize = 8 << 10
)

// The values of OutputPage.Gap.
const (
	gapRemoved = "older output was removed to keep within the node's --max-output, or when its agent lost its state"
	gapCorrupt = "some output was lost to a full disk, a corrupt file or a crash of the node"
)

// ReadOptions selects what Read returns.
type ReadOptions struct {
	Task       *string // if not nil, only the output of tasks with this name
	Timestamps bool
}

// Read returns the page of the app's output that starts at offset. The page's data aliases buffer if
// buffer is large enough.
func Read(dir string, app, offset uint64, options ReadOptions, buffer []byte) (*api.OutputPage, error) {
	page := &api.OutputPage{Next: offset}
	bases, err := listSegments(dir, app)
	if err != nil || len(bases) == 0 {
		return page, err
	}
	i, found := slices.BinarySearch(bases, offset)
	switch {
	case found:
	case i == 0:
		page.Next, page.Gap = bases[0], gapRemoved
	default:
		i--
	}

	path := segmentPath(dir, app, bases[i])
	frames, hasMore, err := readSegment(path, int64(page.Next-bases[i]), buffer)
	if errors.Is(err, fs.ErrNotExist) {
		page.More = true // the segment was just deleted; the next Read reports the gap
		return page, nil
	} else if err != nil {
		return page, err
	}
	start := page.Next
	for f, size := decodeFrame(frames); size > 0; f, size = decodeFrame(frames) {
		if !options.Timestamps {
			f.unixMs = 0
		}
		if f.isSelected(options.Task) {
			page.Output = appendFrame(page.Output, f)
		}
		frames = frames[size:]
		page.Next += uint64(size)
	}
	if options.Timestamps {
		approximateMissingTimes(page.Output, path)
	}

	// A gap precedes its page's output, so one that follows valid frames is left to the next Read.
	sealed := i+1 < len(bases)
	if page.Next == start {
		corruptSize := measureCorruption(frames)
		if sealed && (corruptSize == 0 || corruptSize == len(frames) && !hasMore) {
			// Only the last segment can still grow, so the rest of this one is lost.
			page.Next, page.Gap = bases[i+1], gapCorrupt
		} else if corruptSize > 0 {
			page.Next, page.Gap, frames = start+uint64(corruptSize), gapCorrupt, frames[corruptSize:]
		}
	}
	page.More = sealed || page.Next > start && (hasMore || len(frames) > 0)
	return page, nil
}

// appendFrame merges f into the last chunk if that is smaller than maxMergeSize and from the same
// task, stream and time. Otherwise it appends a new chunk.
func appendFrame(chunks []*api.Output, f frame) []*api.Output {
	if len(chunks) > 0 {
		last := chunks[len(chunks)-1]
		isSameStream := last.Container == f.container && last.Stderr == f.stderr && last.Task == string(f.task)
		if isSameStream && len(last.Data) < maxMergeSize && last.UnixMs == f.unixMs && !last.End && len(f.data) > 0 {
			last.Data = append(last.Data, f.data...) // in place, overwriting frames that are already decoded
			return chunks
		}
	}
	return append(chunks, &api.Output{Container: f.container, Task: string(f.task), Stderr: f.stderr, Data: f.data, End: len(f.data) == 0, UnixMs: f.unixMs})
}

// approximateMissingTimes gives the chunks that the first release stored the modification time of
// their segment. That is exact for its last frame, and so nearly exact for a reader that follows it.
func approximateMissingTimes(chunks []*api.Output, path string) {
	info, err := os.Stat(path)
	if err != nil {
		return // the segment was just deleted
	}
	for _, chunk := range chunks {
		if chunk.UnixMs == 0 {
			chunk.UnixMs, chunk.IsTimeApproximate = info.ModTime().UnixMilli(), true
		}
	}
}

// readSegment reads up to PageSize bytes at offset, and reports whether the file extends beyond
// them.
func readSegment(path string, offset int64, buffer []byte) (_ []byte, hasMore bool, _ error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, false, err
	}
	defer func() { _ = file.Close() }()
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil || offset < 0 || offset >= size {
		return nil, false, err
	}
	n := int(min(size-offset, PageSize))
	data := slices.Grow(buffer[:0], n)[:n]
	_, err = file.ReadAt(data, offset)
	return data, size-offset > PageSize, err
}
