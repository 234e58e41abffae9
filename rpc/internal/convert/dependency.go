package convert

import (
	"fmt"
	"strings"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// ToPendingDependencies describes the apps that app still waits for.
func ToPendingDependencies(state *fsm.State, app *fsm.App) (dependencies []*api.PendingDependency) {
	for _, edge := range state.PendingDependencies(app) {
		dependencies = append(dependencies, &api.PendingDependency{App: uint64(edge.Dependency), State: state.DependencyState(edge), RequiresSuccess: edge.RequiresSuccess})
	}
	return dependencies
}

// ToBlockedAsks returns up to one page of the pending asks of a blocked app, with its dependencies as
// their reason.
func ToBlockedAsks(state *fsm.State, app *fsm.App, dependencies []*api.PendingDependency) (asks []*api.WaitingAsk) {
	reason := "the app is blocked until " + formatDependencies(dependencies)
	for ask := range state.AsksOf(app) {
		if ask.Pending() > 0 && len(asks) < MaxPageItems {
			asks = append(asks, &api.WaitingAsk{Key: ask.Spec.Key, Pending: uint64(ask.Pending()), Resources: ask.Spec.Resources, Reason: reason})
		}
	}
	return asks
}

// formatDependencies returns text such as "app-1 succeeds and app-2 ends".
func formatDependencies(dependencies []*api.PendingDependency) string {
	const maxNamedApps = 3
	var conditions []string
	for _, dependency := range dependencies[:min(len(dependencies), maxNamedApps)] {
		verb := " ends"
		if dependency.State.Ended() {
			verb = " has stopped its tasks"
		} else if dependency.RequiresSuccess {
			verb = " succeeds"
		}
		conditions = append(conditions, spec.FormatApp(dependency.App)+verb)
	}
	text := strings.Join(conditions, " and ")
	if len(dependencies) > maxNamedApps {
		text += fmt.Sprintf(", and waits for %d more", len(dependencies)-maxNamedApps)
	}
	return text
}
