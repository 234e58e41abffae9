// Package client is the Go library for calling a Bobbin cluster and for writing application
// masters.
//
// [Open] and [Dial] return a [Client], which keeps a connection to every server and learns from
// them which one is the leader. It sends calls and streams to the leader and retries or resumes
// them when the leader changes, so a failover appears only as a short delay.
//
// [Client.Submit] and [Client.Attach] return a [Master], which requests containers for one app and
// starts tasks in them. Most masters should pass it to package
// [github.com/bobbin-sched/bobbin/client/pool], which deals in tasks instead of asks and grants.
// [Client.ServeNode] implements the agent's side of the protocol.
//
// These guarantees hold across failovers:
//   - A unary call takes effect at most once, however often it is retried.
//   - A Master's changes are applied exactly once and in order, and it receives each grant and
//     report exactly once.
//   - A [Node] launches each task at most once, and reports each exit until it is committed.
//
// The package imports no server code, so a master does not have to compile Raft.
package client
