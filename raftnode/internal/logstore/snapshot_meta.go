package logstore

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/hashicorp/go-msgpack/v2/codec"
	"github.com/hashicorp/raft"
)

// hashicorp/raft checksums a snapshot's state.bin but not its meta.json, whose Index decides
// which log entries are replayed. metaChecksumFile, in the same directory, covers meta.json.
const metaChecksumFile = "meta.crc"

// computeMetaChecksum covers the fields of meta that are known before the state is written.
func computeMetaChecksum(meta *raft.SnapshotMeta) []byte {
	fields := fmt.Appendln(nil, meta.Version, meta.Index, meta.Term, meta.ConfigurationIndex)
	for _, server := range meta.Configuration.Servers {
		fields = fmt.Appendf(fields, "%d %q %q\n", server.Suffrage, server.ID, server.Address)
	}
	return fmt.Appendf(nil, "%08x\n", crc32.Checksum(fields, castagnoliTable))
}

// A snapshotID is the name of a snapshot's directory: TERM-INDEX-UNIX_MS.
type snapshotID struct {
	name                string
	term, index, unixMs uint64
}

// parseSnapshotID returns the zero snapshotID, which precedes all others, if name is not valid.
func parseSnapshotID(name string) snapshotID {
	id := snapshotID{name: name}
	if _, err := fmt.Sscanf(name+"\n", "%d-%d-%d\n", &id.term, &id.index, &id.unixMs); err != nil {
		return snapshotID{}
	}
	return id
}

func (a snapshotID) compare(b snapshotID) int {
	return cmp.Or(cmp.Compare(a.term, b.term), cmp.Compare(a.index, b.index), cmp.Compare(a.unixMs, b.unixMs))
}

// readLatestMeta returns the verified metadata of the newest snapshot in directory, or nil if
// there is none. It orders snapshots by directory name, because meta.json is not yet trusted.
func readLatestMeta(directory string) (*raft.SnapshotMeta, error) {
	entries, err := os.ReadDir(directory)
	if err != nil {
		return nil, err
	}
	var latest snapshotID
	for _, entry := range entries {
		if id := parseSnapshotID(entry.Name()); id.compare(latest) > 0 {
			latest = id
		}
	}
	if latest.name == "" {
		return nil, nil
	}
	meta, err := readVerifiedMeta(filepath.Join(directory, latest.name), latest)
	if err != nil {
		return nil, fmt.Errorf("snapshot %s: %w", latest.name, err)
	}
	return meta, nil
}

func readVerifiedMeta(directory string, id snapshotID) (*raft.SnapshotMeta, error) {
	data, err := os.ReadFile(filepath.Join(directory, "meta.json"))
	if err != nil {
		return nil, err
	}
	var meta raft.SnapshotMeta
	if err := json.Unmarshal(data, &meta); err != nil {
		return nil, fmt.Errorf("parsing meta.json: %w", err)
	}
	state, err := os.Stat(filepath.Join(directory, "state.bin"))
	switch {
	case err != nil:
		return nil, err
	case meta.ID != id.name || meta.Term != id.term || meta.Index != id.index:
		return nil, fmt.Errorf("meta.json has ID %q, Term %d and Index %d, which do not match the directory name", meta.ID, meta.Term, meta.Index)
	case meta.Size != state.Size():
		return nil, fmt.Errorf("meta.json has Size %d, but state.bin has %d bytes", meta.Size, state.Size())
	}
	checksum, err := os.ReadFile(filepath.Join(directory, metaChecksumFile))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return &meta, checkUnchecksummedMeta(&meta)
	case err != nil:
		return nil, err
	case !bytes.Equal(checksum, computeMetaChecksum(&meta)):
		return nil, fmt.Errorf("meta.json does not match the checksum in %s", metaChecksumFile)
	}
	return &meta, nil
}

// checkUnchecksummedMeta validates the metadata of a format 1 snapshot, which has no checksum
// file, against the redundancy in it: Peers repeats the address of every voter.
func checkUnchecksummedMeta(meta *raft.SnapshotMeta) error {
	if meta.Version != raft.SnapshotVersionMax || meta.ConfigurationIndex == 0 || meta.ConfigurationIndex > meta.Index {
		return fmt.Errorf("meta.json has an invalid Version %d or ConfigurationIndex %d", meta.Version, meta.ConfigurationIndex)
	}
	var expected, actual []string
	// Peers is deprecated, but raft still writes it.
	if err := codec.NewDecoderBytes(meta.Peers, &codec.MsgpackHandle{}).Decode(&expected); err != nil {
		return fmt.Errorf("decoding Peers in meta.json: %w", err)
	}
	for _, server := range meta.Configuration.Servers {
		if server.Suffrage == raft.Voter {
			actual = append(actual, string(server.Address))
		}
	}
	if !slices.Equal(expected, actual) {
		return fmt.Errorf("meta.json has voters %q in Configuration, but %q in Peers", actual, expected)
	}
	return nil
}
