// Package linearizability records the calls that concurrent clients make to a cluster, and checks
// with Porcupine that the history is linearizable. A write whose outcome is unknown stays in the
// history, and may take effect at any later time or never.
package linearizability

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/internal/wait"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

const (
	// The intervals between one client's calls keep the load on the cluster negligible.
	writeInterval, readInterval = 40 * time.Millisecond, 15 * time.Millisecond
	// shortCallTimeout applies to reads, and to one writer. Without it, a reader would stay blocked
	// on a frozen leader, and have no recent call outstanding to expose a stale response when that
	// server resumes.
	shortCallTimeout = 250 * time.Millisecond
	pollInterval     = 5 * time.Millisecond

	// currentLeader is the call.target of a call that the client library routes to the leader.
	currentLeader = "the current leader"
)

// A Recorder runs concurrent clients and records their calls. The writers and one reader follow the
// leader. Each server also has a reader that calls only that server, as a client without the library
// might, which detects a server that responds from stale state.
type Recorder struct {
	client      *client.Client
	queues      []string
	registerApp uint64 // the app whose queue is the register

	startTime time.Time
	// running ends when Stop is called. Calls do not use it, so those in progress can complete.
	running     context.Context
	stopClients context.CancelFunc
	clients     sync.WaitGroup
	lastApp     atomic.Uint64 // the ID from the last acknowledged submission
	moveCount   atomic.Uint64

	mu            sync.Mutex
	history       History
	unexpectedErr error
}

// StartRecorder starts the clients, which move an empty app among queues, and submit other apps.
// queues must be leaf queues. No other client may submit an app until Stop returns.
func StartRecorder(ctx context.Context, c *client.Client, queues []string) (*Recorder, error) {
	r := &Recorder{client: c, queues: queues, startTime: time.Now()}
	var err error
	if r.registerApp, err = r.submitApp(ctx); err != nil {
		return nil, fmt.Errorf("submitting an app for the linearizability check: %w", err)
	}
	r.history.initialState = modelState{r.registerApp, spec.QueuePath(queues[0])}
	r.lastApp.Store(r.registerApp)

	r.running, r.stopClients = context.WithCancel(ctx)
	r.startClient(ctx, writeInterval, r.submitAndKillApp)
	r.startClient(ctx, writeInterval, r.newRegisterWriter(false))
	r.startClient(ctx, writeInterval, r.newRegisterWriter(true))
	r.startClient(ctx, readInterval, r.newReader(currentLeader, c.Apps))
	for _, server := range c.Servers() {
		r.startClient(ctx, readInterval, r.newReader(server.Name, server.Apps))
	}
	return r, nil
}

// AwaitAnswers waits until the cluster has answered minAnswerCount calls of every kind that started
// after this call, and returns an error if that takes longer than timeout. Without answers, any history
// is linearizable.
func (r *Recorder) AwaitAnswers(ctx context.Context, timeout time.Duration) error {
	since := time.Since(r.startTime)
	return wait.Poll(ctx, pollInterval, timeout, func(context.Context) error {
		r.mu.Lock()
		defer r.mu.Unlock()
		return r.history.checkAnswerCounts(since)
	})
}

// Stop waits for the calls in progress, kills the register's app, and returns the history. The error
// includes those of any calls that failed in a way that a fault does not explain.
func (r *Recorder) Stop(ctx context.Context) (*History, error) {
	r.stopClients()
	r.clients.Wait()
	_, err := r.client.Apps.Kill(ctx, &api.KillRequest{App: r.registerApp})
	return &r.history, errors.Join(r.unexpectedErr, err)
}

// startClient repeats makeCall, with interval between calls, until the recorder stops or the cluster
// rejects a call.
func (r *Recorder) startClient(ctx context.Context, interval time.Duration, makeCall func(context.Context) error) {
	r.clients.Go(func() {
		for {
			if err := makeCall(ctx); err != nil && !isOutcomeUnknown(err) {
				r.mu.Lock()
				defer r.mu.Unlock()
				r.unexpectedErr = errors.Join(r.unexpectedErr, err)
				return
			}
			if wait.Sleep(r.running, interval) != nil {
				return
			}
		}
	})
}

// isOutcomeUnknown reports whether a call that failed with err may have taken effect.
func isOutcomeUnknown(err error) bool {
	code := status.Code(err)
	return code == codes.Unavailable || code == codes.DeadlineExceeded || code == codes.Canceled || errors.Is(err, context.DeadlineExceeded)
}

// recordCall times send, which performs c and stores the response in it, and adds c to the history.
// A failed write is added with the end time neverReturned. A failed read is omitted.
func (r *Recorder) recordCall(c call, send func(*call) error) error {
	c.start = time.Since(r.startTime)
	err := send(&c)
	if c.end = time.Since(r.startTime); err != nil {
		c.end = neverReturned
	}
	if err == nil || c.kind == submitApp || c.kind == writeQueue {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.history.calls = append(r.history.calls, c)
	}
	return err
}

func (r *Recorder) submitApp(ctx context.Context) (uint64, error) {
	response, err := r.client.Apps.Submit(ctx, &api.SubmitRequest{App: &spec.App{Name: "history", Queue: r.queues[0]}})
	return response.GetApp(), err
}

// submitAndKillApp increments the counter.
func (r *Recorder) submitAndKillApp(ctx context.Context) error {
	var app uint64
	err := r.recordCall(call{kind: submitApp, target: currentLeader}, func(c *call) (err error) {
		app, err = r.submitApp(ctx)
		c.app = app
		return err
	})
	if err == nil {
		r.lastApp.Store(app)
		_, err = r.client.Apps.Kill(ctx, &api.KillRequest{App: app})
	}
	return err
}

// newRegisterWriter returns a client that moves the register's app to the next queue. With
// useShortTimeout, it applies shortCallTimeout until its first failed call. It abandons no more than
// one, because every write with an unknown outcome could make a stale read appear legal.
func (r *Recorder) newRegisterWriter(useShortTimeout bool) func(context.Context) error {
	return func(ctx context.Context) error {
		if useShortTimeout {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, shortCallTimeout)
			defer cancel()
		}
		queue := spec.QueuePath(r.queues[r.moveCount.Add(1)%uint64(len(r.queues))])
		return r.recordCall(call{kind: writeQueue, queue: queue, target: currentLeader}, func(*call) error {
			_, err := r.client.Apps.Move(ctx, &api.MoveRequest{App: r.registerApp, Queue: queue})
			useShortTimeout = useShortTimeout && err == nil
			return err
		})
	}
}

// newReader returns a client that cycles through three reads: a lookup of the last acknowledged app
// (step 0), a lookup of the next app ID (step 1), and a read of the register (step 2).
func (r *Recorder) newReader(target string, apps api.AppsClient) func(context.Context) error {
	var step uint64
	return func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, shortCallTimeout)
		defer cancel()
		if step = (step + 1) % 3; step == 2 {
			return r.recordCall(call{kind: readQueue, target: target}, func(c *call) error {
				app, err := apps.Get(ctx, &api.GetAppRequest{App: r.registerApp})
				c.queue = app.GetInfo().GetQueue()
				return err
			})
		}
		return r.recordCall(call{kind: lookUpApp, app: r.lastApp.Load() + step, target: target}, func(c *call) error {
			_, err := apps.Get(ctx, &api.GetAppRequest{App: c.app})
			if c.found = err == nil; status.Code(err) == codes.NotFound {
				return nil
			}
			return err
		})
	}
}
