package fsm

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/tidwall/btree"

	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// RootID is the ID of the root queue.
const RootID QueueID = 1

// A Queue is a member of the hierarchy that divides the cluster's resources.
type Queue struct {
	ID     QueueID
	Parent QueueID // 0 for the root
	Path   string
	Spec   *spec.Queue // without its children
	Rank   uint32      // its index among its siblings in the configuration
	// Only a leaf has apps. Leaf never changes: a configuration that adds children to a leaf drains
	// it and creates a new queue with the same path.
	Leaf bool
	// A draining queue has been removed from the configuration. It accepts no new apps, and is
	// deleted when its last app is done or moved.
	Draining bool
	// TimeLimits are those of Spec, with the inherited values filled in.
	TimeLimits spec.TimeLimits

	Usage
	RecentUsage     RecentUsage // of this subtree
	AppCount        int         // apps in this subtree that are not done
	RunningAppCount int         // those of them that have been admitted and have not ended
	Counters        Counters
	// LastUntimedApp is the newest app in a leaf that has requested a container with no time limit.
	LastUntimedApp AppID
	// netMovedContainers is the containers moved in with an app minus those moved out:
	// Counters.Granted + netMovedContainers = live containers + Counters.Ended().
	netMovedContainers int64
}

// Copy implements [cowtable.Copier].
func (q *Queue) Copy() *Queue { return new(*q) }

// QueueAndAncestors yields the queue with the given ID and then its ancestors, up to the root.
func (s *State) QueueAndAncestors(id QueueID) iter.Seq[*Queue] {
	return func(yield func(*Queue) bool) {
		for q := s.Queue(id); q != nil && yield(q); {
			q = s.Queue(q.Parent)
		}
	}
}

// QueueContains reports whether the queue descendant is ancestor, or is below it.
func (s *State) QueueContains(ancestor, descendant QueueID) bool {
	for q := range s.QueueAndAncestors(descendant) {
		if q.ID == ancestor {
			return true
		}
	}
	return false
}

func (s *State) applyConfigure(command *record.Configure, result *Result) error {
	if command.Version != s.ConfigVersion {
		return rejectf(Superseded, "the configuration has changed since it was read, from version %d to %d; apply again", command.Version, s.ConfigVersion)
	}
	result.ID = s.ConfigVersion
	if s.Config.EqualVT(command.Config) {
		return errNoChange
	}
	s.recordLeasesIfLowered(command.Config.Settings)
	differences := strings.Join(s.replaceConfig(command.Config), ", ")
	s.ConfigVersion++
	s.recordCallerEvent(&spec.Event{Kind: spec.Event_KIND_QUEUE_APPLIED, Detail: fmt.Sprintf("version %d, which %s", s.ConfigVersion, differences)})
	result.ID++
	return nil
}

// replaceConfig installs config, and describes how it differs from the previous configuration.
func (s *State) replaceConfig(config *spec.Config) (differences []string) {
	if !s.Config.Settings.EqualVT(config.Settings) {
		differences = append(differences, "changed the settings")
	}
	if !(&spec.Config{Rules: s.Config.Rules}).EqualVT(&spec.Config{Rules: config.Rules}) {
		differences = append(differences, "changed the rules")
	}
	paths, oldSpecs := s.queueIDsByPath.Keys(), map[string]*spec.Queue{}
	for _, path := range paths {
		oldSpecs[path] = s.QueueByPath(path).Spec
	}
	s.installConfig(config)
	for _, path := range paths {
		if s.QueueByPath(path) == nil {
			differences = append(differences, "removed "+path)
		}
	}
	for _, path := range s.queueIDsByPath.Keys() {
		if oldSpecs[path] == nil {
			differences = append(differences, "added "+path)
		} else if !oldSpecs[path].EqualVT(s.QueueByPath(path).Spec) {
			differences = append(differences, "changed "+path)
		}
	}
	if differences == nil {
		return []string{"changed the order of queues"}
	}
	return differences
}

// installConfig makes the queue tree match config. A queue that remains, or is added again while
// still draining, keeps its ID, apps and counters.
func (s *State) installConfig(config *spec.Config) {
	type queueKey struct {
		parent QueueID
		name   string
		leaf   bool
	}
	existing := map[queueKey]QueueID{}
	oldQueues := slices.Collect(s.Queues())
	for i := range oldQueues {
		q := s.editQueue(oldQueues[i].ID)
		oldQueues[i] = q
		q.Draining = true
		existing[queueKey{q.Parent, q.Spec.Name, q.Leaf}] = q.ID
	}
	s.Config, s.queueIDsByPath, s.changes.QueuesChanged = config, btree.Map[string, QueueID]{}, true

	var installSubtree func(queue *spec.Queue, parent QueueID, path string, rank int)
	installSubtree = func(queue *spec.Queue, parent QueueID, path string, rank int) {
		leaf := len(queue.Queues) == 0
		q := s.editQueue(existing[queueKey{parent, queue.Name, leaf}])
		if q == nil {
			s.lastIDs.queue++
			q = &Queue{ID: s.lastIDs.queue, Parent: parent, Path: path, Leaf: leaf, RecentUsage: s.newRecentUsage()}
			s.queues.Add(q.ID, q)
		}
		q.Spec, q.Rank, q.Draining = queue.CloneVT(), uint32(rank), false
		q.Spec.Queues = nil
		s.queueIDsByPath.Set(path, q.ID)
		for rank, child := range queue.Queues {
			installSubtree(child, q.ID, path+"."+child.Name, rank)
		}
	}
	installSubtree(&spec.Queue{Name: spec.Root, Queues: config.Queues}, 0, spec.Root, 0)
	for _, q := range slices.Backward(oldQueues) {
		s.deleteQueueIfDrained(q)
	}
	s.updateQueueTimeLimits()
}

func (s *State) deleteQueueIfDrained(q *Queue) {
	if q.Draining && q.AppCount == 0 {
		s.queues.Remove(q.ID)
		s.changes.QueuesChanged = true
	}
}

// addAppCounts adds apps and running to the app counts of leaf and its ancestors, and deletes any
// of them that has finished draining.
func (s *State) addAppCounts(leaf QueueID, apps, running int) {
	for q := s.editQueue(leaf); q != nil; q = s.editQueue(q.Parent) {
		q.AppCount += apps
		q.RunningAppCount += running
		s.deleteQueueIfDrained(q)
	}
}

func (s *State) applyMove(command *record.Move) error {
	app, err := s.FindApp(AppID(command.App))
	if err != nil {
		return err
	}
	target, err := s.FindLeaf(command.Queue)
	switch {
	case err != nil:
		return err
	case app.State.Ended():
		return rejectf(FailedPrecondition, "cannot move %s: it has ended", app.ID)
	case app.Queue == target.ID:
		return errNoChange
	}
	app = s.editApp(app.ID)
	// The app's reservations were checked against the old queue's limits, so cancel them.
	for _, id := range app.asks.Values() {
		s.releaseClaims(s.editAsk(id))
	}
	addToQueue := func(usage Usage) {
		s.accrueUsage(app)
		s.addUserResources(app, &usage)
		for q := s.editQueue(app.Queue); q != nil; q = s.editQueue(q.Parent) {
			q.add(&usage)
			q.netMovedContainers += int64(usage.ContainerCount)
		}
	}
	previousQueue, previousPath := app.Queue, app.QueuePath
	addToQueue(app.negated())
	s.removeUserApp(app)
	app.Queue, app.QueuePath, app.StarvedSince = target.ID, target.Path, Never
	s.addUserApp(app)
	s.updateAskTimeLimits(app)
	s.recordUntimedApp(app)
	addToQueue(app.Usage)
	s.changes.MoveTargets = append(s.changes.MoveTargets, UserInQueue{app.User, target.ID})
	s.addAppCounts(target.ID, +1, app.runningCount())
	s.addAppCounts(previousQueue, -1, -app.runningCount())
	s.recordCallerEvent(app.newEvent(spec.Event_KIND_APP_MOVED, previousPath))
	return nil
}
