package fsm

import (
	"crypto/sha256"
	"encoding/binary"
)

// The ports of gang members are below Linux's ephemeral range, so that no outgoing connection takes one,
// and below PyTorch's defaults of 29400 and 29500.
const (
	firstGangPort = 20000
	gangPortCount = 7000
)

// FindGangPort returns a TCP port that no other live container on c's node has, or 0.
//
// The port follows from c's ID, so it needs no state, and successive attempts get different ones. If two
// containers would share a port, the older keeps it. The node's incarnation, which outlasts its
// containers, offsets the ports of agents that share a machine.
func (s *State) FindGangPort(c *Container) uint32 {
	node := s.Node(c.Node)
	for _, slot := range node.Slots[:node.slotIndex(c.ID)] {
		if (c.ID-slot.Container)%gangPortCount == 0 {
			return 0
		}
	}
	digest := sha256.Sum256([]byte(node.Incarnation))
	offset := binary.BigEndian.Uint32(digest[:])
	return firstGangPort + uint32((uint64(offset)+uint64(c.ID))%gangPortCount)
}
