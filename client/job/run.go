package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/client/pool"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/internal/wait"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// ErrInterrupted is the error that [Run] returns if its context ends before the job does.
var ErrInterrupted = errors.New("interrupted")

// Run submits job and runs it with the calling process as its master. It returns once all the tasks
// have stopped and all their output has been shown on display. If ctx ends, Run kills the app.
// It waits out an outage of any length, unless c has a StreamTimeout.
//
// The error is nil only if every task succeeded. The Summary is nil only if the job never started.
func Run(ctx context.Context, c *client.Client, job *Job, display Display) (*Summary, error) {
	if err := job.Check(); err != nil {
		return nil, err
	}
	// Even if ctx ends, a submitted app must be attached to, so that it can be terminated.
	cleanupCtx, stopCleanup := newCleanupContext(ctx, display)
	defer stopCleanup()
	array, inputsErr := job.buildTaskArray()
	if inputsErr != nil {
		display.ShowNote(fmt.Sprintf("the inputs are not stored, because %v; `app tasks` will omit them and `app rerun` will not work, so use --failed", inputsErr))
	}
	master, err := c.SubmitRequest(cleanupCtx, &api.SubmitRequest{App: job.buildApp(), TaskArray: array, TimeLimitMs: job.Ask.TimeLimitMs})
	if err != nil {
		return nil, err
	}
	defer master.Close()
	display.ShowNote(fmt.Sprintf("%s: %s of %v", spec.FormatApp(master.App), spec.FormatCount(job.getIndexes().count(), "task"), job.Ask.Resources.Vector()))

	ctx, abortJob := context.WithCancelCause(ctx)
	defer abortJob(nil)
	outputCtx, cancelOutput := context.WithCancel(cleanupCtx)
	defer cancelOutput()
	var input *inputSession
	if job.Task.Interactive {
		var stopInput func()
		// It outlives an interrupt, because a task's last output needs its flow control.
		input, stopInput = startInputSession(cleanupCtx, c, master.App, job, display, abortJob)
		defer stopInput()
		display = input
	}
	outputDone, gaps := make(chan error, 1), map[outputGap]bool{}
	go func() { outputDone <- streamOutput(outputCtx, c, master.App, display, gaps, abortJob) }()

	state := newJobState(job, master.App, time.Now())
	state.input = input
	reporter := startProgressReporter(c, master.App, state, display)
	var failure error
	if job.Tasks == 0 {
		failure = waitForDependencies(ctx, c, master.App)
	}
	if failure == nil {
		failure = runTasks(ctx, master, job, state, reporter, pool.Options{})
	}
	if failure != nil && ctx.Err() != nil && !errors.Is(failure, errOutputWrite) && !errors.Is(failure, errInputWrite) {
		failure = ErrInterrupted
		killApp(cleanupCtx, c, master.App)
	}
	err = master.Finish(cleanupCtx, failure)
	reporter.stop()
	if _, ended := errors.AsType[*client.EndedError](err); err != nil && !ended {
		cancelOutput() // the app is still running, so its output stream would not end
	}
	outputErr := <-outputDone
	failure = cmp.Or(failure, err, outputErr)
	state.Summary.OutputMissing = len(gaps) > 0 || outputErr != nil
	return state.buildFinalSummary(time.Now(), failure), failure
}

// waitForDependencies returns once the app has no pending dependency. A job without tasks needs no
// grant, so it would otherwise succeed while it is blocked.
func waitForDependencies(ctx context.Context, c *client.Client, appID uint64) error {
	for {
		detail, err := c.Apps.Get(ctx, &api.GetAppRequest{App: appID})
		if status.Code(err) != codes.Unavailable && detail.GetInfo().GetPendingDependencies() == 0 {
			return err
		}
		if err := wait.Sleep(ctx, 200*time.Millisecond); err != nil {
			return err
		}
	}
}
