// Package fsm is the replicated state machine of a cluster: the State, the commands that change it,
// and its snapshots. It contains no scheduling policy. It checks each of the scheduler's decisions
// against the invariants, and does the resource accounting.
//
// The leader runs a new command on its speculative state with [State.Execute], and every replica
// applies the committed log entry with [State.Apply]. Both dispatch to one handler per command,
// named after it: applyGrant handles record.Grant.
//
// Invariants:
//   - The same commands in the same order produce the same state on every replica. The package has
//     no I/O of its own, clock, goroutines, randomness or floating point.
//   - A rejected command changes nothing. Grants is the exception: each grant in it is a separate command.
//   - Every total and index agrees with the objects that it is derived from. [State.Check] verifies
//     this.
//   - Text that a handler stores (app and container messages, event details and claim keys) is
//     replicated state. Rewording it changes [State.Digest], and makes replicas of different
//     releases diverge. Error messages are not stored.
package fsm
