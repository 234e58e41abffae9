package recovery

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm"
)

// Every release must read this file. Add a file for each new format, and never change an existing one.
const format1Backup = "testdata/format-1.backup"

func TestFormat1BackupIsReadable(t *testing.T) {
	state, err := ReadBackup(format1Backup)
	require.NoError(t, err)
	root := state.Root()
	require.Equal(t, fsm.Counters{Granted: 7, Completed: 3, Failed: 1}, root.Counters)
	require.Equal(t, 4, root.ContainerCount)
	require.Equal(t, 1, root.ReservationCount)
	require.Equal(t, "root.batch", state.App(3).QueuePath)
}

func TestInvalidBackupIsRejected(t *testing.T) {
	validBackup, err := os.ReadFile(format1Backup)
	require.NoError(t, err)
	for _, test := range []struct {
		expectedError string
		data          []byte
	}{
		{"not a Bobbin backup", nil},
		{"not a Bobbin backup", []byte("queues: []\n")},
		{"checksum mismatch", validBackup[:len(validBackup)-1]},
		{"checksum mismatch", validBackup[:30]},
		{"checksum mismatch", bytes.Replace(validBackup, []byte("batch"), []byte("botch"), 1)},
		{"newer release", bytes.Replace(validBackup, []byte("format 1"), []byte("format 2"), 1)},
	} {
		path := filepath.Join(t.TempDir(), "backup")
		require.NoError(t, os.WriteFile(path, test.data, 0o600))
		_, err := ReadBackup(path)
		require.ErrorContains(t, err, test.expectedError)
	}
}

func TestBackupOverwritesOnlySupportedBackups(t *testing.T) {
	require.NoError(t, checkReplaceable(format1Backup))
	require.NoError(t, checkReplaceable("testdata/absent"))
	newerBackup := filepath.Join(t.TempDir(), "backup")
	require.NoError(t, os.WriteFile(newerBackup, []byte("Bobbin backup, format 2\n"), 0o600))
	require.ErrorContains(t, checkReplaceable(newerBackup), "newer release")
	require.ErrorContains(t, checkReplaceable("backup.go"), "is not a backup")
	require.ErrorContains(t, checkReplaceable("testdata"), "is not a backup")
}

func FuzzDecode(f *testing.F) {
	validBackup, err := os.ReadFile(format1Backup)
	require.NoError(f, err)
	f.Add(validBackup)
	f.Fuzz(func(t *testing.T, data []byte) {
		if state, err := decodeBackup(io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))); err == nil {
			require.NoError(t, state.Check())
		}
	})
}
