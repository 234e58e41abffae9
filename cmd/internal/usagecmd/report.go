package usagecmd

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bobbin-sched/bobbin/cmd/internal/output"
	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// A usageReport is the result of the command.
type usageReport struct {
	By string `json:"by"`
	intervalUsage
	Intervals []intervalUsage `json:"intervals,omitempty"` // with --step
}

type intervalUsage struct {
	Start time.Time     `json:"start"`
	End   time.Time     `json:"end"`
	Usage []groupUsage  `json:"usage"` // most cpu first
	Total resourceHours `json:"total"`
}

// A groupUsage has either User or Queue.
type groupUsage struct {
	User  string `json:"user,omitempty"`
	Queue string `json:"queue,omitempty"`
	resourceHours
}

type resourceHours struct {
	CPU    float64            `json:"cpu_core_hours"`
	Memory float64            `json:"memory_gib_hours"`
	Named  map[string]float64 `json:"named_resource_hours"`
}

// add adds amountMs, which is in the units of api.UsageSeries, to the resource name.
func (h *resourceHours) add(name string, amountMs float64) {
	const hourMs, millicoresPerCore, bytesPerGiB = 60 * 60 * 1000, 1000, 1 << 30
	switch name {
	case resource.CPU:
		h.CPU += amountMs / (hourMs * millicoresPerCore)
	case resource.Memory:
		h.Memory += amountMs / (hourMs * bytesPerGiB)
	default:
		h.Named[name] += amountMs / hourMs
	}
}

func newUsageReport(response *api.GetUsageResponse, groupBy string, hasSteps bool) usageReport {
	bucketCount := len(response.BoundariesUnixMs) - 1
	report := usageReport{By: groupBy, intervalUsage: sumBuckets(response, groupBy, 0, bucketCount)}
	if hasSteps {
		for i := range bucketCount {
			report.Intervals = append(report.Intervals, sumBuckets(response, groupBy, i, i+1))
		}
	}
	return report
}

// sumBuckets returns the usage in the buckets of response from index start up to index end.
func sumBuckets(response *api.GetUsageResponse, groupBy string, start, end int) intervalUsage {
	interval := intervalUsage{
		Start: time.UnixMilli(response.BoundariesUnixMs[start]).UTC(), End: time.UnixMilli(response.BoundariesUnixMs[end]).UTC(),
		Usage: []groupUsage{}, Total: resourceHours{Named: map[string]float64{}},
	}
	for _, group := range response.Groups {
		row, hasUsage := groupUsage{User: group.Name, Named: map[string]float64{}}, false
		if groupBy == byQueue {
			row.User, row.Queue = "", group.Name
		}
		for _, series := range group.Series {
			var sum float64
			for _, amountMs := range series.AmountMs[start:end] {
				sum += amountMs
			}
			if sum > 0 {
				row.add(series.Resource, sum)
				interval.Total.add(series.Resource, sum)
				hasUsage = true
			}
		}
		if hasUsage {
			interval.Usage = append(interval.Usage, row)
		}
	}
	slices.SortStableFunc(interval.Usage, func(a, b groupUsage) int { return cmp.Compare(b.CPU, a.CPU) })
	return interval
}

// print writes the report as text. since is the requested duration, or 0.
func (r usageReport) print(w io.Writer, since time.Duration) error {
	covered := r.End.Sub(r.Start)
	summary := fmt.Sprintf("from %s to %s (%s)", formatTime(r.Start), formatTime(r.End), formatDuration(covered))
	if since == 0 || covered < since.Truncate(time.Millisecond) {
		summary += ", which is all the retained history"
	}
	if len(r.Usage) == 0 {
		return output.Linef("No usage %s.", summary)(w)
	}
	fmt.Fprintf(w, "Usage %s.\n\n", summary)

	names := slices.Sorted(maps.Keys(r.Total.Named))
	headings := []string{strings.ToUpper(r.By), "CPU CORE-HOURS", "MEMORY GiB-HOURS"}
	for _, name := range names {
		headings = append(headings, strings.ToUpper(name)+" HOURS")
	}
	formatRow := func(label string, hours resourceHours) []string {
		cells := []string{label, formatHours(hours.CPU), formatHours(hours.Memory)}
		for _, name := range names {
			cells = append(cells, formatHours(hours.Named[name]))
		}
		return cells
	}
	table := output.NewTable(w)
	table.StartSection(append([]string{"FROM"}, headings...)...)
	for _, interval := range r.Intervals {
		for _, row := range interval.Usage {
			table.AddRow(append([]string{formatTime(interval.Start)}, formatRow(row.User+row.Queue, row.resourceHours)...)...)
		}
	}
	table.StartSection(headings...)
	for _, row := range r.Usage {
		table.AddRow(formatRow(row.User+row.Queue, row.resourceHours)...)
	}
	table.AddRow(formatRow("(total)", r.Total)...)
	return table.Flush()
}

func formatTime(t time.Time) string { return t.Local().Format("2006-01-02 15:04:05 MST") }

func formatDuration(duration time.Duration) string {
	const day = 24 * time.Hour
	if duration < day {
		return duration.Round(100 * time.Millisecond).String()
	}
	return fmt.Sprintf("%dd%s", duration/day, (duration % day).Truncate(time.Second))
}

// formatHours uses two decimals, or as many as give three significant digits. It returns "" for 0.
func formatHours(hours float64) string {
	if hours == 0 {
		return ""
	}
	return strconv.FormatFloat(hours, 'f', max(2, 2-int(math.Floor(math.Log10(hours)))), 64)
}
