package fsm

import (
	"iter"

	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// Queue returns the queue with the given ID, or nil.
func (s *State) Queue(id QueueID) *Queue { return s.queues.Get(id) }

// Root returns the root queue, whose usage and counters are the cluster's totals.
func (s *State) Root() *Queue { return s.Queue(RootID) }

// QueueByPath returns the non-draining queue at path, or nil. The "root." prefix is optional.
func (s *State) QueueByPath(path string) *Queue {
	return s.Queue(getOrZero(&s.queueIDsByPath, spec.QueuePath(path)))
}

// Node returns the node with the given ID, or nil. Unlike the other lookups, it may return a
// node that has been removed.
func (s *State) Node(id NodeID) *Node { return s.nodes.Get(id) }

// NodeByName returns the node with the given name, or nil.
func (s *State) NodeByName(name string) *Node {
	if node := s.Node(getOrZero(&s.nodeIDsByName, name)); node != nil && !node.Removed() {
		return node
	}
	return nil
}

// LastNodeID returns the highest node ID that has been issued.
func (s *State) LastNodeID() NodeID { return s.lastIDs.node }

// App returns the app with the given ID, or nil.
func (s *State) App(id AppID) *App { return s.apps.Get(id) }

// Ask returns the ask with the given ID, or nil.
func (s *State) Ask(id AskID) *Ask { return s.asks.Get(id) }

// AskByKey returns app's ask with the given key, or nil.
func (s *State) AskByKey(app *App, key string) *Ask { return s.Ask(getOrZero(&app.asks, key)) }

// Queues yields the queues in ID order, so each parent precedes its children.
func (s *State) Queues() iter.Seq[*Queue] { return s.queues.All() }

// Nodes yields the nodes in ID order.
func (s *State) Nodes() iter.Seq[*Node] { return excludeRemoved(s.nodes.All()) }

// NodesFrom yields the nodes in name order, starting at name.
func (s *State) NodesFrom(name string) iter.Seq[*Node] {
	return excludeRemoved(mapSeq(valuesFrom(&s.nodeIDsByName, name), s.Node))
}

// Apps yields the apps in ID order.
func (s *State) Apps() iter.Seq[*App] { return s.apps.All() }

// AppsDescendingFrom yields the apps whose ID is at most id, in descending ID order.
func (s *State) AppsDescendingFrom(id AppID) iter.Seq[*App] { return s.apps.Descend(id) }

// Asks yields the asks of all apps in ID order.
func (s *State) Asks() iter.Seq[*Ask] { return s.asks.All() }

// AsksOf yields app's asks in key order.
func (s *State) AsksOf(app *App) iter.Seq[*Ask] { return mapSeq(valuesFrom(&app.asks, ""), s.Ask) }

// FindApp is like App, but returns a CommandError if the app does not exist.
func (s *State) FindApp(id AppID) (*App, error) {
	switch app := s.App(id); {
	case app != nil:
		return app, nil
	case id > 0 && id <= s.lastIDs.app:
		return nil, rejectf(NotFound, "unknown app %s: it has ended, and its record is no longer retained", id)
	}
	return nil, rejectf(NotFound, "unknown app %s; `bobbin app list` shows the apps", id)
}

// FindLeaf is like QueueByPath, but returns a CommandError if the queue does not exist or is not a
// leaf.
func (s *State) FindLeaf(path string) (*Queue, error) {
	switch q := s.QueueByPath(path); {
	case q == nil:
		return nil, rejectf(NotFound, "unknown queue %.300q; `bobbin queue list` shows the queues", path)
	case !q.Leaf:
		return nil, rejectf(FailedPrecondition, "%s is not a leaf queue, so it cannot run apps; specify one of its descendants", q.Path)
	default:
		return q, nil
	}
}

// FindNode is like NodeByName, but returns a CommandError if the node does not exist.
func (s *State) FindNode(name string) (*Node, error) {
	if node := s.NodeByName(name); node != nil {
		return node, nil
	}
	return nil, rejectf(NotFound, "unknown node %.300q; `bobbin node list` shows the nodes", name)
}

// findNodeByID is for an ID that the leader read from the state, so its error suggests no fix. The
// same holds for findAsk and findContainerToEdit.
func (s *State) findNodeByID(id uint32) (*Node, error) {
	if node := s.Node(NodeID(id)); node != nil && !node.Removed() {
		return node, nil
	}
	return nil, rejectf(NotFound, "unknown node %d", id)
}

func (s *State) findAsk(id uint64) (*Ask, error) {
	if ask := s.Ask(AskID(id)); ask != nil {
		return ask, nil
	}
	return nil, rejectf(NotFound, "unknown ask %d", id)
}

// findContainerToEdit returns a writable container of the given app that has not ended and is not
// stopping.
func (s *State) findContainerToEdit(appID, id uint64) (*Container, error) {
	app, err := s.FindApp(AppID(appID))
	if err != nil {
		return nil, err
	}
	if c, ok := s.Container(app, ContainerID(id)); !ok || c.Ended || c.Stopping() {
		return nil, rejectf(NotFound, "%s has no running container %d", app.ID, id)
	}
	return s.containers.Edit(ContainerID(id)), nil
}
