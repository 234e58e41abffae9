package job

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/client/pool"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

const (
	// MasterCommand is the hidden bobbin subcommand that calls [Serve].
	MasterCommand = spec.JobMasterCommand

	appEnv  = "BOBBIN_APP"
	nodeEnv = "BOBBIN_NODE"
	// jobEnv holds the Job as JSON, except for Task.Command, which is passed as the arguments of
	// MasterCommand.
	jobEnv = "BOBBIN_JOB"
	// inputsEnv holds the path of the file with Job.Inputs, if the job has inputs.
	inputsEnv = "BOBBIN_JOB_INPUTS"
)

// Detach submits job as an app whose master the cluster runs, and returns the app's ID. It does not
// wait for the job to start.
func Detach(ctx context.Context, c *client.Client, job *Job) (uint64, error) {
	job, err := job.adaptGangToCluster(ctx, c)
	if err != nil {
		return 0, err
	}
	app, array, err := job.buildDetachedSubmission()
	if err != nil {
		return 0, err
	}
	response, err := c.Apps.Submit(ctx, &api.SubmitRequest{App: app, TaskArray: array, TimeLimitMs: job.Ask.TimeLimitMs})
	return response.GetApp(), err
}

// BuildDetachedApp returns the app that [Detach] submits for j: j.App, with a master that runs
// [MasterCommand].
func (j *Job) BuildDetachedApp() (*spec.App, error) {
	app, _, err := j.buildDetachedSubmission()
	return app, err
}

func (j *Job) buildDetachedSubmission() (*spec.App, *spec.TaskArray, error) {
	if err := j.Check(); err != nil {
		return nil, nil, err
	}
	array, err := j.buildTaskArray()
	if err != nil {
		return nil, nil, fmt.Errorf("the job cannot be detached, because %w; split it into several jobs", err)
	}
	app, err := j.buildAppWithMaster(array.Inputs)
	if len(j.Inputs) > 0 {
		array.Inputs, array.InputsFile = nil, inputsFileName // so that they are sent once
	}
	return app, array, err
}

func (j *Job) buildAppWithMaster(compressedInputs []byte) (*spec.App, error) {
	storedJob := *j
	if j.needsIndexesFile() {
		storedJob.Only = nil
	}
	storedJob.Task = j.Task.CloneVT()
	storedJob.Task.Command = nil
	jobJSON, err := json.Marshal(storedJob)
	if err != nil {
		return nil, err
	}
	app := j.buildApp()
	app.Master = &spec.Master{
		// The master requests no CPU: it is mostly idle, and even a fraction of a core would
		// displace a whole task from its node.
		Resources: &spec.Resources{Memory: 128<<20 + int64(min(j.getIndexes().count(), j.Parallel)/256)<<20},
		Avoid:     j.Ask.Avoid,
		Task: &spec.Task{
			Name:    spec.MasterKey,
			Command: slices.Concat([]string{"bobbin", MasterCommand, "--"}, j.Task.Command),
			Env:     map[string]string{jobEnv: string(jobJSON)},
		},
	}
	if j.Ask.TimeLimitMs != 0 {
		app.Master.Task.Capabilities = []string{spec.CapabilityTimeLimit}
	}
	// An older master would drop the fields that it does not know.
	app.Master.Task.Capabilities = append(app.Master.Task.Capabilities, j.Task.ListImpliedCapabilities()...)
	if len(j.Inputs) > 0 {
		app.Files = append(app.Files, &spec.File{Name: inputsFileName, Content: compressedInputs, ForMaster: true})
		app.Master.Task.Env[inputsEnv] = inputsFileName
		var decompressionBytes int64 // estimated peak memory of readCompressedInputs
		for _, input := range j.Inputs {
			decompressionBytes += 4 * int64(len(input)+16)
		}
		app.Master.Resources.Memory += decompressionBytes >> 20 << 20 // rounded down to whole MiB
	}
	if j.needsIndexesFile() {
		addIndexesFile(app, j.Only)
	}
	if j.isWholeGang() {
		configureGangMaster(app.Master)
	}
	return app, app.Check()
}

// Serve runs the master of a job that [Detach] submitted, resuming from the checkpoint of any
// earlier master. It reads the job from the environment; command is the tasks' command line.
//
// Serve returns nil only if the job has succeeded. If ctx ends, it leaves the app and its tasks
// running for the next master.
func Serve(ctx context.Context, c *client.Client, command []string, display Display) error {
	job := &Job{Task: &spec.Task{}}
	appID, err := spec.ParseApp(os.Getenv(appEnv))
	if err = cmp.Or(err, json.Unmarshal([]byte(os.Getenv(jobEnv)), job)); err != nil {
		return fmt.Errorf("%s must be started by the cluster, as the master of `bobbin run --detach`: %w", MasterCommand, err)
	}
	job.Task.Command, job.restartsMembersAlone = command, os.Getenv(wholeGangEnv) == ""
	if path := os.Getenv(inputsEnv); path != "" {
		if job.Inputs, err = readCompressedInputs(path); err != nil {
			return fmt.Errorf("cannot read the job's inputs: %w", err)
		}
	}
	if err := job.loadIndexesFile(); err != nil {
		return err
	}
	master, err := c.Attach(ctx, appID)
	if err != nil {
		return err
	}
	defer master.Close()
	attachedAt := time.Now()
	display.ShowNote(fmt.Sprintf("%s: its master is process %d on %s", spec.FormatApp(appID), os.Getpid(), os.Getenv(nodeEnv)))

	state := newJobState(job, appID, attachedAt)
	reporter := startProgressReporter(c, appID, state, display)
	failure := runTasks(ctx, master, job, state, reporter, pool.Options{Checkpoint: state.encodeCheckpoint})
	reporter.stop()
	// The leader's measure is independent of the nodes' clocks, and of whether an earlier master
	// stored a checkpoint. A leader of the first release sends none.
	if elapsedMs := master.Inheritance.GetAppElapsedMs(); elapsedMs > 0 {
		state.Began = attachedAt.Add(-time.Duration(elapsedMs) * time.Millisecond)
	}
	if done, _ := state.getResult(); !done {
		return fmt.Errorf("this master stopped before the job ended: %w", failure)
	}
	display.ShowNote(state.buildFinalSummary(time.Now(), failure).FormatText(""))
	if failure != nil {
		// Finish is required: if the master only exited with an error, the cluster would restart it.
		return errors.Join(failure, master.Finish(ctx, failure))
	}
	return nil
}
