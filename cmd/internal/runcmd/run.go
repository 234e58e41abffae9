// Package runcmd implements "bobbin run", which builds a job.Job from its flags and runs it, and the
// hidden "run-master", which is the application master of a detached job. The job is validated
// before the command connects to the cluster.
package runcmd

import (
	"cmp"
	"errors"
	"io"
	"os/signal"
	"syscall"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/client/job"
	"github.com/bobbin-sched/bobbin/cmd/internal/cmdutil"
	"github.com/bobbin-sched/bobbin/cmd/internal/output"
	"github.com/bobbin-sched/bobbin/cmd/internal/taskoutput"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// NewCommand returns the "run" command.
func NewCommand() *cobra.Command {
	var flags runFlags
	cmd := output.AddFormatFlag(&cobra.Command{
		Use:   "run [flags] -- COMMAND [ARGUMENT...]",
		Short: "Submit a job that runs a command as one or many tasks",
		Long: `Run a command as N tasks, like a job array, and show their output and progress.

Each task has its own working directory, and the environment variables
BOBBIN_TASK_INDEX (from 0), BOBBIN_TASK_COUNT and BOBBIN_NODE. The command is executed
directly, without a shell. With --each, there is one task per line of a file. The line
replaces the argument {}, or else is appended as the last argument, and is also in
BOBBIN_TASK_INPUT.

A preempted task is rerun, as is a lost one until its fifth loss. Retries avoid the
nodes where tasks fail. A task that fails, or runs for the whole of its --timeout or
--time-limit, is retried only with --retries.
With --gang, each rerun or retry stops and restarts all the tasks.
The exit status is 0 only if every task succeeded. Ctrl-C stops all the tasks.

Tasks get no standard input. With --interactive, one task gets that of this command,
which then exits with the task's status. --tty also gives it a terminal; type Enter,
~ and . to kill it.

With -o json, standard output contains only the summary, and the tasks' output goes
to standard error.`,
		Example: `  bobbin run -n 4 -- sh -c 'echo task $BOBBIN_TASK_INDEX on $BOBBIN_NODE'
  bobbin run -n 500 --cpu 2 --memory 4GiB --retries 2 --file render.sh -- ./render.sh
  bobbin run --each files.txt --parallel 50 --failed again.txt -- gzip -k {}
  bobbin run -n 8 --gang --resources gpu=1 --require zone=east -- python3 train.py
  bobbin run --tty --cwd . -- bash
  bobbin app wait $(bobbin run --detach -n 1000 -- sleep 10)`,
		RunE: func(cmd *cobra.Command, args []string) error {
			jobSpec, err := flags.buildJob(args)
			if err != nil {
				return output.WithCode(output.CodeUsage, err)
			}
			warnIfInputsAreLocalPaths(cmd.ErrOrStderr(), jobSpec)
			// The file starts with every line, so that it loses none if this process ends without a summary.
			if flags.failedInputsPath != "" {
				if err := writeFailedInputs(flags.failedInputsPath, jobSpec, nil); err != nil {
					return err
				}
			}
			defer flags.warnIfStdinIsIgnored(cmd)()
			return cmdutil.WithClient(func(cmd *cobra.Command, c *client.Client, _ []string) error {
				if err := checkRequirements(cmd, c, jobSpec.Ask, flags.waitsForNodes); err != nil {
					return err
				}
				if flags.detach {
					return submitDetachedJob(cmd, c, jobSpec)
				}
				return runForegroundJob(cmd, c, jobSpec, &flags)
			})(cmd, args)
		},
	})
	flags.register(cmd.Flags())
	return cmd
}

// runForegroundJob runs the job's application master in this process, and prints its summary.
func runForegroundJob(cmd *cobra.Command, c *client.Client, jobSpec *job.Job, flags *runFlags) error {
	// By default SIGPIPE and SIGHUP terminate the process, which would leave the tasks running.
	// SIGHUP stays ignored under nohup.
	signal.Ignore(syscall.SIGPIPE)
	ctx := cmd.Context()
	if !signal.Ignored(syscall.SIGHUP) {
		var stop func()
		ctx, stop = signal.NotifyContext(ctx, syscall.SIGHUP)
		defer stop()
	}

	taskStdout := cmd.OutOrStdout()
	if output.IsJSON(cmd) {
		taskStdout = cmd.ErrOrStderr()
	}
	display := taskoutput.NewDisplay(taskStdout, cmd.ErrOrStderr(), taskoutput.Options{Sequential: jobSpec.IsSequential(), PrefixTask: flags.prefixLines})
	if jobSpec.Task.Interactive {
		return runInteractiveJob(ctx, cmd, c, jobSpec, display, taskStdout)
	}
	summary, jobErr := job.Run(ctx, c, jobSpec, display)
	if summary == nil {
		return jobErr
	}
	closeErr := display.Close()
	var rerunFlag string
	if flags.failedInputsPath != "" {
		if err := writeFailedInputs(flags.failedInputsPath, jobSpec, summary); err != nil {
			jobErr = errors.Join(jobErr, err)
		} else {
			rerunFlag = "--each " + shellescape.Quote(flags.failedInputsPath)
		}
	}
	printErr := output.Print(cmd, summary, func(io.Writer) error {
		display.ShowNote(summary.FormatText(rerunFlag))
		return nil
	})
	err := cmp.Or(output.WithCode(output.CodeAppFailed, jobErr), closeErr, printErr)
	if err != nil {
		display.EndLine() // a JSON error must have a line to itself
	}
	return err
}

// submitDetachedJob submits an app whose application master runs on the cluster, and prints its ID.
func submitDetachedJob(cmd *cobra.Command, c *client.Client, jobSpec *job.Job) error {
	appID, err := job.Detach(cmd.Context(), c, jobSpec)
	if err != nil {
		return err
	}
	result := struct {
		App string `json:"app"`
	}{spec.FormatApp(appID)}
	return output.Print(cmd, result, output.Linef("%s", result.App))
}

// NewMasterCommand returns the hidden "run-master" command. Its name is stored in the spec of every
// detached app, so it must not change between releases.
func NewMasterCommand() *cobra.Command {
	return &cobra.Command{
		Use:    job.MasterCommand,
		Short:  "Run the application master of a detached job (started by the agent)",
		Hidden: true,
		RunE: cmdutil.WithClient(func(cmd *cobra.Command, c *client.Client, args []string) error {
			return job.Serve(cmd.Context(), c, args, taskoutput.NewDisplay(cmd.OutOrStdout(), cmd.ErrOrStderr(), taskoutput.Options{}))
		}),
	}
}
