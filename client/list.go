package client

import (
	"context"
	"iter"

	"github.com/bobbin-sched/bobbin/rpc/api"
)

// ListApps iterates over the queued and running apps, newest first. If includeEnded is true, it
// also yields apps that have ended.
//
// Like the other List methods, it fetches one page at a time as the iteration advances, so the
// result is not a consistent snapshot. The iteration stops after the first error.
func (c *Client) ListApps(ctx context.Context, includeEnded bool) iter.Seq2[*api.AppInfo, error] {
	return iteratePages(func(pageToken uint64) ([]*api.AppInfo, uint64, error) {
		response, err := c.Apps.List(ctx, &api.ListAppsRequest{Ended: includeEnded, Page: pageToken})
		return response.GetApps(), response.GetNext(), err
	})
}

// ListContainers iterates over an app's live containers, oldest first. It is paginated like
// [Client.ListApps].
func (c *Client) ListContainers(ctx context.Context, appID uint64) iter.Seq2[*api.Container, error] {
	return iteratePages(func(pageToken uint64) ([]*api.Container, uint64, error) {
		response, err := c.Apps.ListContainers(ctx, &api.ListContainersRequest{App: appID, Page: pageToken})
		return response.GetContainers(), response.GetNext(), err
	})
}

// ListNodes iterates over the nodes in name order. It is paginated like [Client.ListApps].
func (c *Client) ListNodes(ctx context.Context) iter.Seq2[*api.NodeInfo, error] {
	return iteratePages(func(pageToken string) ([]*api.NodeInfo, string, error) {
		response, err := c.Nodes.List(ctx, &api.ListNodesRequest{Page: pageToken})
		return response.GetNodes(), response.GetNext(), err
	})
}

// ListNodes is [Client.ListNodes] with the master's client.
func (m *Master) ListNodes(ctx context.Context) iter.Seq2[*api.NodeInfo, error] {
	return m.client.ListNodes(ctx)
}

// ListUsers iterates over the users that have been added or revoked, in name order. It is paginated
// like [Client.ListApps].
func (c *Client) ListUsers(ctx context.Context) iter.Seq2[*api.UserInfo, error] {
	return iteratePages(func(pageToken string) ([]*api.UserInfo, string, error) {
		response, err := c.Identities.ListUsers(ctx, &api.ListUsersRequest{Page: pageToken})
		return response.GetUsers(), response.GetNext(), err
	})
}

// Collect returns all the items of a List method's iterator, or nil and the first error.
func Collect[T any](seq iter.Seq2[T, error]) (items []T, _ error) {
	for item, err := range seq {
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	return items, nil
}

// iteratePages returns an iterator over the items of the pages that fetchPage returns. The zero
// Token requests the first page and, as nextToken, marks the last.
func iteratePages[T any, Token comparable](fetchPage func(Token) (items []*T, nextToken Token, err error)) iter.Seq2[*T, error] {
	return func(yield func(*T, error) bool) {
		var token, zeroToken Token
		for {
			items, nextToken, err := fetchPage(token)
			if err != nil {
				yield(nil, err)
				return
			}
			for _, item := range items {
				if !yield(item, nil) {
					return
				}
			}
			if token = nextToken; token == zeroToken {
				return
			}
		}
	}
}
