// Package checkedjson encodes a struct as one line of JSON that ends in its own checksum. The
// checksum is an ordinary member, so a release that does not know it can still read the line.
package checkedjson

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
)

// ErrChecksum reports a line that differs from what Marshal returned.
var ErrChecksum = errors.New("checksum mismatch")

const checksumKey = `,"crc32c":`

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// formatSuffix returns the rest of the line that starts with members.
func formatSuffix(members []byte) []byte {
	return fmt.Appendf(nil, "%s\"%08x\"}\n", checksumKey, crc32.Checksum(members, castagnoli))
}

// Marshal returns value, which must encode as a non-empty JSON object, as a line.
func Marshal[T any](value T) ([]byte, error) {
	object, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	members := object[:len(object)-1]
	return append(members, formatSuffix(members)...), nil
}

// Unmarshal decodes line, and reports whether it has a checksum. The first release wrote none, so a
// line without one is accepted if T has all its members.
func Unmarshal[T any](line []byte) (value T, hasChecksum bool, err error) {
	members, _, hasChecksum := bytes.Cut(line, []byte(checksumKey))
	if hasChecksum {
		if !bytes.Equal(line[len(members):], formatSuffix(members)) {
			return value, true, ErrChecksum
		}
		err = json.Unmarshal(line, &value)
		return value, true, err
	}
	if !json.Valid(line) {
		return value, false, errors.New("invalid JSON")
	}
	decoder := json.NewDecoder(bytes.NewReader(line))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(&value)
	return value, false, err
}
