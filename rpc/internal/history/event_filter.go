package history

import (
	"cmp"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

// An EventFilter returns an event as it should be shown, possibly redacted, or nil to omit it.
type EventFilter func(*spec.Event) *spec.Event

// NewEventFilter returns a filter for the events that viewer may see and that match criteria, which
// may be nil. Events are redacted before they are matched, so criteria cannot probe hidden fields.
func NewEventFilter(viewer identity.Identity, criteria *api.EventFilter) (EventFilter, error) {
	const maxNameBytes = spec.MaxQueueDepth * spec.MaxTextBytes
	criteria = cmp.Or(criteria, &api.EventFilter{})
	if maxKinds := len(spec.Event_Kind_name); len(criteria.Kinds) > maxKinds || max(len(criteria.Node), len(criteria.User), len(criteria.Queue)) > maxNameBytes {
		return nil, status.Errorf(codes.InvalidArgument, "the event filter has more than %d kinds, or a node, user or queue name longer than %d bytes", maxKinds, maxNameBytes)
	}
	return func(event *spec.Event) *spec.Event {
		switch event = redactEvent(event, viewer); {
		case event == nil,
			event.UnixMs < criteria.SinceUnixMs,
			criteria.Changes && event.By == "",
			len(criteria.Kinds) > 0 && !slices.Contains(criteria.Kinds, event.Kind),
			criteria.App != 0 && criteria.App != event.App,
			criteria.Node != "" && criteria.Node != event.Node,
			criteria.User != "" && criteria.User != event.User && criteria.User != event.By,
			criteria.Queue != "" && !spec.IsInQueue(event.Queue, criteria.Queue):
			return nil
		}
		return event
	}, nil
}

// publicChangeKinds are the user-made changes whose effects every user can observe through other RPCs.
var publicChangeKinds = []spec.Event_Kind{
	spec.Event_KIND_LEADER_RESIGNED, spec.Event_KIND_SERVER_ADDED, spec.Event_KIND_SERVER_REMOVED, spec.Event_KIND_QUEUE_APPLIED,
	spec.Event_KIND_NODE_DRAINING, spec.Event_KIND_NODE_REOPENED, spec.Event_KIND_NODE_RESIZED,
	spec.Event_KIND_APP_KILLED, spec.Event_KIND_APP_MOVED,
}

// redactEvent returns what viewer may see of event, or nil. The author of a change, event.By, is
// visible only to administrators, to the author, and to the owner of the affected app.
func redactEvent(event *spec.Event, viewer identity.Identity) *spec.Event {
	switch {
	case viewer.Role == identity.Admin, event.By == "":
		return event
	case !slices.Contains(publicChangeKinds, event.Kind):
		return nil
	case event.By == viewer.Name, event.User == viewer.Name:
		return event
	}
	event = event.CloneVT()
	event.By = ""
	return event
}
