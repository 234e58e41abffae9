package runcmd

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/client/job"
	"github.com/bobbin-sched/bobbin/cmd/internal/cmdutil"
	"github.com/bobbin-sched/bobbin/cmd/internal/output"
	"github.com/bobbin-sched/bobbin/cmd/internal/taskoutput"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// applyInteractive applies --interactive and --tty to jobSpec. job.Job.Check rejects several tasks and
// retries.
func (f *runFlags) applyInteractive(jobSpec *job.Job) error {
	switch {
	case !f.interactive && !f.tty:
		return nil
	case f.detach:
		return errors.New("--interactive and --tty cannot be used with --detach, which leaves no process to read standard input; send data with --file")
	case f.flagSet.Changed("each"):
		return errors.New("--interactive and --tty cannot be used with --each, because they run one task")
	case f.tty && f.prefixLines:
		return errors.New("--prefix cannot be used with --tty, whose output is not in lines")
	}
	task := jobSpec.Task
	task.Interactive, jobSpec.Console = true, &job.Console{Input: os.Stdin}
	if f.tty {
		task.Terminal = getWindowSize()
		if _, isSet := task.Env["TERM"]; !isSet {
			task.Env["TERM"] = cmp.Or(os.Getenv("TERM"), "xterm")
		}
	}
	return nil
}

// runInteractiveJob is like running the command locally: once the task has started, it prints only the
// task's output, and it exits with the task's status.
func runInteractiveJob(ctx context.Context, cmd *cobra.Command, c *client.Client, jobSpec *job.Job, display *taskoutput.Display, taskStdout io.Writer) error {
	// SIGQUIT would otherwise end the process with the terminal in raw mode.
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGQUIT)
	defer stop()
	ctx, interrupt := context.WithCancel(ctx)
	defer interrupt()

	console := &interactiveConsole{Display: display, ctx: ctx, input: jobSpec.Console.Input}
	if jobSpec.Task.Terminal != nil {
		console.rawOutput, console.terminal = taskStdout, &localTerminal{}
		jobSpec.Console.WindowSizes = watchWindowSize(ctx)
		if output.IsTerminal(os.Stdin) {
			console.input = &escapeReader{reader: console.input, onEscape: interrupt}
		}
		// The mode is restored at once, because a second signal ends the process, and so that Ctrl-C can send one.
		context.AfterFunc(ctx, console.terminal.restoreMode)
		defer console.terminal.restoreMode()
	}
	jobSpec.Console.Input = console

	summary, err := job.Run(ctx, c, jobSpec, console)
	if summary == nil {
		return err
	}
	err = cmp.Or(err, display.Close(), output.Print(cmd, summary, func(io.Writer) error { return nil }))
	if err != nil && output.IsJSON(cmd) {
		display.EndLine() // a JSON error must have a line to itself
	}
	return output.WithCode(output.CodeAppFailed, toTaskStatusError(summary, err, output.IsJSON(cmd)))
}

// toTaskStatusError gives jobErr the exit status that a shell would report for the task, if it failed.
// A task's own exit needs no message, unless the caller asked for JSON.
func toTaskStatusError(summary *job.Summary, jobErr error, isJSON bool) error {
	if len(summary.Failures) == 0 {
		return jobErr
	}
	failure := summary.Failures[0]
	exitStatus := int(failure.ExitCode)
	if failure.Signal != 0 {
		exitStatus = 128 + int(failure.Signal)
	}
	if exitStatus == 0 {
		return errors.New(failure.String())
	}
	isOwnExit := failure.Reason == (&spec.Exit{Code: failure.ExitCode}).Describe()
	return &cmdutil.StatusError{Status: exitStatus, Err: errors.New(failure.String()), IsSilent: isOwnExit && !isJSON}
}

// An interactiveConsole is the job's Display and input. It enters raw mode only once the task has
// started, so that Ctrl-C still cancels a job that is waiting.
type interactiveConsole struct {
	*taskoutput.Display
	ctx        context.Context // ends on an interrupt
	input      io.Reader
	terminal   *localTerminal // nil without --tty
	rawOutput  io.Writer      // with --tty, where output goes with its control sequences intact
	hasStarted atomic.Bool
}

func (c *interactiveConsole) handleTaskStart() {
	c.hasStarted.Store(true)
	if c.terminal != nil {
		c.terminal.enterRawMode()
	}
}

func (c *interactiveConsole) Read(buffer []byte) (int, error) {
	c.handleTaskStart()
	return c.input.Read(buffer)
}

func (c *interactiveConsole) ShowOutput(page *api.LogsResponse) error {
	c.handleTaskStart()
	if c.rawOutput == nil {
		return c.Display.ShowOutput(page)
	}
	err := c.Display.ShowOutput(&api.LogsResponse{Node: page.Node, Gap: page.Gap})
	for _, chunk := range page.Output {
		if err == nil {
			_, err = c.rawOutput.Write(chunk.Data)
		}
	}
	return err
}

func (c *interactiveConsole) ShowNote(text string) {
	if !c.hasStarted.Load() || c.ctx.Err() != nil {
		c.Display.ShowNote(text)
	}
}

func (*interactiveConsole) ShowProgress(job.Progress) {}
