// Package stream serves the two long-lived bidirectional streams: Apps.Attach for masters and
// Agents.Join for agents.
//
// The server buffers no events. Each stream has a cursor that records what the client has been sent,
// and sends the difference between that cursor and the committed state. Any leader can therefore
// resume a stream, and a slow client uses no extra memory.
//
// These loops dominate the leader's CPU time under load, so they reuse their message buffers and wait
// on a single wait.Signal instead of a select.
package stream

import (
	"github.com/hashicorp/go-hclog"

	"github.com/bobbin-sched/bobbin/raftnode"
	"github.com/bobbin-sched/bobbin/rpc/internal/leader"
	"github.com/bobbin-sched/bobbin/rpc/internal/watch"
)

// A Handler serves the master and agent streams of one server.
type Handler struct {
	Node     *raftnode.Node
	Leaders  *leader.Manager
	Notifier *watch.Notifier
	Logger   hclog.Logger
}
