package job

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/client/pool"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/internal/wait"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

const (
	// A task may write this much more output than the Display has shown. A terminal's window is small,
	// because all of it is still shown after Ctrl-C.
	pipeOutputWindow     = 8 << 20
	terminalOutputWindow = 256 << 10
	// inputReadSize matches the capacity of a pipe.
	inputReadSize = 64 << 10
	// A request that is not delivered is retried with exponential backoff between these delays.
	minInputRetryDelay = 2 * time.Millisecond
	maxInputRetryDelay = 200 * time.Millisecond
)

// A Console is the user's end of an interactive task. Its output goes to the Display.
type Console struct {
	// Input is the task's standard input. It is not read until the task has started. A Read may still
	// be in progress when Run returns.
	Input io.Reader
	// WindowSizes, if not nil, delivers each new size of the task's terminal.
	WindowSizes <-chan *spec.WindowSize
}

// checkInteractive rejects the settings that would need an interactive task's input more than once.
func (j *Job) checkInteractive() error {
	switch taskCount := j.getIndexes().count(); {
	case !j.Task.Interactive:
		return nil
	case taskCount != 1:
		return fmt.Errorf("an interactive job must have one task, not %d, because there is one standard input; send data to several tasks with --file or --each", taskCount)
	case j.Retries != 0:
		return errors.New("an interactive task cannot have retries, because its standard input cannot be read again; remove --retries, or send the data with --file")
	case j.Ask.Gang:
		return errors.New("an interactive job has one task, so it cannot be a gang; remove --gang")
	case j.Console == nil:
		return errors.New("an interactive job needs a Console, and so cannot be detached")
	}
	return nil
}

// An inputSession connects a Console to its task. As a Display, it counts the output that was shown.
type inputSession struct {
	Display
	client       *client.Client
	appID        uint64
	console      *Console
	outputWindow uint64

	containerID   atomic.Uint64 // of the task's current attempt
	taskStarted   wait.Signal
	isConnected   atomic.Bool // the Console's input may have been consumed
	shownSize     atomic.Uint64
	shownSizeGrew wait.Signal // by a part of outputWindow
}

// startInputSession starts sending job's input. It calls abortJob if that fails.
func startInputSession(ctx context.Context, c *client.Client, appID uint64, job *Job, display Display, abortJob context.CancelCauseFunc) (_ *inputSession, stop func()) {
	s := &inputSession{
		Display: display, client: c, appID: appID, console: job.Console, outputWindow: pipeOutputWindow,
		taskStarted: wait.NewSignal(), shownSizeGrew: wait.NewSignal(),
	}
	if job.Task.Terminal != nil {
		s.outputWindow = terminalOutputWindow
	}
	ctx, cancel := context.WithCancel(ctx)
	var goroutines sync.WaitGroup
	start := func(send func(context.Context) error) {
		goroutines.Go(func() {
			if err := send(ctx); err != nil && ctx.Err() == nil {
				abortJob(fmt.Errorf("%w: %w", errInputWrite, err))
			}
		})
	}
	start(func(ctx context.Context) error {
		select {
		case <-s.taskStarted:
		case <-ctx.Done():
			return nil
		}
		if _, err := s.sendRequest(ctx, &api.WriteInputRequest{OutputLimit: s.shownSize.Load() + s.outputWindow}); err != nil {
			return err
		}
		s.isConnected.Store(true)
		start(s.sendInput)
		return s.sendControls(ctx)
	})
	return s, func() {
		cancel()
		goroutines.Wait()
	}
}

// errInputWrite wraps an error from reading or sending a Console's input.
var errInputWrite = errors.New("cannot pass standard input to the task")

// handleEvent follows the task to its container. It returns an error if the task would run again
// without the input that it has consumed. s may be nil.
func (s *inputSession) handleEvent(event pool.Event, willRetry bool) error {
	switch {
	case s == nil:
	case event.Kind == pool.TaskStarted:
		s.containerID.Store(event.Container.ID)
		s.taskStarted.Notify()
	case willRetry && s.isConnected.Load():
		return fmt.Errorf("the interactive task on %s ended (%s), and is not rerun because its input cannot be read again", event.Container.Node, event.Outcome.Label())
	}
	return nil
}

// ShowOutput shows page, and then lets the task write as much again.
func (s *inputSession) ShowOutput(page *api.LogsResponse) error {
	err := s.Display.ShowOutput(page)
	var size uint64
	for _, chunk := range page.Output {
		size += uint64(len(chunk.Data))
	}
	if page.Gap != "" && s.shownSize.Load() < math.MaxInt64/2 {
		size = math.MaxInt64 / 2 // an unknown amount will never be shown, so flow control ends
	}
	step := s.outputWindow / 4
	if total := s.shownSize.Add(size); total/step != (total-size)/step {
		s.shownSizeGrew.Notify()
	}
	return err
}

// sendControls sends window sizes and output limits, which must not queue behind unread input.
func (s *inputSession) sendControls(ctx context.Context) error {
	for {
		request := &api.WriteInputRequest{}
		select {
		case request.WindowSize = <-s.console.WindowSizes:
		case <-s.shownSizeGrew:
		case <-ctx.Done():
			return nil
		}
		request.OutputLimit = s.shownSize.Load() + s.outputWindow
		if _, err := s.sendRequest(ctx, request); err != nil {
			return err
		}
	}
}

// sendInput sends the Console's input, and resends each part until the supervisor has acknowledged it.
func (s *inputSession) sendInput(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	reads := readInBackground(ctx, s.console.Input)
	for request := new(api.WriteInputRequest); ; {
		// Wait only if there is nothing to send, and otherwise add what has been read meanwhile.
		for !request.Eof && (len(request.Data) == 0 || len(reads) > 0 && len(request.Data)+inputReadSize <= api.MaxInputBytes) {
			select {
			case read := <-reads:
				request.Data, request.Eof = append(request.Data, read.data...), read.err != nil
				if read.err != nil && !errors.Is(read.err, io.EOF) {
					return read.err // the task must not mistake part of its input for the whole
				}
			case <-ctx.Done():
				return nil
			}
		}
		response, err := s.sendRequest(ctx, request)
		if err != nil || response.Closed {
			return err
		}
		acceptedSize := response.Offset - request.Offset
		if acceptedSize > uint64(len(request.Data)) {
			return fmt.Errorf("the task has received %d bytes, but the next byte to send is at offset %d; another client may be writing to it", response.Offset, request.Offset)
		}
		request.Offset, request.Data = response.Offset, request.Data[acceptedSize:]
	}
}

type readResult struct {
	data []byte
	err  error
}

// readInBackground reads ahead by at most one request, until an error or until ctx ends.
func readInBackground(ctx context.Context, reader io.Reader) <-chan readResult {
	results := make(chan readResult, api.MaxInputBytes/inputReadSize)
	go func() {
		for buffer := make([]byte, inputReadSize); ctx.Err() == nil; {
			n, err := reader.Read(buffer)
			select {
			case results <- readResult{bytes.Clone(buffer[:n]), err}:
			case <-ctx.Done():
			}
			if err != nil {
				return
			}
		}
	}()
	return results
}

// sendRequest repeats request until the task's supervisor has received it.
func (s *inputSession) sendRequest(ctx context.Context, request *api.WriteInputRequest) (*api.WriteInputResponse, error) {
	for delay := minInputRetryDelay; ; delay = min(2*delay, maxInputRetryDelay) {
		request.App, request.Container = s.appID, s.containerID.Load()
		response, err := s.client.Apps.WriteInput(ctx, request)
		isTransient := err == nil || status.Code(err) == codes.Unavailable || status.Code(err) == codes.ResourceExhausted
		if response.GetDelivered() || !isTransient {
			return response, err
		}
		if err := wait.Sleep(ctx, delay); err != nil {
			return nil, err
		}
	}
}
