// Package sim runs scenarios through the real state machine and scheduler, on a virtual clock that
// skips from one event to the next. It is deterministic: it uses no real clock, goroutines or
// randomness. docs/simulator.md describes scenario files.
package sim

import (
	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/scheduler/internal/yamlfile"
)

// A Scenario is a cluster configuration, a list of events, and the expected results. Times are
// milliseconds from its start. Run does not modify it.
type Scenario struct {
	About  string
	Config *spec.Config // nil means spec.DefaultConfig
	// Events need not be sorted by time. The initial nodes are AddNode events.
	Events []Event
	// Until is the time at which the simulation ends. If it is fsm.Never, the simulation ends once
	// every event has been applied and every container has ended.
	Until  fsm.Time
	Expect []Check
	// Log describes the job log that the scenario replays, or is nil. In a replay, an app ends when
	// its asks have ended, and a submission that no queue accepts is refused and is not an error.
	Log *LogSummary
	// OmitTimeline leaves Result.Timeline empty, which saves time and memory.
	OmitTimeline bool
}

// An Event is an action and its time. Events with the same time are applied in order, after the
// containers due at that time have completed and before scheduling.
type Event struct {
	At       fsm.Time
	Action   Action
	position yamlfile.Position
}

// An Action is a Submit, Ask, Finish, Move, AddNode, Resize, LoseNode, Configure or Failover.
type Action interface{ apply(*simulation) error }

// Submit submits an app.
type Submit struct {
	App      string
	Queue    string // if empty, the placement rules choose
	User     string // empty means DefaultUser
	Groups   []string
	Priority int32
	// Master is the size of a managed master, or nil for none. With a master, the app's asks wait
	// until it runs, and the app ends when all its asks in the scenario have completed.
	Master *spec.Resources
}

// DefaultUser is the user of a Submit that specifies none.
const DefaultUser = "user"

// Ask sets an app's demand under a key. If Spec has no resources, only the total changes.
// Replacements for preempted and lost containers are requested in addition to the total.
type Ask struct {
	App     string
	Spec    *spec.Ask
	Runtime *fsm.Time // nil means that the containers never complete
}

// Finish ends an app and releases its containers.
type Finish struct{ App string }

// Move moves an app to another queue.
type Move struct{ App, Queue string }

// AddNode adds a node, or restores one that was lost.
type AddNode struct{ Node *spec.Node }

// Resize replaces all of a node's resources.
type Resize struct {
	Node      string
	Resources *spec.Resources
}

// LoseNode marks a node and its containers as lost.
type LoseNode struct{ Node string }

// Configure replaces the configuration, as `bobbin queue apply` does.
type Configure struct{ Config *spec.Config }

// Failover saves the state to a snapshot, loads it again, and creates a new scheduler from it.
type Failover struct{}
