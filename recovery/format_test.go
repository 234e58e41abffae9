package recovery

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

// Every release must load the same state from this backup. Never update expectedDigest.
func TestFormat1BackupLoadsToPinnedDigest(t *testing.T) {
	const expectedDigest = "27d8b541e5d35840a7d15c0e379c1530f231dfd463c1c3bfcaec7eba915f4a19"
	state, err := ReadBackup(format1Backup)
	require.NoError(t, err)
	require.Equal(t, expectedDigest, fmt.Sprintf("%x", state.Digest()))
}
