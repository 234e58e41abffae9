package job

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/client/pool"
	"github.com/bobbin-sched/bobbin/internal/wait"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

const (
	progressInterval = 100 * time.Millisecond
	// waitReasonDelay is how long no task must have started before the reason is shown.
	waitReasonDelay = 2 * time.Second
	// waitReasonRefreshInterval is the maximum delay between requests for that reason. It is also
	// the minimum delay before a reason that differs only in its numbers is shown again.
	waitReasonRefreshInterval = 15 * time.Second
	// maxIncidents limits the failed or interrupted runs that are reported while the job runs.
	maxIncidents = 20
)

// A progressReporter shows a job's progress, incidents and wait reasons on a Display. It calls the
// Display from its own goroutines, so that a blocked Display never delays the master.
type progressReporter struct {
	client        *client.Client
	appID         uint64
	display       Display
	stop          func()      // waits for the goroutines, and so may block on the display
	notes         chan string // has capacity for every incident and exclusion
	incidentCount int

	mu            sync.Mutex
	progress      Progress
	lastTaskStart time.Time
}

// startProgressReporter starts a progressReporter. The caller must call its stop function.
func startProgressReporter(c *client.Client, appID uint64, state *jobState, display Display) *progressReporter {
	ctx, cancel := context.WithCancel(context.Background())
	var goroutines sync.WaitGroup
	r := &progressReporter{client: c, appID: appID, display: display, notes: make(chan string, maxIncidents+2*maxExcludedNodes), lastTaskStart: time.Now()}
	r.stop = func() {
		cancel()
		goroutines.Wait()
	}
	r.updateProgress(state)
	goroutines.Go(func() { r.showProgress(ctx) })
	goroutines.Go(func() { r.showWaitReasons(ctx) })
	return r
}

// updateProgress takes the task counts and the new notes from state.
func (r *progressReporter) updateProgress(state *jobState) {
	for _, note := range state.notes {
		r.addNote(note)
	}
	state.notes = nil
	r.mu.Lock()
	defer r.mu.Unlock()
	r.progress = Progress{state.Summary.App, state.Summary.Tasks, state.Summary.Succeeded, state.Summary.Failed, state.countWaiting()}
}

// handleEvent records the time of a task start, or queues a note about a failed or interrupted run.
// willRetry is true if event's task will run again.
func (r *progressReporter) handleEvent(state *jobState, event pool.Event, willRetry bool) {
	if event.Kind == pool.TaskStarted {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.lastTaskStart = time.Now()
	}
	// A command that starts nowhere is reported only once, as the job's error.
	mayBeFatal := isStartFailure(event) && !state.isCommandValid() && (willRetry || !state.job.isProgramFromInput())
	if !event.Failed() && !event.Interrupted() || r.incidentCount == maxIncidents || mayBeFatal {
		return
	}
	if index, ok := state.parseTaskIndex(event); ok {
		note := state.buildFailure(index, event).String()
		if willRetry {
			note += "; it will run again"
		}
		r.incidentCount++
		r.addNote(note)
	}
}

// addNote queues note for display, or drops it if the display is that far behind.
func (r *progressReporter) addNote(note string) {
	select {
	case r.notes <- note:
	default:
	}
}

func (r *progressReporter) getProgress() (progress Progress, lastTaskStart time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.progress, r.lastTaskStart
}

// showProgress shows the queued notes and the progress every progressInterval. It drops the notes
// that are still queued when ctx ends, because the summary covers them.
func (r *progressReporter) showProgress(ctx context.Context) {
	for wait.Sleep(ctx, progressInterval) == nil {
		for len(r.notes) > 0 {
			r.display.ShowNote(<-r.notes)
		}
		progress, _ := r.getProgress()
		r.display.ShowProgress(progress)
	}
}

// showWaitReasons shows why tasks are waiting, whenever none has started for waitReasonDelay and
// the reason has changed. It ignores changes to the reason's numbers, such as a countdown, until
// waitReasonRefreshInterval has passed.
func (r *progressReporter) showWaitReasons(ctx context.Context) {
	var shownReason string
	var shownAt time.Time
	// pollInterval grows while nothing changes, because each Why call costs a commit.
	for pollInterval := time.Second; wait.Sleep(ctx, pollInterval) == nil; {
		progress, lastTaskStart := r.getProgress()
		pollInterval = min(max(time.Second, min(time.Since(lastTaskStart), time.Since(shownAt))/2), waitReasonRefreshInterval)
		if progress.Waiting == 0 || time.Since(lastTaskStart) < waitReasonDelay {
			continue
		}
		response, err := r.client.Apps.Why(ctx, &api.WhyRequest{App: r.appID})
		if err != nil || len(response.Asks) == 0 {
			continue // client.Options.OnOutage reports an outage, and runTasks any other failure
		}
		reason := response.Asks[0].Reason
		if removeDigits(reason) != removeDigits(shownReason) || reason != shownReason && time.Since(shownAt) > waitReasonRefreshInterval {
			r.display.ShowNote(fmt.Sprintf("%s is waiting: %s", progress.App, reason))
			shownReason, shownAt = reason, time.Now()
		}
	}
}

func removeDigits(text string) string {
	return strings.Join(strings.FieldsFunc(text, unicode.IsDigit), "")
}
