package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/google/renameio/v2"
)

// A resultSet is the content of the results file. Its JSON keys must not change.
type resultSet struct {
	Machine string       `json:"machine"`
	Rows    []*rowResult `json:"rows"`
}

// A rowResult holds the samples of one row. Rows that share a trial keep separate copies, so
// measuring one again never changes the ratio of another.
type rowResult struct {
	ID          string    `json:"id"`
	Description string    `json:"measure"`
	ChartLabel  string    `json:"charted,omitempty"`
	Unit        string    `json:"unit"`
	StartedAt   time.Time `json:"began"`
	Version     string    `json:"version"`
	Bobbin      series    `json:"bobbin"`
	Peer        series    `json:"peer"`
	Target      target    `json:"target"`
	// Ratio compares the medians. It is the factor by which Bobbin is better or, if
	// Target.MaxSlowdown is set, worse.
	Ratio float64 `json:"ratio,omitempty"`
	// Met is nil if the row has no target or lacks samples.
	Met *bool `json:"met"`
}

// A series holds the samples of one program in one row.
type series struct {
	Name     string    `json:"name"`
	Trial    string    `json:"trial"`
	Samples  []float64 `json:"samples"`
	Median   float64   `json:"median"`
	Min      float64   `json:"min"`
	Max      float64   `json:"max"`
	Notes    []string  `json:"notes,omitempty"`
	Failures int       `json:"failures,omitempty"`
}

func (s *series) addSample(value float64, note string) {
	s.Samples = append(s.Samples, value)
	s.Median, s.Min, s.Max = median(s.Samples), slices.Min(s.Samples), slices.Max(s.Samples)
	if note != "" {
		s.Notes = append(s.Notes, fmt.Sprintf("run %d: %s", len(s.Samples), note))
	}
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// evaluateTarget computes Ratio and Met.
func (r *rowResult) evaluateTarget() {
	r.Ratio, r.Met = 0, nil
	bobbin, peer := r.Bobbin.Median, r.Peer.Median
	if bobbin > 0 && peer > 0 {
		r.Ratio = peer / bobbin
		if (r.Unit == perSecond) != (r.Target.MaxSlowdown > 0) {
			r.Ratio = bobbin / peer
		}
	}
	switch t := r.Target; {
	case t.MaxValue > 0 && len(r.Bobbin.Samples) > 0:
		r.Met = new(bobbin <= t.MaxValue)
	case t.MinImprovement > 0 && r.Ratio > 0:
		r.Met = new(r.Ratio >= t.MinImprovement)
	case t.MaxSlowdown > 0 && r.Ratio > 0:
		r.Met = new(r.Ratio <= t.MaxSlowdown)
	}
}

func (rs *resultSet) findRow(id string) *rowResult {
	if i := slices.IndexFunc(rs.Rows, func(r *rowResult) bool { return r.ID == id }); i >= 0 {
		return rs.Rows[i]
	}
	return nil
}

// resetRow replaces the result for r with an empty one, and returns that.
func (rs *resultSet) resetRow(r row, version string) *rowResult {
	empty := &rowResult{
		ID: r.id, Description: r.description, ChartLabel: r.chartLabel, Unit: r.unit, Target: r.target, StartedAt: time.Now().Truncate(time.Second), Version: version,
		Bobbin: series{Name: r.bobbin.name, Trial: r.bobbin.trial.name}, Peer: series{Name: r.peer.name, Trial: r.peer.trial.name},
	}
	rs.Rows = append(slices.DeleteFunc(rs.Rows, func(old *rowResult) bool { return old.ID == r.id }), empty)
	order := listRowIDs()
	slices.SortFunc(rs.Rows, func(a, b *rowResult) int { return cmp.Compare(slices.Index(order, a.ID), slices.Index(order, b.ID)) })
	return empty
}

// loadResults reads the results file at path. It returns an empty set if the file does not exist.
func loadResults(path string) (*resultSet, error) {
	rs := &resultSet{}
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return rs, nil
	} else if err != nil {
		return nil, err
	}
	// Reject an unrelated file, which save would overwrite.
	if err := json.Unmarshal(text, rs); err != nil || rs.Machine == "" || slices.Contains(rs.Rows, nil) {
		return nil, errors.Join(fmt.Errorf("%s is not a results file; choose another with --results", path), err)
	}
	return rs, nil
}

func (rs *resultSet) encode() ([]byte, error) {
	text, err := json.MarshalIndent(rs, "", "  ")
	return append(text, '\n'), err
}

func (rs *resultSet) save(path string) error {
	for _, r := range rs.Rows {
		r.evaluateTarget()
	}
	text, err := rs.encode()
	if err != nil {
		return err
	}
	return renameio.WriteFile(path, text, 0o644)
}
