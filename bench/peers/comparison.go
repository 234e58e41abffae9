package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/shirou/gopsutil/v4/cpu"
)

// trialTimeout prevents one slow trial from blocking the others.
const trialTimeout = 5 * time.Minute

// A trial is one benchmark of one program.
type trial struct {
	name string
	// run returns at least one sample. A trial that can repeat on one cluster returns up to
	// sampleCount.
	run func(ctx context.Context, c *comparison, sampleCount int) ([]sample, error)
	// singleSample is set if one sample is enough.
	singleSample bool
	needsNomad   bool
}

func withSingleSample(t *trial) *trial {
	t.singleSample = true
	return t
}

// A sample holds the metrics of one run.
type sample struct {
	values map[metric]float64
	note   string
}

type metric int

const (
	metricRate       metric = iota // containers per second
	metricLatency                  // milliseconds; the median, if a run has many
	metricLatencyP99               // milliseconds
	metricMemory                   // KiB of leader memory per container
)

func newLatencySample(ms float64) sample {
	return sample{values: map[metric]float64{metricLatency: ms}}
}

// A comparison is the state of one invocation that measures a set of rows.
type comparison struct {
	bobbinPath, nomadDriverPath string
	runs                        int
	resultsPath                 string
	results                     *resultSet

	collectors []collector // for each selected row, the peer's and then Bobbin's
	// scratchDir is a temporary directory that is deleted after each trial.
	scratchDir string
}

// A collector appends the samples of a source to a series in the results.
type collector struct {
	source
	*series
}

// selectRows creates the collectors of selectedRows, and discards their saved samples unless resume
// is set.
func (c *comparison) selectRows(ctx context.Context, selectedRows []string, resume bool) error {
	for _, id := range selectedRows {
		if !slices.Contains(listRowIDs(), id) {
			return fmt.Errorf("there is no row %q; choose from %s", id, strings.Join(listRowIDs(), ", "))
		}
	}
	version, err := runForOutput(newCommand(ctx, c.bobbinPath, "version"))
	if err != nil {
		return fmt.Errorf("--bobbin must name the built program: %w", err)
	}
	if c.nomadDriverPath != "" {
		if _, err := exec.LookPath(c.nomadDriverPath); err != nil {
			return fmt.Errorf("--nomad-driver: %w", err)
		}
	}
	processors, err := cpu.InfoWithContext(ctx)
	if err != nil || len(processors) == 0 {
		return errors.Join(errors.New("the processor cannot be identified"), err)
	}
	c.results.Machine = fmt.Sprintf("%d cores of %s", runtime.NumCPU(), processors[0].ModelName)

	for _, r := range rows {
		if !slices.Contains(selectedRows, r.id) {
			continue
		}
		saved := c.results.findRow(r.id)
		if saved == nil || !resume {
			saved = c.results.resetRow(r, string(bytes.TrimSpace(version)))
		}
		if !r.peer.trial.needsNomad || c.nomadDriverPath != "" {
			c.collectors = append(c.collectors, collector{r.peer, &saved.Peer})
		}
		c.collectors = append(c.collectors, collector{r.bobbin, &saved.Bobbin})
	}
	return c.results.save(c.resultsPath)
}

// runTrials iterates over all rows once per run, so that drift in the machine's speed affects
// Bobbin and its peers equally. A failed trial does not stop the others.
func (c *comparison) runTrials(ctx context.Context) (failures error) {
	for run := 1; run <= c.runs; run++ {
		failed := map[*trial]bool{}
		for _, s := range c.collectors {
			if len(s.Samples) >= min(run, c.targetSampleCount(s.trial)) || failed[s.trial] {
				continue
			}
			err := c.runTrial(ctx, s.trial, c.targetSampleCount(s.trial)-len(s.Samples))
			if ctx.Err() != nil {
				return errors.Join(failures, fmt.Errorf("interrupted; %s has the samples so far, and --resume continues from them", c.resultsPath))
			}
			if err != nil {
				failed[s.trial], failures = true, errors.Join(failures, fmt.Errorf("%s: %w", s.trial.name, err))
			}
			if err := c.results.save(c.resultsPath); err != nil {
				return errors.Join(failures, err)
			}
		}
	}
	return failures
}

func (c *comparison) targetSampleCount(t *trial) int {
	if t.singleSample {
		return 1
	}
	return c.runs
}

// runTrial runs t, and adds its samples to every collector of t that needs more.
func (c *comparison) runTrial(ctx context.Context, t *trial, sampleCount int) (err error) {
	if c.scratchDir, err = os.MkdirTemp("", "peers-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(c.scratchDir)) }()
	fmt.Fprintf(os.Stderr, "%s  %s", time.Now().Format(time.TimeOnly), t.name)
	start := time.Now()
	trialCtx, cancel := context.WithTimeout(ctx, trialTimeout)
	defer cancel()
	samples, err := t.run(trialCtx, c, sampleCount)
	if err != nil && trialCtx.Err() != nil && ctx.Err() == nil {
		err = fmt.Errorf("timed out after %s; is the machine busy? %w", trialTimeout, err)
	}
	if err == nil && len(samples) == 0 {
		err = errors.New("the trial returned no samples")
	}
	fmt.Fprintf(os.Stderr, "  (%.0f s)\n", time.Since(start).Seconds())
	if err != nil {
		fmt.Fprintf(os.Stderr, "  failed: %s\n", err)
	}
	for _, s := range c.collectors {
		if s.trial != t || ctx.Err() != nil {
			continue
		}
		if err != nil {
			s.Failures++
		}
		for _, next := range samples[:min(len(samples), max(c.targetSampleCount(t)-len(s.Samples), 0))] {
			s.addSample(next.values[s.metric], next.note)
		}
	}
	return err
}

// newCommand returns a command that receives SIGTERM when ctx ends, so that it can stop its
// cluster.
func newCommand(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = 30 * time.Second
	return cmd
}

// newSelfCommand returns a command that runs this program in the given role.
func newSelfCommand(ctx context.Context, role string, args ...string) (*exec.Cmd, error) {
	program, err := os.Executable()
	cmd := newCommand(ctx, program, args...)
	cmd.Env = append(os.Environ(), roleEnv+"="+role)
	return cmd, err
}

// runForOutput runs cmd and returns its stdout. An error includes its stderr.
func runForOutput(cmd *exec.Cmd) ([]byte, error) {
	text, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%w: %s", err, bytes.TrimSpace(exit.Stderr))
	}
	return text, err
}

// runForJSON runs cmd and decodes its stdout as a sequence of JSON values. On an error it also
// returns the values decoded so far.
func runForJSON[T any](cmd *exec.Cmd) (values []T, _ error) {
	text, err := runForOutput(cmd)
	for decoder := json.NewDecoder(bytes.NewReader(text)); decoder.More(); {
		var value T
		if decodeErr := decoder.Decode(&value); decodeErr != nil {
			return values, errors.Join(err, fmt.Errorf("decoding the command's output: %w", decodeErr))
		}
		values = append(values, value)
	}
	return values, err
}
