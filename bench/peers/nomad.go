package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// nomadFailoverTimeoutSeconds limits one failover. A slower failover is excluded, which favors
// Nomad.
const nomadFailoverTimeoutSeconds = 60

// A nomadReport is one line of the driver's output. Each subcommand sets some of the fields.
type nomadReport struct {
	Rate        float64   `json:"allocs_per_s"`
	Allocations float64   `json:"allocs"`
	EmptyMiB    float64   `json:"rss_before"`
	FullMiB     []float64 `json:"rss_mib_leader_first"`

	Ms *struct {
		P50    float64 `json:"p50"`
		Placed float64 `json:"placed"`
	} `json:"ms"`

	Tasks   int     `json:"burst_tasks"`
	Seconds float64 `json:"secs"`
}

// newNomadTrial returns a trial that runs the driver with args, and converts its reports with
// toSample. repeatFlag, if not empty, is the driver's flag for the number of samples.
func newNomadTrial(args []string, repeatFlag string, toSample func(nomadReport) (sample, bool)) *trial {
	return &trial{name: "nomad " + strings.Join(args, " "), needsNomad: true, run: func(ctx context.Context, c *comparison, sampleCount int) (samples []sample, _ error) {
		cmd := newCommand(ctx, c.nomadDriverPath, append(args, "--work", c.scratchDir)...)
		if repeatFlag != "" {
			cmd.Args = append(cmd.Args, repeatFlag, strconv.Itoa(sampleCount))
		}
		reports, err := runForJSON[nomadReport](cmd)
		for _, report := range reports {
			if next, ok := toSample(report); ok {
				samples = append(samples, next)
			}
		}
		if err == nil && samples == nil {
			err = errors.New("the driver's output contains no sample")
		}
		return samples, err
	}}
}

// newNomadFillTrial returns a fill of the size twoQueues, but without queues, which Nomad does not
// have.
func newNomadFillTrial(flags ...string) *trial {
	s := twoQueues
	size := fmt.Sprintf("throughput --nodes %d --jobs %d --count %d", s.Nodes, s.Apps, s.Containers/s.Apps)
	return newNomadTrial(append(strings.Fields(size), flags...), "", func(r nomadReport) (sample, bool) {
		if r.Allocations == 0 || len(r.FullMiB) == 0 {
			return sample{}, false
		}
		kibPerAllocation := 1024 * (r.FullMiB[0] - r.EmptyMiB) / r.Allocations
		return sample{map[metric]float64{metricRate: r.Rate, metricMemory: kibPerAllocation}, fmt.Sprintf("%.0f live allocations", r.Allocations)}, true
	})
}

var nomadLatencyTrial = newNomadTrial(strings.Fields("latency --nodes 1000 --n 50 --tuned --leader-only"), "", func(r nomadReport) (sample, bool) {
	if r.Ms == nil {
		return sample{}, false
	}
	return newLatencySample(r.Ms.P50), true
})

func newNomadFailoverTrial(mode string) *trial {
	args := []string{"failover", "--nodes", "100", "--mode", mode, "--limit", strconv.Itoa(nomadFailoverTimeoutSeconds)}
	return newNomadTrial(args, "--n", func(r nomadReport) (sample, bool) {
		if r.Ms == nil || r.Ms.Placed == 0 {
			return sample{}, false
		}
		return newLatencySample(r.Ms.Placed), true
	})
}

// nomadTasksTrial uses Nomad's default settings, because tuning does not help this workload.
var nomadTasksTrial = newNomadTrial(strings.Fields("client --n 1 --count 200"), "--bursts", func(r nomadReport) (sample, bool) {
	return newLatencySample(1000 * r.Seconds), r.Tasks > 0
})
