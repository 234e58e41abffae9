package fsm

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestLiveContainersOnANodeNeverShareAPort(t *testing.T) {
	s := New()
	s.nodes.Add(1, &Node{ID: 1, Slots: []Slot{{Container: 5}, {Container: 6}, {Container: 5 + gangPortCount}, {Container: 7 + gangPortCount}}})
	var ports []uint32
	for _, slot := range s.Node(1).Slots {
		ports = append(ports, s.FindGangPort(&Container{ID: slot.Container, Node: 1}))
	}
	require.GreaterOrEqual(t, ports[0], uint32(firstGangPort))
	require.Equal(t, []uint32{ports[0], ports[0] + 1, 0, ports[0] + 2}, ports)
}
