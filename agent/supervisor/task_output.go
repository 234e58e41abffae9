package supervisor

import (
	"cmp"

	"github.com/bobbin-sched/bobbin/agent/internal/process"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// startWithPipes starts command with a pipe to the journal for each of stdout and stderr.
func (t *task) startWithPipes(command process.Command) (*process.Process, []*pipeReader, error) {
	stdout, stdoutReader, err := startPipeReader(func(data []byte) { t.writeOutput(data, false) }, t.Interactive)
	if err != nil {
		return nil, nil, err
	}
	defer func() { _ = stdout.Close() }()
	stderr, stderrReader, err := startPipeReader(func(data []byte) { t.writeOutput(data, true) }, t.Interactive)
	if err != nil {
		return nil, nil, err
	}
	defer func() { _ = stderr.Close() }()
	p, err := t.supervisor.parent.Start(FormatTaskID(t.ID), command, stdout, stderr)
	return p, []*pipeReader{stdoutReader, stderrReader}, err
}

// writeOutput appends data to the journal, notifies the agent, and updates outputTail. It then blocks
// while an interactive task is over its output limit.
func (t *task) writeOutput(data []byte, stderr bool) {
	err := t.supervisor.journal.Append(t.ID.App, &api.Output{Container: t.ID.Container, Task: t.Name, Stderr: stderr, Data: data})
	t.supervisor.updates.addOutput(t.ID.App)

	t.mu.Lock()
	t.outputErr = cmp.Or(t.outputErr, err)
	t.outputTail = append(t.outputTail, data[max(0, len(data)-spec.MaxMessageBytes):]...)
	t.outputTail = t.outputTail[max(0, len(t.outputTail)-spec.MaxMessageBytes):]
	t.mu.Unlock()

	if t.Interactive && err == nil { // the client cannot count what was not stored
		t.interaction.throttleOutput(len(data))
	}
}

// finishOutput stores the rest of the output of a task whose processes have exited, and the end of any
// unterminated line, for which a client may be waiting.
func (t *task) finishOutput(readers []*pipeReader) {
	if t.Interactive {
		defer t.interaction.close()
		t.interaction.removeOutputLimit()
	}
	for _, reader := range readers {
		reader.drain()
	}
	if len(t.outputTail) == 0 {
		if t.MarkEmptyOutput {
			_ = t.supervisor.journal.Append(t.ID.App, &api.Output{Container: t.ID.Container, Task: t.Name}) // no output is lost
		}
		return
	}
	for _, stderr := range []bool{false, true} {
		end := &api.Output{Container: t.ID.Container, Task: t.Name, Stderr: stderr, End: true}
		t.outputErr = cmp.Or(t.outputErr, t.supervisor.journal.Append(t.ID.App, end))
	}
	t.supervisor.updates.addOutput(t.ID.App)
}
