package transport

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/hashicorp/raft"
)

// receiveSnapshot reads the whole body of an InstallSnapshot RPC, and only then delivers the RPC.
// Raft would read the body on its main loop, with no deadline, and could not vote until the sender
// had finished. The buffer is smaller than the state that Raft is about to decode from it.
//
// transferID is the value of t.latestTransferID that was assigned to rpc.
func (t *Transport) receiveSnapshot(rpc raft.RPC, size int64, transferID uint64) {
	body, err := io.ReadAll(rpc.Reader)
	switch {
	case err != nil:
		rpc.Respond(nil, err)
	case int64(len(body)) != size:
		rpc.Respond(nil, fmt.Errorf("the connection closed after %d of the snapshot's %d bytes", len(body), size))
	case transferID != t.latestTransferID.Load():
		// Raft would install it even over a newer snapshot.
		rpc.Respond(nil, errors.New("a later snapshot transfer has superseded this one"))
	default:
		rpc.Reader = bytes.NewReader(body)
		t.deliverRPC(rpc)
	}
}
