package runcmd

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/bobbin-sched/bobbin/client/job"
	"github.com/bobbin-sched/bobbin/cmd/internal/output"
	"github.com/bobbin-sched/bobbin/fsm/quantity"
	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// runFlags holds the unvalidated flag values of "bobbin run".
type runFlags struct {
	flagSet *pflag.FlagSet

	taskCount        int
	inputsPath       string // --each
	onlyIndexes      string
	failedInputsPath string
	maxRetries       int
	maxParallel      int
	timeout          time.Duration
	timeLimit        time.Duration

	cpu, memory    string
	namedResources []string

	appName, queue   string
	priority         int32
	env, files       []string
	workingDirectory string
	dependencies     dependencyFlags

	preferredNodes, preferredRacks, avoidedNodes []string
	waitsForNodes                                bool
	requiredLabels                               map[string]string

	interactive, tty                           bool
	gang, reuseContainers, detach, prefixLines bool
	allowOverlap                               bool
}

func (f *runFlags) register(flagSet *pflag.FlagSet) {
	f.flagSet = flagSet
	flagSet.SetInterspersed(false) // flags after COMMAND belong to COMMAND
	flagSet.SortFlags = false
	flagSet.IntVarP(&f.taskCount, "tasks", "n", 1, "number of tasks, each of which runs the command")
	flagSet.StringVar(&f.inputsPath, "each", "", "run one task per line of this `file`; - reads standard input")
	flagSet.StringVar(&f.onlyIndexes, "only", "", "run only the tasks with these `indexes`, such as 3,7-9")
	flagSet.StringVar(&f.failedInputsPath, "failed", "", "with --each, write the input lines of the tasks that did not succeed to this `file`")
	flagSet.StringVar(&f.cpu, "cpu", "1", "CPU `cores` per task, such as 2 or 0.5")
	flagSet.StringVar(&f.memory, "memory", "512MiB", "memory per task, as a `size` with a unit")
	flagSet.StringSliceVar(&f.namedResources, "resources", nil, "other resources per task, as a `list` such as gpu=1")
	flagSet.StringVar(&f.queue, "queue", "", "`path` of the queue to submit to (default: chosen by the placement rules)")
	flagSet.Int32Var(&f.priority, "priority", 0, "priority within the queue; higher is scheduled first")
	flagSet.StringVar(&f.appName, "name", "", "the app's name (default: the program's name)")
	flagSet.BoolVarP(&f.detach, "detach", "d", false, "run the application master on the cluster, and print only the app ID")
	f.dependencies.register(flagSet)
	flagSet.StringArrayVarP(&f.env, "env", "e", nil, "set the environment variable `NAME=VALUE` for the tasks, or forward your own NAME; repeatable")
	flagSet.StringArrayVar(&f.files, "file", nil, "copy `PATH[#NAME]` into each task's working directory, extracting a zip, tar or tgz archive; repeatable")
	flagSet.StringVar(&f.workingDirectory, "cwd", "", "start the tasks in this `directory` on shared storage; the files of --file stay in $BOBBIN_TASK_DIR")
	flagSet.IntVar(&f.maxRetries, "retries", 0, "maximum number of retries of each failed task")
	flagSet.DurationVar(&f.timeout, "timeout", 0, "run time after which a task attempt fails, such as 90s or 2h; without --reuse, it implies --time-limit")
	flagSet.DurationVar(&f.timeLimit, "time-limit", 0, "the longest that each container may run, which the scheduler plans with (default: the queue's)")
	flagSet.IntVar(&f.maxParallel, "parallel", job.MaxParallel, "maximum number of concurrent tasks")
	flagSet.BoolVar(&f.gang, "gang", false, "start, fail and restart all the tasks together, and set RANK, WORLD_SIZE, MASTER_ADDR and the like")
	flagSet.BoolVar(&f.reuseContainers, "reuse", false, "reuse each container for successive tasks, instead of requesting a new one")
	flagSet.BoolVar(&f.allowOverlap, "allow-overlap", false, "let tasks keep running on a node that has lost contact, even beside their replacements")
	flagSet.StringSliceVar(&f.preferredNodes, "prefer", nil, "data locality: `nodes` to wait briefly for, before accepting others")
	flagSet.StringSliceVar(&f.preferredRacks, "prefer-rack", nil, "data locality: `racks` to wait briefly for, before accepting others")
	flagSet.StringToStringVar(&f.requiredLabels, "require", nil, "use only nodes with the label `KEY=VALUE`; repeatable")
	flagSet.StringSliceVar(&f.avoidedNodes, "avoid", nil, "`nodes` to exclude")
	flagSet.BoolVar(&f.waitsForNodes, "wait-for-nodes", false, "do not check that some node has the --resources and --require labels, because one will join later")
	flagSet.BoolVarP(&f.interactive, "interactive", "i", false, "pass standard input to the task, and exit with its status")
	flagSet.BoolVarP(&f.tty, "tty", "t", false, "run the task on a terminal, as for a shell; implies --interactive")
	flagSet.BoolVar(&f.prefixLines, "prefix", false, "prefix each line of output with its task's index")
}

// buildJob returns the validated job that runs command with the flags' settings.
func (f *runFlags) buildJob(command []string) (*job.Job, error) {
	if len(command) == 0 {
		return nil, errors.New("no command specified; try `bobbin run -n 4 -- hostname`")
	}
	if f.timeout < 0 {
		return nil, fmt.Errorf("--timeout %v is negative", f.timeout)
	}
	if f.timeLimit < 0 {
		return nil, fmt.Errorf("--time-limit %v is negative", f.timeLimit)
	}
	if f.detach && f.prefixLines {
		return nil, errors.New("--prefix cannot be used with --detach; `bobbin app logs -o json` shows the task of each chunk of output")
	}
	resources, err := f.parseResources()
	if err != nil {
		return nil, err
	}
	env, err := parseEnvironment(f.env)
	if err != nil {
		return nil, err
	}
	jobSpec := &job.Job{
		App: &spec.App{
			Name:     cmp.Or(f.appName, toAppName(command[0])),
			Queue:    f.queue,
			Priority: f.priority,
		},
		Ask: &spec.Ask{
			Resources:   spec.NewResources(resources),
			Prefer:      f.preferredNodes,
			PreferRacks: f.preferredRacks,
			Require:     f.requiredLabels,
			Avoid:       f.avoidedNodes,
			Gang:        f.gang,
			TimeLimitMs: toLimitMs(f.timeLimit),
		},
		Task:     &spec.Task{Command: command, Env: env, KeepContainer: f.reuseContainers, TimeoutMs: toLimitMs(f.timeout)},
		Tasks:    f.taskCount,
		Retries:  f.maxRetries,
		Parallel: f.maxParallel,

		AllowOverlap: f.allowOverlap,
	}
	if f.flagSet.Changed("cwd") {
		if f.workingDirectory == "" {
			return nil, errors.New("--cwd is empty; use `--cwd .` for the current directory")
		}
		if jobSpec.Task.WorkingDirectory, err = filepath.Abs(f.workingDirectory); err != nil {
			return nil, fmt.Errorf("--cwd %s: %w", f.workingDirectory, err)
		}
	}
	if err := f.dependencies.applyTo(jobSpec.App); err != nil {
		return nil, err
	}
	for _, fileArg := range f.files {
		file, err := job.ReadFile(fileArg)
		if err != nil {
			return nil, fmt.Errorf("--file: %w", err)
		}
		jobSpec.App.Files = append(jobSpec.App.Files, file)
	}
	if err := f.applyInteractive(jobSpec); err != nil {
		return nil, err
	}
	if err := f.selectTasks(jobSpec); err != nil {
		return nil, err
	}
	return jobSpec, jobSpec.Check()
}

// toLimitMs converts limit to milliseconds. It never rounds down to 0, which means no limit.
func toLimitMs(limit time.Duration) int64 {
	if limit > 0 {
		return max(limit.Milliseconds(), 1)
	}
	return 0
}

// toAppName returns the base name of programPath as a valid app name.
func toAppName(programPath string) string {
	name := strings.Join(strings.Fields(filepath.Base(programPath)), " ")
	return spec.Truncate(output.EscapeControl(name), spec.MaxTextBytes)
}

// parseResources returns the resources of one task, from --cpu, --memory and --resources.
func (f *runFlags) parseResources() (resource.Vector, error) {
	cpu, cpuErr := quantity.Parse(resource.CPU, f.cpu)
	memory, memoryErr := quantity.Parse(resource.Memory, f.memory)
	resources := resource.Vector{CPU: cpu, Memory: memory}
	if err := cmp.Or(cpuErr, memoryErr); err != nil || len(f.namedResources) == 0 {
		return resources, err
	}
	return quantity.ParseVector(resources, strings.Join(f.namedResources, ","))
}

// parseEnvironment parses the values of --env. A NAME without a value takes it from this process.
func parseEnvironment(assignments []string) (map[string]string, error) {
	env := map[string]string{}
	for _, assignment := range assignments {
		name, value, hasValue := strings.Cut(assignment, "=")
		if !hasValue {
			if value, hasValue = os.LookupEnv(name); !hasValue {
				return nil, fmt.Errorf("--env %q is not set in your environment; use NAME=VALUE", name)
			}
		}
		env[name] = value
	}
	return env, nil
}
