package logstore

import (
	"bytes"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm"
)

var flipAllDataBits = flag.Bool("flip-all-data-bits", false, "flip every bit of the bolt file except in padding, instead of a seeded sample")

// A boltFixture is the bolt file of a closed store, before and after its last transaction.
type boltFixture struct {
	dir                                string
	pageSize                           int
	previousFile, file                 []byte
	previousContents, expectedContents storeContents
}

// newBoltFixture writes a file that has branch, leaf, overflow and free pages, and an inline bucket.
func newBoltFixture(t *testing.T) (f boltFixture) {
	t.Helper()
	store, random := createTestStore(t), rand.New(rand.NewPCG(2, 0))
	f.dir, f.pageSize = store.dir, os.Getpagesize()
	var logs []*raft.Log
	for index := range uint64(40) {
		logs = append(logs, newTestLog(random, index+1, 100))
	}
	logs[20] = &raft.Log{Index: 21, Term: 3, Data: appendChecksum(make([]byte, f.pageSize))}
	require.NoError(t, store.StoreLogs(logs))
	require.NoError(t, store.DeleteRange(1, 5))
	for i, key := range testStableKeys {
		setStableValue(t, store, key, uint64(i))
	}
	readFile := func() ([]byte, storeContents) {
		file, err := os.ReadFile(filepath.Join(f.dir, logFile))
		require.NoError(t, err)
		return file, readContents(t, store)
	}
	f.previousFile, f.previousContents = readFile()
	require.NoError(t, store.StoreLog(newTestLog(random, 41, 100)))
	f.file, f.expectedContents = readFile()
	require.NoError(t, store.Close())
	return f
}

// openFile opens a store whose bolt file is file, and returns its contents.
func (f boltFixture) openFile(t *testing.T, file []byte) (storeContents, error) {
	t.Helper()
	// Truncating the file, as os.WriteFile does, would be much slower.
	output, err := os.OpenFile(filepath.Join(f.dir, logFile), os.O_WRONLY, 0)
	require.NoError(t, err)
	_, err = output.Write(file)
	require.NoError(t, err)
	require.NoError(t, output.Close())
	store, err := Open(f.dir, func(error) {})
	if err != nil {
		return storeContents{}, err
	}
	defer func() { require.NoError(t, store.Close()) }()
	return readContents(t, store), nil
}

// getNewestMetaOffset returns the offset of the meta page that the last transaction wrote.
func (f boltFixture) getNewestMetaOffset() int {
	if bytes.Equal(f.previousFile[:f.pageSize], f.file[:f.pageSize]) {
		return f.pageSize
	}
	return 0
}

// metaEndOffset is where the header and fields of a meta page end. Its last 16 bytes are the
// transaction ID and the checksum.
const metaEndOffset = 80

func TestBitFlipInBoltFileIsHarmlessOrDetected(t *testing.T) {
	t.Parallel()
	f, random := newBoltFixture(t), rand.New(rand.NewPCG(3, 0))
	var detectedCount int
	for bit := range 8 * len(f.file) {
		// The sample favors the start of each page, where its structure is, over data and padding.
		const paddingOneIn = 3000
		offset, oneIn := bit/8, 150
		switch pageStart := offset - offset%f.pageSize; {
		case !slices.ContainsFunc(f.file[pageStart:][:16], func(b byte) bool { return b != 0 }):
			continue // the page has never been written
		case offset-pageStart < 2*metaEndOffset:
			oneIn = 25
		case f.file[offset] == 0:
			oneIn = paddingOneIn
		}
		if isForced := *flipAllDataBits && oneIn != paddingOneIn; !isForced && random.IntN(oneIn) != 0 {
			continue
		}
		corrupt := slices.Clone(f.file)
		corrupt[offset] ^= 1 << (bit % 8)
		if actual, err := f.openFile(t, corrupt); err != nil {
			require.ErrorContains(t, err, ReplaceAdvice, "bit %d", bit)
			detectedCount++
		} else {
			require.Equal(t, f.expectedContents, actual, "bit %d", bit)
		}
	}
	t.Logf("%d flips were detected, and the rest were harmless", detectedCount)
	require.Greater(t, detectedCount, 100)
}

func TestEveryBitOfNewestMetaPageIsVerified(t *testing.T) {
	t.Parallel()
	f := newBoltFixture(t)
	const pageHeaderSize = 16 // which bolt does not use
	for bit := 8 * pageHeaderSize; bit < 8*metaEndOffset; bit++ {
		corrupt := slices.Clone(f.file)
		corrupt[f.getNewestMetaOffset()+bit/8] ^= 1 << (bit % 8)
		_, err := f.openFile(t, corrupt)
		require.ErrorContains(t, err, "may have been lost", "bit %d", bit)
	}
}

func TestTornMetaPageIsNotCorruption(t *testing.T) {
	t.Parallel()
	f := newBoltFixture(t)
	const sectorSize = 512
	for writtenBytes, expected := range map[int]storeContents{
		0: f.previousContents, 40: f.previousContents, metaEndOffset - 16: f.previousContents, sectorSize: f.expectedContents,
	} {
		torn, offset := slices.Clone(f.file), f.getNewestMetaOffset()
		copy(torn[offset+writtenBytes:offset+f.pageSize], f.previousFile[offset+writtenBytes:])
		actual, err := f.openFile(t, torn)
		require.NoError(t, err, "%d bytes written", writtenBytes)
		require.Equal(t, expected, actual, "%d bytes written", writtenBytes)
	}
}

func TestEveryBitOfFormatFileIsVerified(t *testing.T) {
	dir, original := t.TempDir(), fmt.Appendln(nil, formatVersion)
	for bit := range 8 * len(original) {
		corrupt := slices.Clone(original)
		corrupt[bit/8] ^= 1 << (bit % 8)
		require.NoError(t, os.WriteFile(filepath.Join(dir, formatFile), corrupt, 0o600))
		if err := checkFormat(dir); err == nil {
			require.Equal(t, bytes.TrimSpace(original), bytes.TrimSpace(corrupt))
		} else {
			require.Regexp(t, "is corrupt|"+fsm.ErrTooNew.Error(), err.Error())
		}
	}
}
