package logstore

import (
	"encoding/binary"
	"errors"
	"hash/crc32"

	"github.com/bobbin-sched/bobbin/fsm/record"
)

var (
	castagnoliTable     = crc32.MakeTable(crc32.Castagnoli)
	errChecksumMismatch = errors.New("checksum mismatch")
)

// EncodeWithChecksum returns the data of a Raft log entry: entry in protobuf, followed by its
// CRC-32C, which covers it from the leader's proposer to every replica.
func EncodeWithChecksum(entry *record.Entry) ([]byte, error) {
	size := entry.SizeVT()
	data := make([]byte, size, size+crc32.Size)
	_, err := entry.MarshalToSizedBufferVT(data)
	return appendChecksum(data), err
}

func appendChecksum(data []byte) []byte {
	return binary.BigEndian.AppendUint32(data, crc32.Checksum(data, castagnoliTable))
}

// VerifyChecksum checks data that ends with its CRC-32C, and returns it without the checksum.
func VerifyChecksum(data []byte) ([]byte, error) {
	size := len(data) - crc32.Size
	if size < 0 || binary.BigEndian.Uint32(data[size:]) != crc32.Checksum(data[:size], castagnoliTable) {
		return nil, errChecksumMismatch
	}
	return data[:size], nil
}
