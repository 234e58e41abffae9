package spec

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// requireCheckErrors requires that newValid returns a valid value, and that each mutation makes
// Check fail with the error text that is its key.
func requireCheckErrors[T interface{ Check() error }](t *testing.T, newValid func() T, mutations map[string]func(T)) {
	t.Helper()
	require.NoError(t, newValid().Check())
	for expectedError, mutate := range mutations {
		value := newValid()
		mutate(value)
		assert.ErrorContains(t, value.Check(), expectedError)
	}
}

func newValidResources() *Resources {
	return &Resources{Cpu: 1000, Memory: MaxAmount, Named: map[string]int64{"example.com/gpu": 1}}
}

func newValidTask() *Task {
	return &Task{Name: "größe", Command: []string{"sh", "-c", "a\nb", ""}, Env: map[string]string{"A": ""}}
}

func newValidAsk() *Ask {
	return &Ask{Key: "k", Total: MaxAskTotal, Resources: newValidResources(), Task: newValidTask()}
}

func TestResourcesCheck(t *testing.T) {
	requireCheckErrors(t, newValidResources, map[string]func(*Resources){
		"cpu is negative: -1":      func(r *Resources) { r.Cpu = -1000 },
		"gpu is negative":          func(r *Resources) { r.Named["gpu"] = -1 << 63 },
		"memory is too large":      func(r *Resources) { r.Memory++ },
		"cpu has its own field":    func(r *Resources) { r.Named["cpu"] = 1 },
		"use memory":               func(r *Resources) { r.Named["ram"] = 1 },
		`resource name "GPU" must`: func(r *Resources) { r.Named["GPU"] = 1 },
		"too many named": func(r *Resources) {
			for i := range MaxNamedResources {
				r.Named[strings.Repeat("r", i+1)] = 1
			}
		},
	})
}

func TestResourcesVectorRoundTrip(t *testing.T) {
	assert.True(t, NewResources(newValidResources().Vector()).EqualVT(newValidResources()))
	assert.True(t, (*Resources)(nil).Vector().IsZero())
}

func TestTaskCheck(t *testing.T) {
	requireCheckErrors(t, newValidTask, map[string]func(*Task){
		"must have a command":          func(task *Task) { task.Command[0] = "" },
		"element 2 of the command":     func(task *Task) { task.Command[1] = "\xff" },
		"contains a NUL byte":          func(task *Task) { task.Env["A"] = "\x00" },
		`"A=B" is not a valid`:         func(task *Task) { task.Env["A=B"] = "" },
		"too many bytes":               func(task *Task) { task.Env["A"] = strings.Repeat("x", MaxTaskBytes) },
		"contains a control character": func(task *Task) { task.Name = "\x1b[2J" },
		"timeout must be between 0 ":   func(task *Task) { task.TimeoutMs = -1 },
	})
}

func TestAskCheck(t *testing.T) {
	require.NoError(t, (&Ask{Key: "k", Total: 3}).Check())
	requireCheckErrors(t, newValidAsk, map[string]func(*Ask){
		"must have a key":              func(a *Ask) { a.Key = "" },
		"not valid UTF-8":              func(a *Ask) { a.Key = "\xff" },
		"exceeds the limit":            func(a *Ask) { a.Total++ },
		"only the total":               func(a *Ask) { a.Resources = nil },
		"nonzero amount of cpu":        func(a *Ask) { a.Resources = &Resources{} },
		"too many avoided nodes":       func(a *Ask) { a.Avoid = make([]string, MaxPlacementNames+1) },
		"one of the preferred":         func(a *Ask) { a.Prefer = []string{"\n"} },
		"label name must not be empty": func(a *Ask) { a.Require = map[string]string{"": "x"} },
		"locality wait must be":        func(a *Ask) { a.LocalityWaitMs = new(int64(MaxDurationMs + 1)) },
		`ask "k": a task must have a `: func(a *Ask) { a.Task = &Task{} },
	})
}

func TestAppCheck(t *testing.T) {
	newValid := func() *App {
		return &App{
			Master: &Master{Resources: newValidResources(), Task: newValidTask()},
			Files:  []*File{{Name: "lib/a"}, {Name: "lib/ab"}},
		}
	}
	requireCheckErrors(t, newValid, map[string]func(*App){
		"too many bytes in the app's name":   func(a *App) { a.Name = strings.Repeat("x", MaxTextBytes+1) },
		"master: a task must have a command": func(a *App) { a.Master.Task = nil },
		"master: a container must request":   func(a *App) { a.Master.Resources = nil },
		"keep_container":                     func(a *App) { a.Master.Task.KeepContainer = true },
		"too many bytes in files":            func(a *App) { a.Files[0].Content = make([]byte, MaxFileBytes+1) },
		"relative path":                      func(a *App) { a.Files[0] = nil },
	})
	for name, expectedError := range map[string]string{
		"../x": "relative path", "/etc/x": "relative path", "a/../../x": "relative path", ".": "relative path",
		"lib": "overwrite", "lib/a": "overwrite", "lib/a/b": "overwrite",
	} {
		app := newValid()
		app.Files = append(app.Files, &File{Name: name})
		assert.ErrorContains(t, app.Check(), expectedError, name)
	}
}

func TestUpdateCheck(t *testing.T) {
	newValid := func() *Update { return &Update{Asks: []*Ask{newValidAsk()}, Starts: []*Start{{Task: newValidTask()}}} }
	requireCheckErrors(t, newValid, map[string]func(*Update){
		"bytes in a checkpoint": func(u *Update) { u.Checkpoint = make([]byte, MaxCheckpointBytes+1) },
		"bytes in one update":   func(u *Update) { u.Finish = &Finish{Message: strings.Repeat("x", MaxUpdateBytes)} },
		"must have a key":       func(u *Update) { u.Asks[0] = nil },
		"must have a command":   func(u *Update) { u.Starts[0] = nil },
	})
}

func TestNodeCheck(t *testing.T) {
	requireCheckErrors(t, func() *Node { return &Node{Name: "w1.example.com"} }, map[string]func(*Node){
		`node name "../w"`:   func(n *Node) { n.Name = "../w" },
		`node name "w\n"`:    func(n *Node) { n.Name = "w\n" },
		"rack":               func(n *Node) { n.Rack = "\a" },
		"label value":        func(n *Node) { n.Labels = map[string]string{"a": "\xff"} },
		"memory is negative": func(n *Node) { n.Capacity = &Resources{Memory: -1} },
	})
}

func TestNilValueIsRejected(t *testing.T) {
	for _, missing := range []interface{ Check() error }{(*App)(nil), (*Ask)(nil), (*Task)(nil), (*Update)(nil), (*Node)(nil), (*Config)(nil)} {
		assert.Error(t, missing.Check(), "%T", missing)
	}
}
