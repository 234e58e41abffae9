package drill

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// A taskJournal is the path of a file to which real tasks append "start ID" and "end ID" lines. Only
// the tasks write to it, so it is independent of the servers and agents.
type taskJournal string

// newTask returns a task that sleeps for duration, and records its start and end under containerID.
func (j taskJournal) newTask(containerID uint64, duration time.Duration) *spec.Task {
	const script = `echo "start $2" >>"$1" && sleep "$3" && echo "end $2" >>"$1"`
	id := strconv.FormatUint(containerID, 10)
	return &spec.Task{Name: id, Command: []string{"sh", "-c", script, "task", string(j), id, fmt.Sprintf("%.3f", duration.Seconds())}}
}

// A runCount is how many times one task started and ended.
type runCount struct{ starts, ends int }

// readRunCounts returns the runCount of each ID in the journal.
func (j taskJournal) readRunCounts() (map[uint64]runCount, error) {
	content, err := os.ReadFile(string(j))
	if err != nil {
		return nil, err
	}
	runCounts := map[uint64]runCount{}
	for line := range strings.Lines(string(content)) {
		event, idText, _ := strings.Cut(strings.TrimSpace(line), " ")
		id, err := strconv.ParseUint(idText, 10, 64)
		if err != nil {
			return nil, fmt.Errorf("invalid line %q in the task journal", line)
		}
		count := runCounts[id]
		if event == "start" {
			count.starts++
		} else {
			count.ends++
		}
		runCounts[id] = count
	}
	return runCounts, nil
}

// addExpectedRunCounts sets the runCount of each tracked container in expected. It assumes that a
// task was started in every one. The task of a lost container may have stopped at any stage, so its
// count is that in actual, limited to one run.
func (t *grantTracker) addExpectedRunCounts(expected, actual map[uint64]runCount) {
	for id, container := range t.containers {
		count := runCount{starts: 1}
		switch container.outcome {
		case spec.Outcome_OUTCOME_FINISHED:
			count.ends = 1
		case spec.Outcome_OUTCOME_LOST:
			count.starts = min(actual[id].starts, 1)
			count.ends = min(actual[id].ends, count.starts)
		}
		expected[id] = count
	}
}

func compareRunCounts(actual, expected map[uint64]runCount) (problems problemList) {
	union := maps.Clone(actual)
	maps.Copy(union, expected)
	for _, id := range slices.Sorted(maps.Keys(union)) {
		if actual[id] != expected[id] {
			problems.addf("the task of container %d started %d times and ended %d times, but its master's records imply %d and %d",
				id, actual[id].starts, actual[id].ends, expected[id].starts, expected[id].ends)
		}
	}
	return problems
}
