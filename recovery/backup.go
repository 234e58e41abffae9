// Package recovery implements disaster recovery. It writes backups, restores a new cluster from a
// backup, and recovers a cluster that has lost its quorum from one surviving server.
//
// A backup file is verified before it replaces an earlier one, and a data directory is copied before
// recovery modifies it.
package recovery

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/fsm"
)

// A backup file consists of a header line, a snapshot, and the SHA-256 of both.
const (
	headerFormat  = "Bobbin backup, format %d\n"
	formatVersion = 1
)

// Backup writes the state of a running cluster to path, with mode 0600, and returns that state. It
// writes a temporary file, verifies it, and then renames it atomically.
func Backup(ctx context.Context, c *client.Client, path string) (*fsm.State, error) {
	if err := checkReplaceable(path); err != nil {
		return nil, err
	}
	file, err := renameio.NewPendingFile(path, renameio.WithStaticPermissions(0o600), renameio.WithTempDir(filepath.Dir(path)))
	if err != nil {
		return nil, fmt.Errorf("cannot write %s: %w", path, err)
	}
	defer func() { _ = file.Cleanup() }() // does nothing after a successful rename

	hash := sha256.New()
	// The client calls this function again if it has to restart the download.
	err = c.Backup(ctx, func() (io.Writer, error) {
		hash.Reset()
		_, seekErr := file.Seek(0, io.SeekStart)
		w := io.MultiWriter(file, hash)
		_, writeErr := fmt.Fprintf(w, headerFormat, formatVersion)
		return w, errors.Join(seekErr, writeErr)
	})
	if err != nil {
		return nil, err
	}
	if _, err := file.Write(hash.Sum(nil)); err != nil {
		return nil, err
	}
	size, err := file.Seek(0, io.SeekCurrent)
	if err != nil {
		return nil, err
	}
	state, err := decodeBackup(io.NewSectionReader(file, 0, size))
	if err != nil {
		return nil, fmt.Errorf("verifying the written backup: %w", err)
	}
	return state, errors.Join(file.Truncate(size), file.CloseAtomicallyReplace())
}

// checkReplaceable returns an error unless path does not exist, is an empty file, or is a backup in a
// format that this build supports.
func checkReplaceable(path string) error {
	info, err := os.Stat(path)
	if errors.Is(err, os.ErrNotExist) || err == nil && info.Mode().IsRegular() && info.Size() == 0 {
		return nil
	}
	if err == nil && info.Mode().IsRegular() {
		var file *os.File
		if file, err = os.Open(path); err == nil {
			defer func() { _ = file.Close() }()
			if version, err := readFormatVersion(bufio.NewReader(file)); version > formatVersion {
				return fmt.Errorf("%s is a backup from a newer release, and was not overwritten; choose another path", path)
			} else if err == nil {
				return nil
			}
		}
	}
	return errors.Join(err, fmt.Errorf("%s exists and is not a backup; choose another path", path))
}

func readFormatVersion(r *bufio.Reader) (version int, _ error) {
	line, _ := r.ReadSlice('\n') // after a read error, Sscanf fails too
	if _, err := fmt.Sscanf(string(line), headerFormat, &version); err != nil {
		return 0, errors.New("it is not a Bobbin backup")
	}
	return version, nil
}

// ReadBackup verifies the backup file at path, and returns the state in it.
func ReadBackup(path string) (*fsm.State, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	state, err := decodeBackup(io.NewSectionReader(file, 0, info.Size()))
	if err != nil {
		return nil, fmt.Errorf("cannot use %s: %w", path, err)
	}
	return state, nil
}

func decodeBackup(backup *io.SectionReader) (*fsm.State, error) {
	r := bufio.NewReader(io.NewSectionReader(backup, 0, backup.Size()))
	version, err := readFormatVersion(r)
	if err != nil {
		return nil, err
	}
	if version > formatVersion {
		return nil, fmt.Errorf("it has format %d, but this build supports up to %d: %w", version, formatVersion, fsm.ErrTooNew)
	}
	hash, storedSum := sha256.New(), make([]byte, sha256.Size)
	if _, err := io.CopyN(hash, backup, backup.Size()-sha256.Size); err != nil {
		return nil, err
	}
	if _, err := io.ReadFull(backup, storedSum); err != nil || !bytes.Equal(storedSum, hash.Sum(nil)) {
		return nil, errors.New("it is corrupt or truncated: checksum mismatch")
	}
	return fsm.Load(r)
}
