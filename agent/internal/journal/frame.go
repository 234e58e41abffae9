// Package journal stores task output on a node. Each app has one append-only journal, so a reader's
// position in all of the app's output on the node is a single byte offset.
//
// A journal is a directory of segment files, each named for the offset of its first byte. Old
// segments are deleted to bound disk usage, and offsets never change. One process writes, through a
// Store; any process may call Read.
package journal

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// MaxFrameData is the maximum number of output bytes in one frame.
const MaxFrameData = 128 << 10

// A frame consists of a header, the task name and the data. These are the byte offsets of the
// header's little-endian fields. The checksum covers the rest of the frame. A frame with no data marks
// the end of a stream.
const (
	checksumOffset  = 0
	containerOffset = 4
	dataSizeOffset  = 12
	nameSizeOffset  = 16
	flagsOffset     = 18
	headerSize      = 19
)

// The flags of a frame. The first release wrote only flagStderr.
const (
	flagStderr        = 1 << iota
	flagTimestamp     // the data is preceded by a Unix time in milliseconds, which its size includes
	flagContinuesLine // the stream's previous frame ended inside a line

	allFlags      = flagStderr | flagTimestamp | flagContinuesLine
	timestampSize = 8
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// encodeFrame returns out as a frame that was written at unixMs, reusing the memory of buffer.
func encodeFrame(buffer []byte, out *api.Output, unixMs int64, continuesLine bool) []byte {
	buffer = append(buffer[:0], make([]byte, headerSize)...)
	binary.LittleEndian.PutUint64(buffer[containerOffset:], out.Container)
	binary.LittleEndian.PutUint32(buffer[dataSizeOffset:], uint32(timestampSize+len(out.Data)))
	binary.LittleEndian.PutUint16(buffer[nameSizeOffset:], uint16(len(out.Task)))
	buffer[flagsOffset] = flagTimestamp
	if out.Stderr {
		buffer[flagsOffset] |= flagStderr
	}
	if continuesLine {
		buffer[flagsOffset] |= flagContinuesLine
	}
	buffer = binary.LittleEndian.AppendUint64(append(buffer, out.Task...), uint64(unixMs))
	buffer = append(buffer, out.Data...)
	binary.LittleEndian.PutUint32(buffer[checksumOffset:], crc32.Checksum(buffer[containerOffset:], castagnoli))
	return buffer
}

// A frame is one decoded write of a task. task and data alias the buffer that was decoded.
type frame struct {
	container     uint64
	stderr        bool
	task, data    []byte
	unixMs        int64 // 0 in a frame of the first release
	continuesLine bool
}

// A streamKey identifies the standard output or standard error of a task.
type streamKey struct {
	container uint64
	task      string
	stderr    bool
}

// isSelected reports whether f belongs to the task with the given name, or that is nil.
func (f *frame) isSelected(task *string) bool { return task == nil || *task == string(f.task) }

// parseFrameSize returns the encoded size of the first frame in buffer, and whether buffer starts
// with a header that encodeFrame could have written.
func parseFrameSize(buffer []byte) (size int, valid bool) {
	if len(buffer) < headerSize {
		return 0, false
	}
	nameSize, dataSize := binary.LittleEndian.Uint16(buffer[nameSizeOffset:]), binary.LittleEndian.Uint32(buffer[dataSizeOffset:])
	return headerSize + int(nameSize) + int(dataSize), dataSize <= timestampSize+MaxFrameData && buffer[flagsOffset] <= allFlags
}

// decodeFrame returns the first frame in buffer and its encoded size. The size is 0 if that frame
// is truncated or fails its checksum.
func decodeFrame(buffer []byte) (f frame, size int) {
	size, valid := parseFrameSize(buffer)
	if !valid || size > len(buffer) || binary.LittleEndian.Uint32(buffer[checksumOffset:]) != crc32.Checksum(buffer[containerOffset:size], castagnoli) {
		return f, 0
	}
	dataOffset := headerSize + int(binary.LittleEndian.Uint16(buffer[nameSizeOffset:]))
	f = frame{
		container:     binary.LittleEndian.Uint64(buffer[containerOffset:]),
		stderr:        buffer[flagsOffset]&flagStderr != 0,
		continuesLine: buffer[flagsOffset]&flagContinuesLine != 0,
		task:          buffer[headerSize:dataOffset],
		data:          buffer[dataOffset:size],
	}
	if buffer[flagsOffset]&flagTimestamp != 0 && len(f.data) >= timestampSize {
		f.unixMs, f.data = int64(binary.LittleEndian.Uint64(f.data)), f.data[timestampSize:]
	}
	return f, size
}

func appPath(dir string, app uint64) string { return filepath.Join(dir, spec.FormatApp(app)) }

func segmentPath(dir string, app, base uint64) string {
	return filepath.Join(appPath(dir, app), fmt.Sprintf("%016x", base))
}

// listSegments returns the base offsets of the app's segments in ascending order.
func listSegments(dir string, app uint64) ([]uint64, error) {
	entries, err := os.ReadDir(appPath(dir, app))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var bases []uint64
	for _, entry := range entries {
		if base, err := strconv.ParseUint(entry.Name(), 16, 64); err == nil {
			bases = append(bases, base)
		}
	}
	return bases, nil
}
