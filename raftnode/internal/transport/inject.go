package transport

import "github.com/hashicorp/raft"

// Raft has no API to start an election or to step down. The methods in this file get those effects
// by delivering RPCs that no peer sent. None of them can violate Raft's safety, which allows a server
// to become a follower or a candidate, or to raise its term, at any time.

// injectRequest delivers request to the local Raft instance as if a peer had sent it, and discards
// the response.
func (t *Transport) injectRequest(request raft.WithRPCHeader) {
	t.deliverRPC(raft.RPC{Command: request, RespChan: make(chan raft.RPCResponse, 1)})
}

// InjectTimeoutNow makes the local server, which must be a follower, start an election immediately
// and without a pre-vote, as the target of a leadership transfer does.
func (t *Transport) InjectTimeoutNow() {
	t.injectRequest(&raft.TimeoutNowRequest{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(t.config.Name)})
}

// ClearLeader makes the local server a follower in term with no known leader, so that it grants
// votes and pre-votes. It does nothing if the server's term is higher. A candidate that
// InjectTimeoutNow started in term remains a candidate.
func (t *Transport) ClearLeader(term uint64) {
	t.injectRequest(&raft.AppendEntriesRequest{ProtocolVersion: raft.ProtocolVersionMax, Term: term}) // a heartbeat with no sender
	t.AwaitMainLoop()
}

// AwaitMainLoop returns once Raft has handled every RPC that was delivered before the call.
func (t *Transport) AwaitMainLoop() {
	// t.rpcs is unbuffered, and Raft ignores a request for an earlier term.
	t.injectRequest(&raft.AppendEntriesRequest{ProtocolVersion: raft.ProtocolVersionMax})
}
