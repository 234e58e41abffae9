package fsm

// Changes lists the objects that commands have modified; an ID may appear more than once. It drives
// incremental updates of the scheduler's indexes and of the master and agent streams.
type Changes struct {
	QueuesChanged bool // the queue tree or the settings changed
	Nodes         []NodeID
	Apps          []AppID
	Asks          []AskID
	Ended         []ContainerRecord
	// NodesWithOrders lists the nodes whose agent must start, stop or kill a task.
	NodesWithOrders []NodeID
	// MoveTargets lists where apps were moved to. A move updates the recent usage there, even if
	// the app has since ended or moved again.
	MoveTargets []UserInQueue

	Revoked       bool   // a principal's certificates were revoked
	FirstEventSeq uint64 // seq of the first new event, or 0
}

// A UserInQueue identifies one user's apps in one leaf queue.
type UserInQueue struct {
	User  string
	Queue QueueID
}

// TakeChanges returns and resets the changes since the previous call. The returned slices are
// reused, so they are valid only until the next command.
func (s *State) TakeChanges() Changes {
	c := s.changes
	s.changes = Changes{Nodes: c.Nodes[:0], Apps: c.Apps[:0], Asks: c.Asks[:0], Ended: c.Ended[:0], NodesWithOrders: c.NodesWithOrders[:0]}
	return c
}

// The edit methods return an object that may be modified in place, including its slices and trees
// (see each type's Copy). All but editQueue record the ID in s.changes.

func (s *State) editQueue(id QueueID) *Queue { return s.queues.Edit(id) }

func (s *State) editNode(id NodeID) *Node { return s.nodes.Edit(recordChange(id, &s.changes.Nodes)) }

func (s *State) editApp(id AppID) *App { return s.apps.Edit(recordChange(id, &s.changes.Apps)) }

func (s *State) editAsk(id AskID) *Ask { return s.asks.Edit(recordChange(id, &s.changes.Asks)) }

// recordChange appends id to changed, unless it is already the last element, and returns id.
func recordChange[ID comparable](id ID, changed *[]ID) ID {
	if n := len(*changed); n == 0 || (*changed)[n-1] != id {
		*changed = append(*changed, id)
	}
	return id
}
