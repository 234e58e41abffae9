// Package scheduler is the scheduling policy: it decides which apps are admitted,
// which asks get containers or reservations, and which containers are preempted.
// docs/scheduling.md states the rules. This comment describes how they are implemented.
//
// # The planning loop
//
// [Scheduler.Plan] brings an index up to date with the state's changes (index.go), and
// then repeats Scheduler.step until there is nothing left to do. Each step does the
// first of these that applies:
//
//  1. Requeue an infeasible app, or admit a queued one (max_apps.go).
//  2. Schedule the first holder, which is an ask that has a claim: reservations, a quota
//     hold or a lost gang member (holder.go). It gets its containers wherever they fit,
//     unless it yields to another ask (grant.go). If they fit nowhere, it may move a
//     reservation (reservation_move.go).
//  3. Schedule the first ask in scheduling order (order.go). If it is within its limits
//     (limit.go), it gets containers (placement.go, gang.go) or else reservations
//     (reservation.go, gang_reservation.go). If not, it may hold quota (quota_hold.go).
//  4. Backfill the first waiting ask that can use what holders have claimed, without
//     delaying them (backfill.go). Their starts are forecast from deadlines (forecast.go,
//     occupancy.go), and an index of the results bounds the search (backfill_index.go).
//
// Each decision is a command. It is executed on the state at once, and the index is
// updated from the resulting changes, exactly as it is for any other command.
//
// At most once per second, Plan also runs a review (review.go), which counts locality
// misses and runs a preemption pass (preemptor.go). Fair shares
// (share.go) are computed only for preemption and for display; granting needs only the
// scheduling order.
//
// # Waiting
//
// Plan does not examine every pending ask. An ask is waiting if it has pending
// containers and is eligible for them (eligibility.go). A waiting ask is runnable while
// it is enqueued in the scheduling order. When a step can do nothing for an ask, it
// dequeues the ask and registers it for the event that could change that result, such
// as resources being freed on a node or usage falling below a limit. The event wakes
// the ask, which makes it runnable again (wait_sets.go).
//
// # Invariants
//
// Every decision is a function of the replicated state alone. The index only saves
// work, so a new leader, which builds it from scratch, makes exactly the decisions
// that the old leader would have made. Code that changes the policy must preserve this:
//
//   - Anything that a decision depends on belongs in fsm.State. There is no clock, I/O,
//     randomness or floating point here, and map order must not affect a decision.
//   - Each reason for dequeuing an ask needs a matching wake-up. A spurious wake-up only
//     costs time, but a missed one is a decision that a new leader makes differently.
//   - A rule that depends on the time needs a timer (timers.go) or a review, so that
//     NextPlanTime reports it.
//   - Each step must make a decision or dequeue an ask, or else Plan does not finish.
//
// TestFailoverDoesNotChangeDecisions checks these by comparing a long-lived scheduler
// with one that keeps losing its index. The tests in pinned_decisions_test.go detect any
// change of policy.
package scheduler
