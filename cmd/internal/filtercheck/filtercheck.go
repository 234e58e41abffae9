// Package filtercheck tells a filter that matches nothing from one that has a misspelled name. A name
// is valid if it exists now, or occurs in a retained event or app, so a deleted queue or a removed
// node can be selected for as long as it has a history.
package filtercheck

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/cmd/internal/cmdutil"
	"github.com/bobbin-sched/bobbin/cmd/internal/output"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// Names holds the values of a command's filter flags. A zero value is not checked.
type Names struct {
	App               uint64
	Node, User, Queue string
}

// Check returns an error if the cluster has no record of one of names. It may read the whole history,
// so call it only after the filter has matched nothing.
func Check(cmd *cobra.Command, c *client.Client, names Names) error {
	ctx := cmd.Context()
	var err error
	if names.App != 0 {
		err = checkApp(ctx, c, names.App)
	}
	if err == nil && names.Node != "" {
		err = checkNode(ctx, c, names.Node)
	}
	if err == nil && names.Queue != "" && names.Queue != spec.Root {
		err = checkQueue(ctx, c, spec.QueuePath(names.Queue))
	}
	if err == nil && names.User != "" {
		err = checkUser(cmd, c, names.User)
	}
	return err
}

func checkApp(ctx context.Context, c *client.Client, id uint64) error {
	if isFound, err := isInHistory(ctx, c, &api.EventFilter{App: id}, nil); isFound || err != nil {
		return err
	}
	_, err := c.Apps.Get(ctx, &api.GetAppRequest{App: id})
	return err
}

func checkNode(ctx context.Context, c *client.Client, name string) error {
	var knownNames []string
	for node, err := range c.ListNodes(ctx) {
		if err != nil || node.Node.Name == name {
			return err
		}
		knownNames = append(knownNames, node.Node.Name)
	}
	if isFound, err := isInHistory(ctx, c, &api.EventFilter{Node: name}, nil); isFound || err != nil {
		return err
	}
	return newUnknownNameError("node", name, cmdutil.FindSimilarName(name, knownNames))
}

func checkQueue(ctx context.Context, c *client.Client, path string) error {
	response, err := c.Queues.List(ctx, &api.ListQueuesRequest{})
	if err != nil || slices.ContainsFunc(response.Queues, func(queue *api.QueueInfo) bool { return queue.Path == path }) {
		return err
	}
	isInQueue := func(app *api.AppInfo) bool { return spec.IsInQueue(app.Queue, path) }
	if isFound, err := isInHistory(ctx, c, &api.EventFilter{Queue: path}, isInQueue); isFound || err != nil {
		return err
	}
	// The common prefix would make any two short names similar.
	knownPaths := output.MapSlice(response.Queues, func(queue *api.QueueInfo) string { return strings.TrimPrefix(queue.Path, spec.Root+".") })
	return newUnknownNameError("queue", path, cmdutil.FindSimilarName(strings.TrimPrefix(path, spec.Root+"."), knownPaths))
}

func checkUser(cmd *cobra.Command, c *client.Client, name string) error {
	ctx := cmd.Context()
	_, config, err := client.FindConfig(cmdutil.ConfigFlag(cmd))
	if err != nil {
		return err
	}
	caller, err := config.Identity()
	if err != nil || caller.Name == name {
		return err
	}
	isOwnedByUser := func(app *api.AppInfo) bool { return app.User == name }
	if isFound, err := isInHistory(ctx, c, &api.EventFilter{User: name}, isOwnedByUser); isFound || err != nil {
		return err
	}
	knownNames := []string{caller.Name}
	for user, err := range c.ListUsers(ctx) {
		if status.Code(err) == codes.PermissionDenied {
			// The name may be valid: only administrators may learn who has never run an app.
			output.PrintNoticef(cmd, "the cluster has no app or event of a user %q; check the name", name)
			return nil
		}
		if err != nil || user.Name == name {
			return err
		}
		knownNames = append(knownNames, user.Name)
	}
	return newUnknownNameError("user", name, cmdutil.FindSimilarName(name, knownNames))
}

// isInHistory reports whether a retained event matches filter, or a retained app satisfies matchesApp,
// which may be nil.
func isInHistory(ctx context.Context, c *client.Client, filter *api.EventFilter, matchesApp func(*api.AppInfo) bool) (bool, error) {
	if events, _, err := c.RecentEvents(ctx, filter, 1); len(events) > 0 || err != nil || matchesApp == nil {
		return len(events) > 0, err
	}
	for app, err := range c.ListApps(ctx, true) {
		if err != nil || matchesApp(app) {
			return err == nil, err
		}
	}
	return false, nil
}

func newUnknownNameError(kind, name, similarName string) error {
	return output.WithCode(output.CodeNotFound, fmt.Errorf("unknown %s %q%s; `bobbin %[1]s list` lists the %[1]ss", kind, name, cmdutil.FormatSuggestion(similarName)))
}
