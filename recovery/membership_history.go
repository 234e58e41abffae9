package recovery

import (
	"slices"

	"github.com/bobbin-sched/bobbin/deploy"
	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

// readMembershipHistory returns the changes of membership that state records. Every backup format has
// them, as events and retired names.
func readMembershipHistory(state *fsm.State) deploy.MembershipHistory {
	history := deploy.MembershipHistory{Retired: state.RetiredServers()}
	for event := range state.EventsAfter(0) {
		switch event.Kind {
		case spec.Event_KIND_CLUSTER_RESTORED:
			history.Added = nil // those servers belonged to an earlier cluster
		case spec.Event_KIND_SERVER_ADDED:
			// An addition that failed after its event was committed may have been repeated.
			history.Added = slices.DeleteFunc(history.Added, func(server identity.Member) bool { return server.Name == event.Server })
			history.Added = append(history.Added, identity.Member{Name: event.Server, Address: event.Detail})
		}
	}
	return history
}
