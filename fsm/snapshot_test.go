package fsm_test

import (
	"bytes"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

func TestSnapshotStoresSharedTaskOnce(t *testing.T) {
	const taskBytes = 30_000
	h := newHarness(t)
	app := h.startApp(&spec.App{Queue: "default"})
	h.mustExecute(attachCommand(app, "session", false))
	// The ask changes, so the task and size of its first containers differ from its current ones.
	for version, letter := range []string{"a", "b"} {
		largeTask := &spec.Task{Command: []string{strings.Repeat(letter, taskBytes)}}
		h.mustExecute(h.askCommand(app, &spec.Ask{Key: "k", Total: 100, Resources: &spec.Resources{Cpu: 10 + int64(version)}, Task: largeTask}))
		for range 20 {
			h.mustExecute(h.grantCommand(app, "k", 1))
		}
	}
	var saved bytes.Buffer
	require.NoError(t, h.Save(&saved))
	require.Less(t, saved.Len(), 4*taskBytes)

	loaded, err := fsm.Load(&saved)
	require.NoError(t, err)
	tasks := map[*spec.Task]bool{}
	for c := range loaded.ContainersAfter(loaded.App(app), 0) {
		original, _ := h.Container(h.App(app), c.ID)
		require.True(t, original.Task.EqualVT(c.Task) && original.Size.Equal(c.Size))
		tasks[c.Task] = true
	}
	require.Len(t, tasks, 2)
}
