package transport

import (
	"encoding/binary"
	"testing"

	"github.com/stretchr/testify/require"
)

// Servers of different releases exchange handshakes during a rolling upgrade.
func TestHandshakeWireFormatIsStable(t *testing.T) {
	for status, code := range map[handshakeStatus]byte{statusAccepted: 0, statusWrongCluster: 1, statusRemoved: 2, statusInstanceChanged: 3, statusRemovedByRecovery: 4} {
		actual, err := binary.Append(nil, binary.BigEndian, handshake{Status: status, Kind: kindKeepalive, ClusterID: [32]byte{'c'}, InstanceID: [32]byte{'i'}})
		require.NoError(t, err)
		expected := [66]byte{0: code, 1: 1, 2: 'c', 34: 'i'}
		require.Equal(t, expected[:], actual)
	}
}
