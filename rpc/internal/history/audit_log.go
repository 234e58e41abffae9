package history

import (
	"context"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/bobbin-sched/bobbin/raftnode"
	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/rpc/identity"
	"github.com/bobbin-sched/bobbin/rpc/internal/watch"
)

// WriteAuditLog logs every change that a user makes, and its author, regardless of logger's level.
// It starts at the first event that this process applies, and returns when ctx ends.
func WriteAuditLog(ctx context.Context, node *raftnode.Node, notifier *watch.Notifier, logger hclog.Logger) {
	auditLogger := logger.Named("audit")
	auditLogger.SetLevel(hclog.Info)
	firstSeq, err := notifier.AwaitFirstEvent(ctx)
	if err != nil {
		return
	}
	filter, _ := NewEventFilter(identity.Identity{Role: identity.Admin}, &api.EventFilter{Changes: true}) // the criteria are valid
	_ = FollowEvents(ctx, node, notifier, firstSeq-1, filter, func(page *api.EventPage) error {
		for _, event := range page.Events {
			timestamp := time.UnixMilli(event.UnixMs).UTC().Format(time.RFC3339Nano)
			auditLogger.Info(event.Text(), "by", event.By, "kind", event.Kind.Label(), "seq", event.Seq, "at", timestamp)
		}
		return nil
	})
}
