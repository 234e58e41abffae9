package history

import (
	"sync"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/rpc/internal/convert"
)

// maxEndedContainers is the capacity of EndedContainers, for all apps together.
const maxEndedContainers = 50_000

// EndedContainers is a ring buffer of the most recently ended containers, for the console's
// timelines. It is outside the replicated state, where it would enlarge every clone and snapshot.
// Every server fills its own as it applies the log, so a new leader has the records too. The zero
// value is ready to use.
type EndedContainers struct {
	mu         sync.Mutex
	records    []fsm.ContainerRecord
	addedCount int // including records that have been overwritten
}

// Add appends records, overwriting the oldest if the buffer is full.
func (e *EndedContainers) Add(records []fsm.ContainerRecord) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, record := range records {
		if e.addedCount < maxEndedContainers {
			e.records = append(e.records, record)
		} else {
			e.records[e.addedCount%maxEndedContainers] = record
		}
		e.addedCount++
	}
}

// ListByApp returns up to one page of the app's records, newest first.
func (e *EndedContainers) ListByApp(app fsm.AppID) (records []fsm.ContainerRecord) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for i := e.addedCount - 1; i >= e.addedCount-len(e.records) && len(records) < convert.MaxPageItems; i-- {
		if record := &e.records[i%maxEndedContainers]; record.App == app {
			records = append(records, *record)
		}
	}
	return records
}
