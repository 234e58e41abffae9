// Package record defines the stored formats: Raft log entries and snapshots. Both are read by later
// releases, and the state digest depends on the numbers and the declaration order of the snapshot's
// fields, so neither may change.
package record
