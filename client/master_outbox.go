package client

import (
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

const (
	// updateSizeThreshold is the size in bytes above which an update accepts no more changes. This
	// size plus the largest single change stays under spec.MaxUpdateBytes.
	updateSizeThreshold = 256 << 10
	// maxUpdatesInFlight limits the updates that are sent but unconfirmed. Changes made while the
	// limit is reached are batched into the next update, so a busy master sends few, large updates.
	maxUpdatesInFlight = 2
)

// An outbox batches a master's changes into numbered updates, and keeps each update until the
// leader confirms it so that it can be resent after a failover. Master.mu guards it.
type outbox struct {
	unconfirmed     []*spec.Update // oldest first
	sentCount       int            // how many of unconfirmed were sent on the current stream
	openUpdate      *spec.Update   // the last of unconfirmed if it was never sent, otherwise nil
	openUpdateBytes int            // estimated encoded size of openUpdate
	lastSeq         uint64         // sequence number of the newest update
	confirmedSeq    uint64         // sequence number of the newest confirmed update
	queuedAckSeq    uint64         // the newest report that any update acknowledges
	pendingAckSeq   uint64         // the newest report that the next update must acknowledge
}

// prepareUpdate returns the update to which a change of changeBytes must be added, creating one if
// needed. It adds any pending acknowledgment to that update.
func (o *outbox) prepareUpdate(changeBytes int) *spec.Update {
	if o.openUpdate == nil || o.openUpdateBytes > updateSizeThreshold {
		o.lastSeq++
		o.openUpdate, o.openUpdateBytes = &spec.Update{Seq: o.lastSeq}, 0
		o.unconfirmed = append(o.unconfirmed, o.openUpdate)
	}
	if o.pendingAckSeq > o.queuedAckSeq {
		o.openUpdate.Acknowledge, o.queuedAckSeq = o.pendingAckSeq, o.pendingAckSeq
	}
	const framingBytes = 16
	o.openUpdateBytes += changeBytes + framingBytes
	return o.openUpdate
}

func (o *outbox) addAsk(ask *spec.Ask) {
	update := o.prepareUpdate(ask.SizeVT())
	update.Asks = append(update.Asks, ask)
}

func (o *outbox) addStart(containerID uint64, task *spec.Task) {
	update := o.prepareUpdate(task.SizeVT())
	update.Starts = append(update.Starts, &spec.Start{Container: containerID, Task: task})
}

func (o *outbox) addRelease(containerID uint64) {
	update := o.prepareUpdate(0)
	update.Releases = append(update.Releases, containerID)
}

// addCheckpoint puts checkpoint and the acknowledgment of reportSeq in the same update, replacing
// any checkpoint that the update already has.
func (o *outbox) addCheckpoint(reportSeq uint64, checkpoint []byte) {
	o.deferAck(reportSeq)
	update := o.prepareUpdate(0)
	o.openUpdateBytes += len(checkpoint) - len(update.Checkpoint)
	update.Checkpoint = checkpoint
}

func (o *outbox) addFinish(finish *spec.Finish) {
	if update := o.prepareUpdate(finish.SizeVT()); update.Finish == nil {
		update.Finish = finish
	}
}

// deferAck makes the next update acknowledge the reports up to reportSeq. It returns true if an
// acknowledgment is now pending and none was before.
func (o *outbox) deferAck(reportSeq uint64) (newlyPending bool) {
	newlyPending = o.pendingAckSeq <= o.queuedAckSeq && reportSeq > o.queuedAckSeq
	o.pendingAckSeq = reportSeq
	return newlyPending
}

// flushAck queues an update that acknowledges the reports up to pendingAckSeq, unless one does.
func (o *outbox) flushAck() {
	if o.pendingAckSeq > o.queuedAckSeq {
		o.prepareUpdate(0)
	}
}

func (o *outbox) canSend() bool { return o.sentCount < min(len(o.unconfirmed), maxUpdatesInFlight) }

// takeUpdate marks the next update as sent and returns it, or returns nil if canSend is false.
func (o *outbox) takeUpdate() *spec.Update {
	if !o.canSend() {
		return nil
	}
	update := o.unconfirmed[o.sentCount]
	o.sentCount++
	if update == o.openUpdate {
		o.openUpdate = nil
	}
	return update
}

// markAllUnsent makes takeUpdate restart from the oldest unconfirmed update, for a new stream.
func (o *outbox) markAllUnsent() { o.sentCount = 0 }

// confirmThrough discards the updates whose sequence numbers are at most seq.
func (o *outbox) confirmThrough(seq uint64) {
	for len(o.unconfirmed) > 0 && o.unconfirmed[0].Seq <= seq {
		o.confirmedSeq = o.unconfirmed[0].Seq
		o.unconfirmed[0] = nil
		o.unconfirmed, o.sentCount = o.unconfirmed[1:], max(o.sentCount-1, 0)
	}
}
