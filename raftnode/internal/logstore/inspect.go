package logstore

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"

	"go.etcd.io/bbolt"

	"github.com/bobbin-sched/bobbin/raftnode/internal/boltcheck"
)

// The names of raft-boltdb's buckets.
var logBucket, stableBucket = []byte("logs"), []byte("conf")

// boltContents lists what a bolt file holds, which raft-boltdb cannot do.
type boltContents struct {
	logIndexes   []uint64
	stableValues map[string][]byte
}

// inspectBoltFile verifies the structure of the bolt file at path, and lists its contents. It runs
// before raft-boltdb opens the file, which would follow corrupt pointers, and replace a bucket whose
// name is corrupt with an empty one.
func inspectBoltFile(path string) (contents boltContents, _ error) {
	// In read-only mode, bolt locks the file and reads only its meta pages.
	db, err := bbolt.Open(path, 0, &bbolt.Options{Timeout: lockTimeout, ReadOnly: true})
	if err != nil {
		return contents, err
	}
	defer func() { _ = db.Close() }() // nothing was written
	if err := verifyPages(path, db.Info().PageSize); err != nil {
		return contents, err
	}
	contents.stableValues = map[string][]byte{}
	err = db.View(func(tx *bbolt.Tx) error {
		logs, stable := tx.Bucket(logBucket), tx.Bucket(stableBucket)
		if logs == nil || stable == nil {
			return errors.New("a bucket is missing")
		}
		return errors.Join(logs.ForEach(func(key, value []byte) error {
			if len(key) != 8 || value == nil {
				return fmt.Errorf("the key %x is not that of a log entry", key)
			}
			contents.logIndexes = append(contents.logIndexes, binary.BigEndian.Uint64(key))
			return nil
		}), stable.ForEach(func(key, value []byte) error {
			contents.stableValues[string(key)] = bytes.Clone(value)
			return nil
		}))
	})
	return contents, err
}

func verifyPages(path string, pageSize int) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	return boltcheck.Verify(io.NewSectionReader(file, 0, info.Size()), pageSize)
}
