package client

import (
	"context"
	"iter"

	"google.golang.org/grpc/status"

	"github.com/bobbin-sched/bobbin/rpc/api"
)

// ListPendingCertificates iterates over the suspended certificates that nodes, or else users, have
// presented to the leader since a restore. It is paginated like [Client.ListApps].
func (c *Client) ListPendingCertificates(ctx context.Context, isNode bool) iter.Seq2[*api.PendingCertificate, error] {
	return iteratePages(func(pageToken string) ([]*api.PendingCertificate, string, error) {
		response, err := c.Suspensions.ListPending(ctx, &api.ListPendingRequest{Node: isNode, Page: pageToken})
		return response.GetCertificates(), response.GetNext(), err
	})
}

// reportSuspension passes err to Options.OnSuspended if it reports a suspended certificate.
func (c *Client) reportSuspension(err error) {
	for _, detail := range status.Convert(err).Details() {
		if _, isSuspended := detail.(*api.PendingCertificate); isSuspended && c.options.OnSuspended != nil {
			c.options.OnSuspended(toClientError(err))
		}
	}
}
