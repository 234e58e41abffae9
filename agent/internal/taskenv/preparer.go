// Package taskenv prepares the account, directory and environment of a task before it starts, and
// cleans up the directory after it ends. It starts no process.
//
// A root agent never runs a task as root, and no task can read the agent's key or the files of
// another submitter.
package taskenv

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/bobbin-sched/bobbin/agent/internal/files"
	"github.com/bobbin-sched/bobbin/agent/internal/process"
	"github.com/bobbin-sched/bobbin/agent/supervisor"
	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// defaultMemoryLimit applies to a container that requested no memory, which would otherwise be
// unlimited.
const defaultMemoryLimit = 64 << 20

// Config configures a Preparer.
type Config struct {
	AgentDir        string // absolute
	AgentConfigFile string // contains the agent's private key
	NodeName        string
	// ExtraEnv returns the environment variables that the node adds for task, or nil.
	ExtraEnv func(task *spec.Task) map[string]string

	// The remaining fields are documented in agent.Options.
	Dev                                 bool
	MinUID                              uint32
	FallbackUser                        string
	PrivateGroups                       bool
	StopGrace                           time.Duration
	MaxProcesses, MaxCache, MaxUnpacked int64
	Log                                 hclog.Logger
}

// A Preparer turns the leader's launch orders into task specs for the supervisor. It is safe for
// concurrent use.
type Preparer struct {
	config   Config
	leader   api.AgentsClient
	accounts accountResolver
	cache    *files.Cache
	taskPath string // the PATH of a task that does not set one
}

// NewPreparer checks that tasks can run safely in config.AgentDir, and creates its cache and
// tasks subdirectories.
func NewPreparer(config Config, leader api.AgentsClient) (p *Preparer, err error) {
	p = &Preparer{config: config, leader: leader, taskPath: defaultPath}
	if strings.ContainsRune(config.AgentDir, filepath.ListSeparator) {
		return nil, fmt.Errorf("%s cannot be added to a task's PATH; use a --dir without a colon", config.AgentDir)
	}
	if config.Dev {
		p.taskPath = cmp.Or(os.Getenv("PATH"), defaultPath)
	}
	if p.accounts, err = newAccountResolver(config); err != nil {
		return nil, err
	}
	if p.cache, err = files.OpenCache(filepath.Join(config.AgentDir, cacheDir), config.MaxCache); err != nil {
		return nil, err
	}
	return p, createDirWithMode(filepath.Join(config.AgentDir, tasksDir), 0o711)
}

// Prepare creates and populates the task's directory, and returns the spec that starts the task.
// The caller assigns GPUs and sets GPUEnv.
func (p *Preparer) Prepare(ctx context.Context, launch *api.Launch) (*supervisor.TaskSpec, error) {
	if err := launch.Task.Check(); err != nil {
		return nil, err
	}
	account, err := p.accounts.resolve(launch.User)
	if err != nil {
		return nil, err
	}
	id := client.TaskIDFromProto(launch.Id)
	taskDir := filepath.Join(p.config.AgentDir, tasksDir, supervisor.FormatTaskID(id))
	if err := p.createTaskDir(ctx, taskDir, launch); err != nil {
		return nil, err
	}
	if err := chownTaskDir(taskDir, account.credential); err != nil {
		return nil, err
	}

	env := p.buildEnv(taskDir, launch, account)
	command := process.Command{
		Args:         launch.Task.Command,
		Dir:          env[taskDirEnv],
		EnvMarker:    taskDirEnv + "=" + env[taskDirEnv],
		Credential:   account.credential,
		MeasureUsage: launch.MeasureUsage,
		Limits: process.Limits{
			CPU:       launch.Resources.GetCpu(),
			Memory:    cmp.Or(launch.Resources.GetMemory(), defaultMemoryLimit),
			Processes: p.config.MaxProcesses,
		},
	}
	if err := resolveProgram(&command, env["PATH"], launch.Task.WorkingDirectory, account); err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		command.Env = append(command.Env, name+"="+env[name])
	}
	return &supervisor.TaskSpec{
		ID:              id,
		Name:            launch.Task.Name,
		Command:         command,
		Timeout:         time.Duration(launch.Task.TimeoutMs) * time.Millisecond,
		StopGrace:       p.config.StopGrace,
		Interactive:     launch.Task.Interactive,
		Terminal:        launch.Task.Terminal,
		Fenced:          launch.Task.Fenced,
		MarkEmptyOutput: !launch.MeasureUsage, // otherwise the cluster has a record of the task
	}, nil
}
