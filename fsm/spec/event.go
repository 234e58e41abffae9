package spec

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// RetainedEvents is the number of events of each kind that the cluster retains.
const RetainedEvents = 10_000

// eventTemplates holds the text of each kind. Events are stored without their text, so rewording a
// template does not change the replicated state.
var eventTemplates = map[Event_Kind]string{
	Event_KIND_LEADER_ELECTED:   "{server} leads, in term {detail}",
	Event_KIND_LEADER_RESIGNED:  "{server} was told to hand over",
	Event_KIND_SERVER_ADDED:     "{server} was added, at {detail}",
	Event_KIND_SERVER_PROMOTED:  "{server} has caught up, and gets a vote",
	Event_KIND_SERVER_REMOVED:   "{server} was removed",
	Event_KIND_CLUSTER_BACKUP:   "a backup was taken from {server}",
	Event_KIND_CLUSTER_RESTORED: "the cluster was started again from a saved state, and has forgotten anything later",
	Event_KIND_QUEUE_APPLIED:    "the queue file was applied as {detail}",
	Event_KIND_CLUSTER_UPGRADED: "every server supports cluster version {detail}, which is now in use",
	Event_KIND_CLUSTER_ROTATION: "a rotation of the certificate authority was {detail}",

	Event_KIND_NODE_JOINED:   "{node} joined with {detail}",
	Event_KIND_NODE_SILENT:   "{node} is silent, and gets no new containers",
	Event_KIND_NODE_LOST:     "{node} is lost",
	Event_KIND_NODE_DRAINING: "{node} is to be empty in {detail} s",
	Event_KIND_NODE_DRAINED:  "{node} is drained",
	Event_KIND_NODE_REOPENED: "{node} is no longer draining",
	Event_KIND_NODE_RESIZED:  "{node} was resized {detail}",
	Event_KIND_NODE_ADDED:    "a certificate was issued for {node}",
	Event_KIND_NODE_REVOKED:  "the certificates of {node} were revoked",

	Event_KIND_NODE_CONFIRMED: "the certificate of {node} with key {detail} was confirmed",
	Event_KIND_USER_CONFIRMED: "the certificate of {user} with key {detail} was confirmed",
	Event_KIND_NODE_UNHEALTHY: "{node} is unhealthy, and gets no new containers: {detail}",
	Event_KIND_NODE_HEALTHY:   "{node} is healthy again",
	Event_KIND_NODE_REMOVED:   "{node} was removed",

	Event_KIND_APP_SUBMITTED:       "{app} of {user} was submitted to {queue}",
	Event_KIND_APP_ENDED:           "{app} of {user} ended: {detail}",
	Event_KIND_APP_KILLED:          "{app} of {user} was killed",
	Event_KIND_APP_ATTACHED:        "{app} of {user} was taken over by another person's master",
	Event_KIND_APP_MOVED:           "{app} of {user} was moved from {detail} to {queue}",
	Event_KIND_CONTAINER_WARNED:    "container {container} of {app} on {node} is to be {detail}",
	Event_KIND_CONTAINER_PREEMPTED: "container {container} of {app} on {node} was taken: {detail}",
	Event_KIND_CONTAINER_EXPIRED:   "container {container} of {app} on {node} was stopped: {detail}",

	Event_KIND_USER_ADDED:   "a certificate was issued to {user}, as {detail}",
	Event_KIND_USER_REVOKED: "the certificates of {user} were revoked, and their apps {detail}",
}

// Text describes the event, without its time or its caller.
func (e *Event) Text() string {
	text := strings.NewReplacer(
		"{server}", e.Server, "{node}", e.Node, "{app}", FormatApp(e.App), "{user}", e.User,
		"{queue}", e.Queue, "{container}", fmt.Sprint(e.Container), "{detail}", e.Detail,
	).Replace(eventTemplates[e.Kind])
	if e.Lost > 0 {
		text += fmt.Sprintf("; containers lost: %d", e.Lost)
	}
	return text
}

// Label returns the kind's display name, such as "node.lost".
func (k Event_Kind) Label() string {
	return strings.ReplaceAll(formatEnumLabel(k.String(), "KIND_"), " ", ".")
}

// EventKinds returns all event kinds in numeric order, which groups related kinds.
func EventKinds() []Event_Kind { return slices.Sorted(maps.Keys(eventTemplates)) }

// ParseEventKinds returns the kinds that text selects: either one label, such as "node.lost", or a
// category, such as "node".
func ParseEventKinds(text string) (kinds []Event_Kind, _ error) {
	var labels []string
	for _, kind := range EventKinds() {
		if labels = append(labels, kind.Label()); strings.HasPrefix(kind.Label()+".", strings.ToLower(strings.TrimSpace(text))+".") {
			kinds = append(kinds, kind)
		}
	}
	if kinds == nil {
		return nil, fmt.Errorf("unknown event kind %.80q; specify a category such as node, or one of: %s", text, strings.Join(labels, ", "))
	}
	return kinds, nil
}
