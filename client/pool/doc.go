// Package pool is the recommended way to write an application master. The program says which tasks
// to run and receives events when they start and end. A [Pool] computes the asks, starts tasks in
// the containers that are granted, reuses idle containers and releases those it does not need.
//
// Create a Pool with [New], define a [Group] for each kind of container with [Pool.Group], queue
// tasks on the groups, and call [Pool.Next] in a loop. The program in client/example is a complete
// master.
//
// A Pool never runs a queued task twice. To retry one, queue it again when its [TaskEnded] event
// arrives; see [Event.Interrupted] and [Event.Failed]. With a [History], [Group.Retry] adds a backoff
// and the group avoids the nodes on which its tasks fail.
//
// Internally, poolState makes every decision. It does no I/O and reads no clock, so tests can drive
// it deterministically. Pool only passes messages and updates between it and the [client.Master].
package pool
