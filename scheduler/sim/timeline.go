package sim

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/bobbin-sched/bobbin/fsm"
)

// A TimelineEntry is one line of the timeline. Text is for display, and its wording may change.
type TimelineEntry struct {
	At   Seconds `json:"at"`
	App  string  `json:"app"`
	Text string  `json:"text"`
}

// A timelineBuilder collects the timeline lines of one instant, and merges the lines that differ
// only in their node.
type timelineBuilder struct {
	isDisabled  bool
	lines       []*timelineLine
	mergedLines map[lineKey]*timelineLine
	lastMerged  *timelineLine // saves a lookup for each further member of a grant
}

type lineKey struct{ app, key, text string }

type timelineLine struct {
	lineKey
	nodes []string
}

// addLinef adds a line that is never merged.
func (b *timelineBuilder) addLinef(app, format string, args ...any) {
	if !b.isDisabled {
		b.lines = append(b.lines, &timelineLine{app: app, text: fmt.Sprintf(format, args...)})
	}
}

// addNodeLine adds location.Node to a merged line such as "k: 3 granted on w0 (2), w1".
func (b *timelineBuilder) addNodeLine(location Filter, text string) {
	if b.isDisabled {
		return
	}
	key, line := lineKey{location.App, location.Key, text}, b.lastMerged
	if line == nil || line.lineKey != key {
		line = b.mergedLines[key]
	}
	if line == nil {
		if b.mergedLines == nil {
			b.mergedLines = map[lineKey]*timelineLine{}
		}
		line = &timelineLine{lineKey: key}
		b.lines, b.mergedLines[key] = append(b.lines, line), line
	}
	line.nodes, b.lastMerged = append(line.nodes, location.Node), line
}

// flush appends the collected lines to timeline, and resets the builder.
func (b *timelineBuilder) flush(timeline []TimelineEntry, now fsm.Time) []TimelineEntry {
	for _, line := range b.lines {
		text := line.text
		if line.key != "" {
			text = fmt.Sprintf("%s: %d %s on %s", line.key, len(line.nodes), line.text, formatNodeList(line.nodes))
		} else if line.nodes != nil {
			text += " " + formatNodeList(line.nodes)
		}
		timeline = appendDoubling(timeline, TimelineEntry{Seconds(now), line.app, text})
	}
	*b = timelineBuilder{isDisabled: b.isDisabled, lines: b.lines[:0]}
	return timeline
}

// maxListedNodes is the maximum number of nodes that a line lists by name.
const maxListedNodes = 5

func formatNodeList(nodes []string) string {
	var names []string
	counts := make(map[string]int, len(nodes))
	for _, node := range nodes {
		if counts[node]++; counts[node] == 1 && len(names) < maxListedNodes {
			names = append(names, node)
		}
	}
	for i, name := range names {
		if counts[name] > 1 && len(counts) > 1 {
			names[i] += " (" + strconv.Itoa(counts[name]) + ")"
		}
	}
	text := strings.Join(names, ", ")
	if unlistedCount := len(counts) - len(names); unlistedCount > 0 {
		text += fmt.Sprintf(" and %d more", unlistedCount)
	}
	return text
}
