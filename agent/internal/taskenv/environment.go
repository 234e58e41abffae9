package taskenv

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

const (
	// GPUEnv is the environment variable that lists a task's GPUs. A task cannot set it.
	GPUEnv = "CUDA_VISIBLE_DEVICES"
	// taskDirEnv holds the directory of the task's files. That is unique on the machine, so the entry
	// also serves as process.Command.EnvMarker.
	taskDirEnv = "BOBBIN_TASK_DIR"

	defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
)

// buildEnv returns the task's environment variables, except GPUEnv.
func (p *Preparer) buildEnv(taskDir string, launch *api.Launch, account *account) map[string]string {
	workPath := filepath.Join(taskDir, workDir)
	env := map[string]string{
		"PATH":    p.taskPath,
		"HOME":    workPath,
		"TMPDIR":  filepath.Join(taskDir, tempDir),
		"USER":    account.name,
		"LOGNAME": account.name,
	}
	maps.Copy(env, launch.Task.Env)
	maps.Copy(env, p.config.ExtraEnv(launch.Task))

	// The task cannot override the rest.
	delete(env, GPUEnv)
	env["PATH"] = strings.TrimSuffix(filepath.Join(p.config.AgentDir, binDir)+":"+env["PATH"], ":")
	env["BOBBIN_NODE"] = p.config.NodeName
	env["BOBBIN_APP"] = spec.FormatApp(launch.Id.GetApp())
	env["BOBBIN_CONTAINER"] = strconv.FormatUint(launch.Id.GetContainer(), 10)
	env[taskDirEnv] = workPath
	if launch.Task.WorkingDirectory != "" {
		env["PWD"] = launch.Task.WorkingDirectory
	}
	if launch.Master {
		env[client.ConfigEnv] = filepath.Join(taskDir, masterConfigFile)
	}
	return env
}

// lookPath resolves the executable name as a shell would if its PATH were searchPath and its working
// directory were dir.
func lookPath(name, searchPath, dir string) (string, error) {
	findExecutable := func(file string) (string, error) {
		if !filepath.IsAbs(file) {
			file = filepath.Join(dir, file)
		}
		return exec.LookPath(file)
	}
	if strings.Contains(name, "/") {
		executable, err := findExecutable(name)
		switch missing := errors.Is(err, fs.ErrNotExist); {
		case missing && filepath.IsAbs(name):
			return "", fmt.Errorf("executable %q was not found on the node", name)
		case missing:
			return "", fmt.Errorf("executable %q was not found in the task's directory; send it with --file", name)
		case err != nil:
			return "", fmt.Errorf("cannot run %q: %w", name, errors.Unwrap(err))
		}
		return executable, nil
	}
	for _, entry := range filepath.SplitList(searchPath) {
		if executable, err := findExecutable(filepath.Join(entry, name)); err == nil {
			return executable, nil
		}
	}
	if _, err := findExecutable(name); err == nil {
		return "", fmt.Errorf("executable %q was not found on the task's PATH; to run the file in the task's directory, write %q", name, "./"+name)
	}
	if strings.Contains(name, " ") {
		return "", fmt.Errorf("executable %q was not found; the command is not run by a shell, so pass its arguments separately or use `sh -c`", name)
	}
	return "", fmt.Errorf("executable %q was not found on the task's PATH; install it on the nodes, use its absolute path, or send it with --file", name)
}
