package job

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/bobbin-sched/bobbin/fsm/spec"
)

const (
	// MaxTasks is the maximum of both Job.Tasks and Job.Retries.
	MaxTasks = 1_000_000_000
	// MaxParallel is the maximum of Job.Parallel. It keeps a checkpoint under
	// spec.MaxCheckpointBytes.
	MaxParallel = 100_000

	indexEnv = "BOBBIN_TASK_INDEX"
	countEnv = "BOBBIN_TASK_COUNT"
	askKey   = "tasks"
)

// A Job is a command to run a number of times. Each run of the command is a task, identified by an
// index from 0 to Tasks-1.
type Job struct {
	// App is the app to submit. Its Master must be nil.
	App *spec.App `json:"-"`
	// Ask gives the resources, placement and time limit of each task's container. The job sets its
	// Key, and its Total and Task must not be set. If it has no time limit, Task.TimeoutMs implies one,
	// unless Task.KeepContainer is set. If it sets Gang, the tasks get ranks, and fail or restart together.
	Ask *spec.Ask
	// Task is the template for every task. A task's Name is its index.
	Task *spec.Task
	// Tasks is the number of tasks. It can be 0 only if Inputs is empty, and the job then succeeds at once.
	Tasks int
	// Inputs, if not nil, has one element for each task. A task's input replaces every argument of
	// Task.Command that is exactly {}, or is appended if there is none.
	Inputs []string `json:"-"`
	// Only, if not empty, restricts the job to these indexes.
	Only Indexes
	// Retries is how many times a failed task is run again. A task that is preempted or lost, or
	// is stopped at a time limit that it had only part of, is run again without using a retry, until
	// it has been lost pool.MaxLosses times. A failure on a node that proves to be bad uses none either.
	Retries int
	// Parallel is the maximum number of tasks that run at once.
	Parallel int
	// AllowOverlap lets tasks keep running on a node that has lost contact, even after their
	// replacements have started. Otherwise they are fenced, whatever the value of Task.Fenced.
	AllowOverlap bool `json:",omitempty"`
	// Console is required if Task.Interactive is set.
	Console *Console `json:"-"`

	// restartsMembersAlone gives a detached gang the behavior of the first release; see wholeGangEnv.
	restartsMembersAlone bool
}

// Check returns an error if j is invalid. It does not contact a cluster.
func (j *Job) Check() error {
	switch taskCount := j.getIndexes().count(); {
	case j.Tasks < 1 && j.Inputs == nil || j.Tasks > MaxTasks:
		return fmt.Errorf("the number of tasks must be from 1 to %d, not %d", MaxTasks, j.Tasks)
	case j.Retries < 0 || j.Retries > MaxTasks:
		return fmt.Errorf("the number of retries must be from 0 to %d, not %d", MaxTasks, j.Retries)
	case j.Parallel < 1 || j.Parallel > MaxParallel:
		return fmt.Errorf("the number of tasks in parallel must be from 1 to %d, not %d", MaxParallel, j.Parallel)
	case j.Inputs != nil && len(j.Inputs) != j.Tasks:
		return fmt.Errorf("there are %d inputs for %d tasks", len(j.Inputs), j.Tasks)
	case j.Tasks == 0 && len(j.Only) > 0:
		return errors.New("--only selects no task, because the list is empty; use the same --each as in the original run")
	case j.Only.findNext(j.Tasks) < MaxTasks:
		return fmt.Errorf("there is no task %d, because the last index is %d; use the same -n or --each as in the original run", j.Only.findNext(j.Tasks), j.Tasks-1)
	case len(j.Only) > spec.MaxIndexRanges:
		return fmt.Errorf("the indexes to run form %d ranges, and the limit is %d; split them into several jobs", len(j.Only), spec.MaxIndexRanges)
	case j.Ask.Gang && taskCount > spec.MaxGangSize:
		return fmt.Errorf("a gang can have at most %d tasks, not %d", spec.MaxGangSize, taskCount)
	case j.Ask.Gang && taskCount > j.Parallel:
		return fmt.Errorf("a gang's %d tasks all run at once, so they cannot be limited to %d in parallel", taskCount, j.Parallel)
	}
	for _, name := range []string{indexEnv, countEnv, inputEnv, appEnv, nodeEnv, "BOBBIN_CONTAINER", "BOBBIN_TASK_DIR", "CUDA_VISIBLE_DEVICES"} {
		if _, set := j.Task.Env[name]; set {
			return errors.New(name + " is set automatically for each task, so it cannot be given explicitly")
		}
	}
	// Check the largest possible task: the last index has the longest name.
	largestTask := j.buildTaskWithoutInput(max(j.Tasks-1, 0))
	if len(j.Inputs) > 0 {
		if err := checkPlaceholderUse(j.Task.Command); err != nil {
			return err
		}
		j.setTaskInput(largestTask, slices.MaxFunc(j.Inputs, func(a, b string) int { return len(a) - len(b) }))
	}
	if j.Ask.Gang {
		setMemberEnv(largestTask, largestMember, MaxTasks)
	}
	if err := largestTask.Check(); err != nil {
		return err
	}
	return errors.Join(j.buildAsk().Check(), j.App.Check(), j.checkInteractive())
}

// getIndexes returns the indexes of the tasks that the job runs.
func (j *Job) getIndexes() Indexes {
	if len(j.Only) > 0 || j.Tasks == 0 {
		return j.Only
	}
	return Indexes{{0, j.Tasks - 1}}
}

// getInput returns the input of the task at index, or "" if the job has no inputs.
func (j *Job) getInput(index int) string {
	if j.Inputs == nil {
		return ""
	}
	return j.Inputs[index]
}

func (j *Job) buildAsk() *spec.Ask {
	ask := j.Ask.CloneVT()
	ask.Key = askKey
	ask.Capabilities = append(ask.Capabilities, j.Task.ListImpliedCapabilities()...)
	return ask
}

func (j *Job) buildTask(index int) *spec.Task {
	task := j.buildTaskWithoutInput(index)
	if j.Inputs != nil {
		j.setTaskInput(task, j.Inputs[index])
	}
	return task
}

func (j *Job) buildTaskWithoutInput(index int) *spec.Task {
	name := strconv.Itoa(index)
	env := map[string]string{indexEnv: name, countEnv: strconv.Itoa(j.Tasks)}
	maps.Copy(env, j.Task.Env)
	task := &spec.Task{Name: name, Command: j.Task.Command, Env: env, KeepContainer: j.Task.KeepContainer, TimeoutMs: j.Task.TimeoutMs}
	task.Fenced = j.Task.Fenced
	task.WorkingDirectory, task.Interactive, task.Terminal = j.Task.WorkingDirectory, j.Task.Interactive, j.Task.Terminal
	task.Capabilities = append(task.Capabilities, task.ListImpliedCapabilities()...)
	return task
}

func (j *Job) setTaskInput(task *spec.Task, input string) {
	task.Command, task.Env[inputEnv] = substituteInput(j.Task.Command, input), input
}
