package drill

import (
	"context"
	"fmt"
	"sync"

	"github.com/bobbin-sched/bobbin/bench/loadgen"
	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// A trackedMaster is the master of one of the drill's apps, which records every update it receives.
type trackedMaster struct {
	*loadgen.Master
	name, queue string

	mu      sync.Mutex // guards tracker, and is held while an update is handled
	tracker *grantTracker
}

// submitApp submits an app and adds its master to d.masters. Each update is recorded in the master's
// tracker, and then passed to onUpdate if that is not nil.
func (d *drill) submitApp(ctx context.Context, name, queue string, onUpdate loadgen.MessageHandler) (m *trackedMaster, err error) {
	m = &trackedMaster{name: name, queue: queue, tracker: newGrantTracker()}
	m.Master, err = d.load.Submit(ctx, &spec.App{Name: name, Queue: queue}, func(master *loadgen.Master, update *api.MasterNews) error {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.tracker.handleUpdate(update)
		if onUpdate == nil {
			return nil
		}
		return onUpdate(master, update)
	})
	d.masters = append(d.masters, m)
	return m, err
}

func (m *trackedMaster) grantedCount() uint64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.tracker.grantedCount()
}

func (m *trackedMaster) endedCount() uint64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.tracker.endedCount
}

func (m *trackedMaster) lostCount() uint64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	var counters spec.Counters
	m.tracker.addToCounters(&counters)
	return counters.Lost
}

// allowLossOn makes it valid for a container to be lost on nodeName only, or nowhere if that is empty.
func (m *trackedMaster) allowLossOn(nodeName string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.tracker.lostNode = nodeName
}

// awaitAllGrants waits until the master has received every container that it has requested.
func (m *trackedMaster) awaitAllGrants(ctx context.Context) error {
	return loadgen.WaitForCount(ctx, m.grantedCount, m.RequestedCount(), fmt.Sprintf("containers of the app %q are granted", m.name))
}

// awaitEndedCount waits until at least count of the master's containers have ended.
func (m *trackedMaster) awaitEndedCount(ctx context.Context, count uint64) error {
	return loadgen.WaitForCount(ctx, m.endedCount, count, fmt.Sprintf("containers of the app %q have ended", m.name))
}

// listContainers returns the live containers of m's app, as the leader lists them.
func (d *drill) listContainers(ctx context.Context, m *trackedMaster) ([]*api.Container, error) {
	return client.Collect(d.cluster.Client.ListContainers(ctx, m.App))
}

func (d *drill) killApp(ctx context.Context, app uint64) error {
	_, err := d.cluster.Client.Apps.Kill(ctx, &api.KillRequest{App: app})
	return err
}
