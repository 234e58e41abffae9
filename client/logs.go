package client

import (
	"context"
	"errors"
	"io"

	"google.golang.org/grpc"

	"github.com/bobbin-sched/bobbin/rpc/api"
)

// StreamLogs calls handle with each page of the task output that request selects. It delivers each
// node's pages exactly once and in order, across failovers, and stops at the first error from
// handle.
func (c *Client) StreamLogs(ctx context.Context, request *api.LogsRequest, handle func(*api.LogsResponse) error) error {
	if _, err := c.waitForLeader(ctx, c.options.CallTimeout); err != nil {
		return err
	}
	request = request.CloneVT()
	if request.Offsets == nil {
		request.Offsets = map[string]uint64{}
	}
	return c.retryOnLeader(ctx, c.options.StreamTimeout, func(ctx context.Context, conn *grpc.ClientConn) error {
		stream, err := api.NewAppsClient(conn).Logs(ctx, request)
		for err == nil {
			var page *api.LogsResponse
			if page, err = stream.Recv(); errors.Is(err, io.EOF) {
				return nil
			} else if err == nil {
				request.Offsets[page.Node] = page.Next
				err = handle(page)
			}
		}
		return err
	})
}
