package loadgen

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// A Master is the simulated master of one app.
type Master struct {
	*client.Master

	mu     sync.Mutex
	totals map[string]uint64 // the last total sent for each ask key
}

// A MessageHandler handles the messages to a master, one at a time. An error fails the Load.
type MessageHandler func(*Master, *api.MasterNews) error

// Submit submits app, and passes every message for its master to handle. It is safe for concurrent
// use.
func (l *Load) Submit(ctx context.Context, app *spec.App, handle MessageHandler) (*Master, error) {
	stream, err := l.cluster.Client.Submit(ctx, app)
	if err != nil {
		return nil, fmt.Errorf("submitting %s: %w", app.Name, err)
	}
	m := &Master{Master: stream, totals: map[string]uint64{}}
	l.workers.Go(func() {
		defer stream.Close()
		for {
			message, err := stream.Next(l.ctx)
			if err == nil {
				err = handle(m, message)
			}
			if _, ended := errors.AsType[*client.EndedError](err); ended && l.shared {
				return
			} else if err != nil {
				l.Fail(fmt.Errorf("the master of %s: %w", app.Name, err))
				return
			}
		}
	})
	return m, nil
}

// RequestContainers raises the total of ask by count. ask.Total is ignored. Only the first call for
// a key sends the whole ask.
func (m *Master) RequestContainers(ask *spec.Ask, count int) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	total, sent := m.totals[ask.Key]
	update := &spec.Ask{Key: ask.Key}
	if !sent {
		update = ask.CloneVT()
	}
	update.Total = total + uint64(count)
	m.totals[ask.Key] = update.Total
	return m.Ask(update)
}

// RequestedCount returns the total number of containers that the master has requested.
func (m *Master) RequestedCount() (sum uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, total := range m.totals {
		sum += total
	}
	return sum
}

// NewLongTaskAsk returns an ask whose task runs until a simulated node ends it. It must not be placed
// on a real node. The task's name is the ask's key.
func NewLongTaskAsk(cores, memoryGiB int) *spec.Ask {
	key := fmt.Sprintf("%dx%d", cores, memoryGiB)
	return &spec.Ask{Key: key, Resources: newResources(cores, memoryGiB), Task: &spec.Task{Name: key, Command: []string{"sleep", "infinity"}}}
}

// NewShortTaskAsk returns an ask whose task exits as soon as it reaches its node.
func NewShortTaskAsk(cores, memoryGiB int) *spec.Ask {
	ask := NewLongTaskAsk(cores, memoryGiB)
	ask.Task.Command = shortTaskCommand
	return ask
}

// SplitEvenly divides total into partCount nearly equal integers, and returns the one at index.
func SplitEvenly(total, index, partCount int) int { return (total + partCount - 1 - index) / partCount }
