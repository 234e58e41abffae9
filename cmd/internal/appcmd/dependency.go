package appcmd

import (
	"github.com/bobbin-sched/bobbin/cmd/internal/output"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// A dependencyReport describes an app that another app still waits for.
type dependencyReport struct {
	App             string `json:"app"`
	State           string `json:"state"`
	RequiresSuccess bool   `json:"requires_success"`
}

func newDependencyReport(dependency *api.PendingDependency) dependencyReport {
	return dependencyReport{spec.FormatApp(dependency.App), dependency.State.Label(), dependency.RequiresSuccess}
}

func addDependencySection(table *output.Table, dependencies []dependencyReport) {
	table.StartSection("WAITS FOR", "TO", "STATE")
	isStarted := func(dependency dependencyReport) bool {
		return dependency.State != spec.AppState_APP_STATE_QUEUED.Label()
	}
	addTruncatedRows(table, dependencies, isStarted, func(dependency dependencyReport) {
		condition := "end"
		if dependency.RequiresSuccess {
			condition = "succeed"
		}
		table.AddRow(dependency.App, condition, dependency.State)
	})
}
