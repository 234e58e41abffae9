package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// A fillSize is the size of a fill workload. Nodes have 32 cores and 128 GiB, and containers have 1
// core and 1 GiB. Containers are spread evenly over the apps, and apps over the queues. The field
// names appear in the trial names in results.json.
type fillSize struct{ Nodes, Queues, Apps, Containers int }

func (s fillSize) toFlags() []string {
	return strings.Fields(fmt.Sprintf("--nodes=%d --queues=%d --apps=%d --containers=%d", s.Nodes, s.Queues, s.Apps, s.Containers))
}

// A benchReport is the part of the output of `bobbin bench -o json` that this program uses.
type benchReport struct {
	Rate              float64                                   `json:"containers_per_second"`
	RequestedRate     int                                       `json:"rate"`
	Idle              struct{ P50 float64 }                     `json:"idle_grant_ms"`
	Paced             struct{ P99 float64 }                     `json:"grant_ms"`
	BytesPerContainer float64                                   `json:"leader_bytes_per_container"`
	LiveContainers    int                                       `json:"live_containers"`
	Elections         int                                       `json:"elections"`
	CPU               struct{ Leader, Followers, Load float64 } `json:"cpu_us_per_container"`

	Contention *struct {
		NodeLocal    int `json:"node_local"`
		RackLocal    int `json:"rack_local"`
		Labelled     int `json:"labelled"`
		Reservations int `json:"mean_reservations"`
		Preempted    int `json:"preempted"`
	} `json:"contention"`
}

func (r benchReport) toSample() sample {
	note := fmt.Sprintf("%d live containers; %d elections; µs of cpu for each: leader %.1f, followers %.1f, load %.1f",
		r.LiveContainers, r.Elections, r.CPU.Leader, r.CPU.Followers, r.CPU.Load)
	if r.RequestedRate > 0 {
		note += fmt.Sprintf("; asked for %d a second, and got %.0f", r.RequestedRate, r.Rate)
	}
	if c := r.Contention; c != nil {
		note += fmt.Sprintf("; %d labelled, %d node-local, %d rack-local, %d preempted, %d reservations standing",
			c.Labelled, c.NodeLocal, c.RackLocal, c.Preempted, c.Reservations)
	}
	return sample{map[metric]float64{metricRate: r.Rate, metricLatency: r.Idle.P50, metricLatencyP99: r.Paced.P99, metricMemory: r.BytesPerContainer / 1024}, note}
}

func (c *comparison) runBench(ctx context.Context, flags ...string) (samples []sample, _ error) {
	reports, err := runForJSON[benchReport](newCommand(ctx, c.bobbinPath, append([]string{"bench", "-o", "json"}, flags...)...))
	for _, report := range reports {
		samples = append(samples, report.toSample())
	}
	return samples, err
}

func newBenchTrial(flags ...string) *trial {
	return &trial{name: "bobbin bench " + strings.Join(flags, " "), run: func(ctx context.Context, c *comparison, _ int) ([]sample, error) {
		return c.runBench(ctx, flags...)
	}}
}

// pacedTrial runs the paced workload at half the median rate of the churn row.
var pacedTrial = &trial{name: "bobbin bench --workload=paced", run: func(ctx context.Context, c *comparison, _ int) ([]sample, error) {
	const seconds = 5
	churn := c.results.findRow(churnRow)
	if churn == nil || len(churn.Bobbin.Samples) == 0 {
		return nil, fmt.Errorf("the paced rate is derived from row %s, which has no samples; add that row to --rows", churnRow)
	}
	halfRate := int(churn.Bobbin.Median / 2)
	return c.runBench(ctx, "--workload=paced", "--rate="+strconv.Itoa(halfRate), "--containers="+strconv.Itoa(seconds*halfRate))
}}

// newDrillTrial returns a trial that runs one drill, and takes a sample from each round.
func newDrillTrial(fault string, flags ...string) *trial {
	args := append([]string{"drill", "--fault=" + fault}, flags...)
	return &trial{name: "bobbin " + strings.Join(args, " "), run: func(ctx context.Context, c *comparison, sampleCount int) (samples []sample, _ error) {
		reports, err := runForJSON[struct {
			Rounds []struct {
				Gap float64 `json:"gap_ms"`
			} `json:"rounds"`
		}](newCommand(ctx, c.bobbinPath, append(args, "-o", "json", "--rounds="+strconv.Itoa(sampleCount))...))
		if err != nil {
			return nil, err // the failover times of a failed drill are invalid
		}
		for _, report := range reports {
			for _, round := range report.Rounds {
				samples = append(samples, newLatencySample(round.Gap))
			}
		}
		return samples, nil
	}}
}

// realTasksTrial times `bobbin run` from start to exit, on one cluster that is warmed up by a
// single task.
var realTasksTrial = &trial{name: "bobbin run -n 200 -- true", run: func(ctx context.Context, c *comparison, sampleCount int) (samples []sample, err error) {
	dev := newCommand(ctx, c.bobbinPath, "dev", "--dir", c.scratchDir)
	dev.Stderr = os.Stderr
	if err := dev.Start(); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, dev.Process.Signal(syscall.SIGTERM), dev.Wait()) }()
	config := filepath.Join(c.scratchDir, "client.yaml")
	if err := waitForFile(ctx, config); err != nil {
		return nil, err
	}
	timeTasks := func(tasks string) (time.Duration, error) {
		start := time.Now()
		_, err := runForOutput(newCommand(ctx, c.bobbinPath, "--config", config, "run", "-n", tasks, "--", "true"))
		return time.Since(start), err
	}
	if _, err := timeTasks("1"); err != nil {
		return nil, err
	}
	for range sampleCount {
		elapsed, err := timeTasks("200")
		if err != nil {
			return samples, err
		}
		samples = append(samples, newLatencySample(toMilliseconds(elapsed)))
	}
	return samples, nil
}}

func waitForFile(ctx context.Context, path string) (err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for ; ; time.Sleep(20 * time.Millisecond) {
		if _, err = os.Stat(path); err == nil || ctx.Err() != nil {
			return err
		}
	}
}

func toMilliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }
