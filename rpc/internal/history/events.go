// Package history reads the record of what has happened in the cluster: the events in the replicated
// state, and the recently ended containers, which each server keeps in memory.
//
// An event reaches a caller only through an EventFilter, which applies the visibility rules.
package history

import (
	"cmp"
	"context"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/internal/wait"
	"github.com/bobbin-sched/bobbin/raftnode"
	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/rpc/internal/convert"
	"github.com/bobbin-sched/bobbin/rpc/internal/watch"
)

// maxScannedEvents bounds the events that ListEvents examines for one page. It exceeds the page size
// because skipping an event is much cheaper than sending one.
const maxScannedEvents = 10 * convert.MaxPageItems

// ListEvents returns one page of the events that pass filter, newest first. It starts at sequence
// number fromSeq, or at the newest event if that is 0. A limit of 0 means a full page.
func ListEvents(state *fsm.State, filter EventFilter, fromSeq uint64, limit uint32) *api.ListEventsResponse {
	maxEvents := int(min(cmp.Or(limit, convert.MaxPageItems), convert.MaxPageItems))
	response := &api.ListEventsResponse{Latest: state.LastEventSeq()}
	var scannedCount, pageBytes int
	for event := range state.EventsDescendingFrom(cmp.Or(fromSeq, response.Latest)) {
		if scannedCount++; len(response.Events) == maxEvents || scannedCount > maxScannedEvents || pageBytes > convert.MaxPageBytes {
			response.Next = event.Seq
			break
		}
		if event = filter(event); event != nil {
			response.Events, pageBytes = append(response.Events, event), pageBytes+event.SizeVT()
		}
	}
	return response
}

// FollowEvents calls send with the committed events after afterSeq that pass filter, oldest first,
// and waits for more. It returns when send fails or ctx ends.
func FollowEvents(ctx context.Context, node *raftnode.Node, notifier *watch.Notifier, afterSeq uint64, filter EventFilter, send func(*api.EventPage) error) error {
	eventRecorded := wait.NewSignal()
	defer notifier.SubscribeToEvents(eventRecorded)()
	var stopCause error
	for {
		var page *api.EventPage
		node.ReadState(func(state *fsm.State) { page = readPageAfter(state, afterSeq, filter) })
		if page.Next > afterSeq {
			if err := send(page); err != nil {
				return err
			}
			afterSeq = page.Next
			continue
		}
		if stopCause != nil {
			return stopCause
		}
		select {
		case <-eventRecorded:
		case <-ctx.Done():
			stopCause = context.Cause(ctx) // returned once the remaining events have been sent
		}
	}
}

func readPageAfter(state *fsm.State, afterSeq uint64, filter EventFilter) *api.EventPage {
	page := &api.EventPage{Next: afterSeq}
	var scannedCount, pageBytes int
	for event := range state.EventsAfter(afterSeq) {
		if scannedCount++; scannedCount > convert.MaxPageItems || pageBytes > convert.MaxPageBytes {
			break
		}
		page.Next, page.Gap = event.Seq, page.Gap || event.Seq != page.Next+1
		if event = filter(event); event != nil {
			page.Events, pageBytes = append(page.Events, event), pageBytes+event.SizeVT()
		}
	}
	return page
}
