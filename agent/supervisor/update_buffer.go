package supervisor

import (
	"encoding/json"
	"io"
	"slices"
	"sync"

	"github.com/bobbin-sched/bobbin/internal/wait"
)

// An updateBuffer accumulates an Update for the agent, so that a slow or frozen agent never blocks
// a task. While no agent is attached it discards changes, because the next Handshake carries the
// full state.
type updateBuffer struct {
	mu         sync.Mutex
	wakeSender wait.Signal // nil while no agent is attached
	pending    *Update
}

// attach starts a goroutine that writes handshake to agent, and then each pending Update until
// detach.
func (b *updateBuffer) attach(agent io.Writer, handshake Handshake) {
	wakeSender, pending := wait.NewSignal(), &Update{}
	b.mu.Lock()
	b.wakeSender, b.pending = wakeSender, pending
	b.mu.Unlock()
	go func() {
		// Write errors are ignored: the event loop detects a broken connection when it reads
		// requests.
		encoder := json.NewEncoder(agent)
		_ = encoder.Encode(handshake)
		for range wakeSender {
			b.mu.Lock()
			batch := *pending
			*pending = Update{}
			b.mu.Unlock()
			_ = encoder.Encode(batch)
		}
	}()
}

func (b *updateBuffer) detach() {
	b.mu.Lock()
	defer b.mu.Unlock()
	close(b.wakeSender)
	b.wakeSender, b.pending = nil, nil
}

func (b *updateBuffer) addEnded(record TaskRecord) {
	b.modify(func(update *Update) { update.Ended = append(update.Ended, record) })
}

func (b *updateBuffer) addOutput(app uint64) {
	b.modify(func(update *Update) {
		if !slices.Contains(update.AppsWithOutput, app) {
			update.AppsWithOutput = append(update.AppsWithOutput, app)
		}
	})
}

func (b *updateBuffer) modify(mutate func(*Update)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.wakeSender == nil {
		return
	}
	mutate(b.pending)
	b.wakeSender.Notify()
}
