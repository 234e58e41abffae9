package spec

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOnlyTheJobMasterCanBeOverhead(t *testing.T) {
	newApp := func() *App {
		return &App{Master: &Master{
			Overhead: true, Resources: &Resources{Memory: MaxOverheadMemory},
			Task: &Task{Command: []string{"bobbin", JobMasterCommand, "--", "train"}, Env: map[string]string{"BOBBIN_JOB": "{}"}},
		}}
	}
	require.NoError(t, newApp().Check())
	for name, modify := range map[string]func(*Master){
		"another program":    func(m *Master) { m.Task.Command[0] = "./bobbin" },
		"another subcommand": func(m *Master) { m.Task.Command[1] = "agent" },
		"a short command":    func(m *Master) { m.Task.Command = []string{"bobbin"} },
		"another variable":   func(m *Master) { m.Task.Env["PATH"] = "." },
		"another field":      func(m *Master) { m.Task.TimeoutMs = 1 },
		"more memory":        func(m *Master) { m.Resources.Memory++ },
		"cpu":                func(m *Master) { m.Resources.Cpu = 1 },
		"a gpu":              func(m *Master) { m.Resources.Named = map[string]int64{"gpu": 1} },
	} {
		app := newApp()
		modify(app.Master)
		require.ErrorContains(t, app.Check(), "overhead can be set only", name)
	}
}
