package console

import (
	"bytes"
	"context"
	"crypto/rand"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

const (
	// initialTailBytes is how much of each node's existing output a new tail reads.
	initialTailBytes = 64 << 10
	// maxTailBytesPerSecond limits the rate at which the leader relays output for one tail.
	maxTailBytesPerSecond = 1 << 20
	// tailIdleTimeout is how long a tail stays open after the last request for it.
	tailIdleTimeout = 10 * time.Second

	maxTailLines = 2000
	maxLineBytes = 4 << 10
)

// A logTailer keeps one log stream open for each app or task that a page is showing. Pages poll it
// instead of streaming, because a browser allows only six connections per host across all tabs.
type logTailer struct {
	ctx        context.Context
	streamLogs streamLogsFunc

	mu    sync.Mutex // also guards each logTail
	tails map[tailKey]*logTail
}

// A streamLogsFunc is the client's method for streaming task output. Tests substitute a fake.
type streamLogsFunc func(context.Context, *api.LogsRequest, func(*api.LogsResponse) error) error

type tailKey struct {
	appID    uint64
	taskName string // empty for all of the app's tasks
}

// A logTail buffers the latest lines of one log stream.
type logTail struct {
	id         string
	idleTimer  *time.Timer
	lines      []logLine // the last maxTailLines lines
	totalLines int       // every line received, including those dropped from lines
	done       bool
	err        error
}

type logLine struct {
	Node   string `json:"node"`
	Task   string `json:"task"`
	Stream string `json:"stream"` // "stdout", "stderr", or "gap" for a message about missing output
	Text   string `json:"text"`
}

// An excerpt holds the lines that a page has not yet received. The page passes Tail and Next in its
// next request, and clears its view if the response has a different Tail.
type excerpt struct {
	Tail  string    `json:"tail"` // logTail.id
	Next  int       `json:"next"` // the number of the line after Lines
	Lines []logLine `json:"lines"`
	Done  bool      `json:"done"`
}

// init must be called before any other method. Streams are canceled when ctx ends.
func (t *logTailer) init(ctx context.Context, streamLogs streamLogsFunc) {
	t.ctx, t.streamLogs, t.tails = ctx, streamLogs, map[tailKey]*logTail{}
}

func (t *logTailer) handleLogs(r *http.Request) (excerpt, time.Duration, error) {
	appID, err := parseAppID(r)
	if err != nil {
		return excerpt{}, 0, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	key := tailKey{appID, r.FormValue("task")}
	tail := t.tails[key]
	if tail == nil {
		tail = t.startTailLocked(key)
	}
	if tail.err != nil { // idleTimer is not reset, so the tail expires and a later request retries
		return excerpt{}, 0, tail.err
	}
	tail.idleTimer.Reset(tailIdleTimeout)

	unreadCount := len(tail.lines)
	if next, err := strconv.Atoi(r.FormValue("next")); err == nil && r.FormValue("tail") == tail.id {
		unreadCount = min(unreadCount, max(0, tail.totalLines-next))
	}
	lines := append([]logLine{}, tail.lines[len(tail.lines)-unreadCount:]...)
	return excerpt{tail.id, tail.totalLines, lines, tail.done}, 0, nil
}

func (t *logTailer) startTailLocked(key tailKey) *logTail {
	ctx, cancel := context.WithCancel(t.ctx)
	tail := &logTail{id: rand.Text()}
	t.tails[key] = tail
	tail.idleTimer = time.AfterFunc(tailIdleTimeout, func() {
		cancel()
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.tails[key] == tail {
			delete(t.tails, key)
		}
	})

	request := &api.LogsRequest{App: key.appID, Follow: true, Tail: initialTailBytes}
	if key.taskName != "" { // read from the start: one task's output can be anywhere in a node's log
		request.Task, request.Tail = &key.taskName, 0
	}
	go func() {
		limiter := rate.NewLimiter(maxTailBytesPerSecond, maxTailBytesPerSecond)
		err := t.streamLogs(ctx, request, func(page *api.LogsResponse) error {
			lines := toLogLines(page)
			t.mu.Lock()
			tail.totalLines += len(lines)
			tail.lines = slices.Delete(append(tail.lines, lines...), 0, max(0, len(tail.lines)+len(lines)-maxTailLines))
			t.mu.Unlock()
			return limiter.WaitN(ctx, min(page.SizeVT(), maxTailBytesPerSecond))
		})
		t.mu.Lock()
		defer t.mu.Unlock()
		tail.done, tail.err = true, err
	}()
	return tail
}

func toLogLines(page *api.LogsResponse) (lines []logLine) {
	if page.Gap != "" {
		lines = append(lines, logLine{Node: page.Node, Stream: "gap", Text: "some output is missing: " + page.Gap})
	}
	for _, chunk := range page.Output {
		stream := "stdout"
		if chunk.Stderr {
			stream = "stderr"
		}
		for text := range bytes.Lines(chunk.Data) {
			lines = append(lines, logLine{page.Node, chunk.Task, stream, spec.Truncate(toPlainText(text), maxLineBytes)})
		}
	}
	return lines
}

// terminalControlPattern matches ANSI control sequences, such as colors, and the text before a
// carriage return, which a terminal would overwrite.
var terminalControlPattern = regexp.MustCompile(`\x1b\[[0-?]*[ -/]*[@-~]|(?m:^.*\r)`)

// toPlainText removes trailing newlines and the matches of terminalControlPattern from output.
func toPlainText(output []byte) string {
	output = bytes.ReplaceAll(bytes.TrimRight(output, "\r\n"), []byte("\r\n"), []byte("\n"))
	return string(terminalControlPattern.ReplaceAll(output, nil))
}
