package client

import (
	"context"
	"slices"

	"google.golang.org/grpc"

	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// RecentEvents returns the last limit events that match filter, oldest first. A nil filter matches
// every event. Pass latestSeq to [Client.FollowEvents] to continue with the events after these.
func (c *Client) RecentEvents(ctx context.Context, filter *api.EventFilter, limit int) (events []*spec.Event, latestSeq uint64, _ error) {
	request := &api.ListEventsRequest{Filter: filter}
	for {
		request.Limit = uint32(min(max(limit-len(events), 1), spec.RetainedEvents))
		response, err := api.NewEventsClient(leaderConn{c}).List(ctx, request)
		if err != nil {
			return nil, 0, err
		}
		if request.Page == 0 {
			latestSeq = response.Latest
		}
		events, request.Page = append(events, response.Events...), response.Next
		if len(events) >= limit || request.Page == 0 {
			events = events[:min(max(limit, 0), len(events))]
			slices.Reverse(events)
			return events, latestSeq, nil
		}
	}
}

// FollowEvents calls handle with pages of the events that match filter and whose sequence number is
// greater than afterSeq. It delivers each event exactly once and in order, across failovers. If the
// cluster discarded events before they were read, the page reports it. FollowEvents returns when
// ctx ends, or with the first error from handle.
func (c *Client) FollowEvents(ctx context.Context, filter *api.EventFilter, afterSeq uint64, handle func(*api.EventPage) error) error {
	if _, err := c.waitForLeader(ctx, c.options.CallTimeout); err != nil {
		return err
	}
	return c.retryOnLeader(ctx, c.options.StreamTimeout, func(ctx context.Context, conn *grpc.ClientConn) error {
		stream, err := api.NewEventsClient(conn).Follow(ctx, &api.FollowEventsRequest{Filter: filter, After: afterSeq})
		for err == nil {
			var page *api.EventPage
			if page, err = stream.Recv(); err == nil {
				afterSeq = page.Next
				err = handle(page)
			}
		}
		return err
	})
}
