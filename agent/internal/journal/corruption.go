package journal

import (
	"bytes"
	"encoding/binary"
)

// measureCorruption returns the number of bytes before the next valid frame in buffer, whose first
// frame cannot be decoded. It returns 0 if that frame is only incomplete, and may still be being
// written.
func measureCorruption(buffer []byte) int {
	if len(buffer) < headerSize {
		return 0
	}
	next := findNextFrame(buffer)
	if size, valid := parseFrameSize(buffer); valid && size > len(buffer) && !hasCorruptSize(buffer[:next]) {
		return 0
	}
	return next
}

// findNextFrame returns the offset of the first valid frame after the header at the start of buffer,
// or len(buffer) if there is none.
func findNextFrame(buffer []byte) int {
	for offset := headerSize; offset < len(buffer); offset++ {
		if _, size := decodeFrame(buffer[offset:]); size > 0 {
			return offset
		}
	}
	return len(buffer)
}

// hasCorruptSize reports whether encoded is a complete frame except for one of its two size fields.
func hasCorruptSize(encoded []byte) bool {
	payloadSize := uint32(len(encoded) - headerSize)
	withDataSize, withNameSize := bytes.Clone(encoded), bytes.Clone(encoded)
	binary.LittleEndian.PutUint32(withDataSize[dataSizeOffset:], payloadSize-uint32(binary.LittleEndian.Uint16(encoded[nameSizeOffset:])))
	binary.LittleEndian.PutUint16(withNameSize[nameSizeOffset:], uint16(payloadSize-binary.LittleEndian.Uint32(encoded[dataSizeOffset:])))
	_, sizeIfData := decodeFrame(withDataSize)
	_, sizeIfName := decodeFrame(withNameSize)
	return sizeIfData > 0 || sizeIfName > 0
}
