package runcmd

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/client/job"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// parseJob returns the job that "bobbin run" builds from args.
func parseJob(args ...string) (*job.Job, error) {
	var flags runFlags
	flagSet := pflag.NewFlagSet("run", pflag.ContinueOnError)
	flags.register(flagSet)
	if err := flagSet.Parse(args); err != nil {
		return nil, err
	}
	return flags.buildJob(flagSet.Args())
}

func TestBuildJobRejectsInvalidFlags(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.WriteFile("small", nil, 0o600))
	require.NoError(t, os.WriteFile("large", make([]byte, spec.MaxFileBytes+1), 0o600))
	require.NoError(t, os.WriteFile("list", []byte("a\nb\n"), 0o600))
	for commandLine, expectedError := range map[string]string{
		"-n 2":                             "no command",
		"-n 0 true":                        "from 1 to",
		"-n -1 true":                       "from 1 to",
		"-n 99999999999999999999 true":     "--tasks",
		"--each missing true":              "--each missing: no such file",
		"--each small --only 0 true":       "the list is empty",
		"--each list -n 2 true":            "--each cannot be used with -n",
		"--each list cp {} {}.bak":         "only as a whole argument",
		"--each list --only 1-2 true":      "there is no task 2",
		"--each list --failed x -d true":   "--failed cannot be used with --detach",
		"--each list --failed no/x true":   "cannot be written",
		"--failed x true":                  "--failed requires --each",
		"--only 3-1 -n 5 true":             "not a task's index",
		"--only= true":                     "not a task's index",
		"--retries -1 true":                "retries",
		"--parallel 0 true":                "parallel",
		"--cpu -1 true":                    "negative",
		"--cpu 1e30 true":                  "too large",
		"--cpu 0 --memory 0 true":          "nonzero amount of cpu",
		"--memory 512 true":                "no unit",
		"--memory 9999999PiB true":         "too large",
		"--resources gpu true":             "NAME=AMOUNT",
		"--resources gpu=0.5 true":         "whole number",
		"--timeout -1ns true":              "negative",
		"--timeout 9000h true":             "366 days",
		"--gang -n 10001 true":             "at most 10000",
		"--gang -n 4 --parallel 2 true":    "all run at once",
		"--env BOBBIN_TEST_UNSET true":     "not set",
		"--env =x true":                    "not a valid environment variable name",
		"--env BOBBIN_TASK_INDEX=1 true":   "cannot be given",
		"-e CUDA_VISIBLE_DEVICES=0 true":   "cannot be given",
		"--detach --prefix true":           "--prefix cannot be used with --detach",
		"--name \xff true":                 "UTF-8",
		"--queue \xff true":                "UTF-8",
		"echo \xff":                        "UTF-8",
		"--file missing true":              "no such file",
		"--file . true":                    "is a directory",
		"--file large true":                "limit of 8 MiB",
		"--file small#../out true":         "inside the task's directory",
		"--file small --file ./small true": "overwrite each other",

		"echo " + strings.Repeat("x", spec.MaxTaskBytes): "too many bytes",
	} {
		_, err := parseJob(strings.Split(commandLine, " ")...)
		assert.ErrorContains(t, err, expectedError, "%.50q", commandLine)
	}
}

func TestBuildJobParsesFlags(t *testing.T) {
	t.Setenv("PASSED", "a,b")
	jobSpec, err := parseJob(strings.Fields("--cpu 500m --memory 1g --resources gpu=2 --resources fpga=1 -e A=x=y,z -e PASSED --timeout 1us /bin/ls -n")...)
	require.NoError(t, err)
	assert.Equal(t, "0.5 cpu, 1 GiB, 1 fpga, 2 gpu", jobSpec.Ask.Resources.Vector().String())
	assert.Equal(t, map[string]string{"A": "x=y,z", "PASSED": "a,b"}, jobSpec.Task.Env)
	assert.EqualValues(t, 1, jobSpec.Task.TimeoutMs)
	assert.Equal(t, []string{"/bin/ls", "-n"}, jobSpec.Task.Command)
	assert.Equal(t, "ls", jobSpec.App.Name)
}

func TestFileFlagSetsNameAndDetectsArchives(t *testing.T) {
	directory := t.TempDir()
	for fileArg, expected := range map[string]*spec.File{
		"tool":              {Name: "tool", Executable: true},
		"tool#bin/other":    {Name: "bin/other", Executable: true},
		"data.TAR.GZ":       {Name: "data", Archive: true},
		"data.zip#lib":      {Name: "lib", Archive: true},
		"data.zip#kept.zip": {Name: "kept.zip", Executable: true},
	} {
		path, _, _ := strings.Cut(fileArg, "#")
		require.NoError(t, os.WriteFile(filepath.Join(directory, path), nil, 0o700))
		jobSpec, err := parseJob("--file", filepath.Join(directory, fileArg), "true")
		require.NoError(t, err)
		assert.True(t, expected.EqualVT(jobSpec.App.Files[0]), "--file %s produced %v", fileArg, jobSpec.App.Files[0])
	}
}
