package main

import (
	"context"
	"encoding/xml"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// TestMain runs main when a trial starts the test binary as a child process.
func TestMain(m *testing.M) {
	if os.Getenv(roleEnv) != "" {
		main()
		return
	}
	m.Run()
}

func TestBuiltInPeerTrialsProduceSamples(t *testing.T) {
	for measured, trial := range map[metric]*trial{metricRate: newYuniKornFillTrial(fillSize{Nodes: 10, Queues: 16, Apps: 20, Containers: 320}), metricLatency: bareRaftTrial} {
		samples, err := trial.run(t.Context(), &comparison{scratchDir: t.TempDir()}, 1)
		require.NoError(t, err)
		require.Len(t, samples, 1)
		assert.Positive(t, samples[0].values[measured])
	}
}

func TestRaftVersionsMatchMainModule(t *testing.T) {
	readVersions := func(path string) []string {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		return regexp.MustCompile(`(hashicorp/raft\S*|bbolt) v\S+`).FindAllString(string(text), -1)
	}
	require.Len(t, readVersions("go.mod"), 3)
	assert.ElementsMatch(t, readVersions("../../go.mod"), readVersions("go.mod"))
}

func TestTrialsInterleaveAndResume(t *testing.T) {
	var order string
	ctx, cancel := context.WithCancel(t.Context())
	newCountingTrial := func(name string) *trial {
		return &trial{name: name, run: func(context.Context, *comparison, int) ([]sample, error) {
			if order += name; len(order) == 6 {
				cancel()
			} else if len(order) == 3 {
				return nil, errors.New("injected failure")
			}
			return []sample{newLatencySample(float64(len(order)))}, nil
		}}
	}
	peer, first, second := newCountingTrial("p"), newCountingTrial("a"), newCountingTrial("b")
	c := &comparison{runs: 2, resultsPath: filepath.Join(t.TempDir(), "results.json"), results: &resultSet{Machine: "any"}}
	for _, bobbinTrial := range []*trial{first, second} {
		r := row{id: bobbinTrial.name, bobbin: source{trial: bobbinTrial, metric: metricLatency}, peer: source{trial: peer, metric: metricLatency}}
		saved := c.results.resetRow(r, "")
		c.collectors = append(c.collectors, collector{r.peer, &saved.Peer}, collector{r.bobbin, &saved.Bobbin})
	}
	err := c.runTrials(ctx)
	require.ErrorContains(t, err, "b: injected failure")
	require.ErrorContains(t, err, "--resume")
	assert.Equal(t, "pabpab", order)

	saved, err := loadResults(c.resultsPath)
	require.NoError(t, err)
	assert.Equal(t, series{Trial: "a", Samples: []float64{2, 5}, Median: 3.5, Min: 2, Max: 5}, saved.findRow("a").Bobbin)
	assert.Equal(t, []float64{1, 4}, saved.findRow("b").Peer.Samples)
	assert.Equal(t, series{Trial: "b", Failures: 1}, saved.findRow("b").Bobbin)

	require.NoError(t, c.runTrials(t.Context()))
	assert.Equal(t, "pabpabbb", order)
}

func TestTargetEvaluation(t *testing.T) {
	for _, test := range []struct {
		unit         string
		bobbin, peer []float64
		target       target
		expected     string
	}{
		{perSecond, []float64{9e4, 2e5, 123_456}, []float64{12_000}, target{MinImprovement: 10}, "123,000/s (90,000 to 200,000; 3) | <peer> | 12,000/s (1 run) | 10.3× | at least 10× | yes |"},
		{perSecond, []float64{40}, []float64{100}, target{MinImprovement: 0.5}, "| 0.4× | at least 0.5× | **no** |"},
		{milliseconds, []float64{60}, []float64{3000}, target{MinImprovement: 50}, "| 50× | at least 50× | yes |"},
		{milliseconds, []float64{2.4}, []float64{0.8}, target{MaxSlowdown: 2.5}, "| 3× | at most 2.5× | **no** |"},
		{milliseconds, []float64{60}, nil, target{MinImprovement: 50}, "| not measured |  | at least 50× |  |"},
		{kibibytes, []float64{0.9}, nil, target{MaxValue: 1}, "| at most 1 KiB | yes |"},
		{kibibytes, nil, []float64{24}, target{MaxValue: 1}, "| at most 1 KiB |  |"},
	} {
		r := &rowResult{ChartLabel: "a & b", Unit: test.unit, Target: test.target, Peer: series{Name: "<peer>"}}
		for s, values := range map[*series][]float64{&r.Bobbin: test.bobbin, &r.Peer: test.peer} {
			for _, value := range values {
				s.addSample(value, "")
			}
		}
		r.evaluateTarget()
		rs := &resultSet{Rows: []*rowResult{r}}
		assert.Contains(t, rs.renderTable(), test.expected)

		var chart struct {
			Texts []string `xml:"text"`
		}
		require.NoError(t, xml.Unmarshal([]byte(rs.renderChart()), &chart))
		if r.Ratio > 0 {
			assert.Subset(t, chart.Texts, []string{"a & b", "<peer>: " + formatWithUnit(r.Peer.Median, r.Unit)})
		} else {
			assert.NotContains(t, chart.Texts, "a & b")
		}
	}
}

func TestUnrelatedResultsFileIsRejected(t *testing.T) {
	path := filepath.Join(t.TempDir(), "other.json")
	require.NoError(t, os.WriteFile(path, []byte(`{"name": "something else"}`), 0o600))
	assert.ErrorContains(t, runComparison(t.Context(), []string{"--results", path, "--bobbin", "true"}), "not a results file")
}
