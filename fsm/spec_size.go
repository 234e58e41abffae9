package fsm

import (
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// specSizeBytes returns the size of the large parts of app: its files, its dependencies, and its master's
// command and environment. Unlike the encoded size, it is the same in every release.
func specSizeBytes(app *spec.App) (bytes int) {
	const dependencyBytes = 128 // about the memory of an edge
	bytes = dependencyBytes * app.DependencyCount()
	for _, file := range app.Files {
		bytes += len(file.Content)
	}
	return bytes + stringsSizeBytes(app.Master.GetTask().GetCommand(), app.Master.GetTask().GetEnv())
}

// askSizeBytes returns the size of ask's command, environment and placement constraints. It returns
// 0 for nil.
func askSizeBytes(ask *spec.Ask) int {
	return stringsSizeBytes(ask.GetTask().GetCommand(), ask.GetTask().GetEnv()) + stringsSizeBytes(ask.GetPrefer(), ask.GetRequire()) +
		stringsSizeBytes(ask.GetPreferRacks(), nil) + stringsSizeBytes(ask.GetAvoid(), nil)
}

func stringsSizeBytes(list []string, pairs map[string]string) (bytes int) {
	const stringOverheadBytes = 16 // a string header, so that empty strings count too
	for _, text := range list {
		bytes += stringOverheadBytes + len(text)
	}
	for name, value := range pairs {
		bytes += 2*stringOverheadBytes + len(name) + len(value)
	}
	return bytes
}
