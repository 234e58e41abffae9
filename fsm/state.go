package fsm

import (
	"math"

	"github.com/tidwall/btree"

	"github.com/bobbin-sched/bobbin/fsm/internal/cowtable"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// IDs start at 1 and are never reused, except by a removed node that joins again.
type (
	// A QueueID identifies a queue.
	QueueID uint32
	// A NodeID identifies a node.
	NodeID uint32
	// An AppID identifies an app. App IDs increase in order of submission or claim.
	AppID uint64
	// An AskID identifies an ask. Ask IDs increase in order of creation.
	AskID uint64
	// A ContainerID identifies a container. Container IDs increase in order of grant.
	ContainerID uint64
	// A ReservationID identifies a reservation. Reservation IDs increase in order of creation.
	ReservationID uint64
)

func (id AppID) String() string { return spec.FormatApp(uint64(id)) }

// A Time is milliseconds on the cluster clock, which only log entries advance. It is for timers. To
// display one, convert it with [State.ToUnixMs], [State.ToUnixInterval] or [State.ComputeAgeMs].
type Time = int64

// Never is later than every other Time. It marks a deadline or timer that is not set.
const Never Time = math.MaxInt64

// A State is the replicated state of a cluster. Only its methods modify it. The objects that they
// return are read-only, and describe the state at the time of the call.
//
// It is built of copy-on-write structures, so Clone copies no objects.
type State struct {
	Index uint64 // Raft log index of the last entry passed to Apply
	Seq   uint64 // number of entries applied, excluding stale ones
	Now   Time

	// ClusterVersion is the format of the entries and snapshots that the cluster writes. Every
	// server supports it, and it never decreases.
	ClusterVersion Version

	Config        *spec.Config
	ConfigVersion uint64
	TokenKey      *record.TokenKey   // immutable; replaced on change
	Divergence    *record.Divergence // immutable; nil while the replicas agree
	// RestoredUnixMs is the wall-clock time of the last restore or recovery that suspended certificates, or 0.
	RestoredUnixMs int64
	earlierLeases  *record.EarlierLeases // immutable; nil until node_expiry is lowered or the state is restored

	ReviewCount        uint64 // number of Review commands applied
	ReviewedAt         Time
	ChangedSinceReview bool // a command has changed the state since the last review

	Capacity       resource.Vector // total of the nodes that are not lost, draining or unhealthy
	LiveNodeCount  int             // nodes that are not lost
	totalSpecBytes int             // sum of specSizeBytes over the apps that are not done
	lastIDs        idSequences
	trust          *record.Trust       // immutable; replaced on change
	clockSyncs     []*record.ClockSync // in order of ClusterMs; immutable; replaced on change
	retiredServers []string            // immutable; replaced on change

	queues         cowtable.Table[QueueID, Queue, *Queue]
	queueIDsByPath btree.Map[string, QueueID] // excludes draining queues
	nodes          cowtable.Table[NodeID, Node, *Node]
	nodeIDsByName  btree.Map[string, NodeID]
	apps           cowtable.Table[AppID, App, *App]
	doneApps       btree.Map[uint64, AppID] // by App.doneSeq, to evict the oldest
	asks           cowtable.Table[AskID, Ask, *Ask]
	containers     cowtable.Table[ContainerID, Container, *Container]
	deadlines      deadlineIndex
	dependencies   dependencyGraph
	deduplication  deduplicationCache
	principals     btree.Map[string, *record.Principal] // by principalKey; values are immutable
	subjects       btree.Map[string, *record.Subject]   // by name; values are immutable
	userFootprints btree.Map[string, UserFootprint]     // by user
	userUsages     cowtable.Table[userQueueUsageID, userQueueUsage, *userQueueUsage]
	userUsageIDs   btree.Map[string, userQueueUsageID] // by userQueueKey
	quotaHolders   btree.Map[string, AskID]            // by quotaHolderKey
	ledger         usageLedger
	history        eventHistory
	recordSizes    recordSizes

	changes Changes
}

// idSequences holds the last value issued by each ID sequence.
type idSequences struct {
	queue       QueueID
	node        NodeID
	app         AppID
	ask         AskID
	container   ContainerID
	reservation ReservationID
	userUsage   userQueueUsageID
	doneSeq     uint64
}

// New returns the state of a new cluster at MaxSupportedVersion.
func New() *State { return NewAtVersion(MaxSupportedVersion) }

// NewAtVersion returns the state of a new cluster at the given cluster version. A Raft log is always
// applied to a state that starts at Version1.
func NewAtVersion(version Version) *State {
	s := &State{ClusterVersion: version, ReviewedAt: -1}
	s.installConfig(spec.DefaultConfig())
	return s
}

// Clone returns an independent copy of s. It writes copy-on-write bookkeeping to s, so it must not
// run concurrently with any other use of s.
func (s *State) Clone() *State {
	c := *s
	c.queues, c.queueIDsByPath = s.queues.Clone(), *s.queueIDsByPath.Copy()
	c.nodes, c.nodeIDsByName = s.nodes.Clone(), *s.nodeIDsByName.Copy()
	c.apps, c.doneApps, c.asks = s.apps.Clone(), *s.doneApps.Copy(), s.asks.Clone()
	c.containers, c.userUsages, c.userUsageIDs = s.containers.Clone(), s.userUsages.Clone(), *s.userUsageIDs.Copy()
	c.deduplication = deduplicationCache{*s.deduplication.results.Copy(), *s.deduplication.requestIDs.Copy()}
	c.principals, c.userFootprints = *s.principals.Copy(), *s.userFootprints.Copy()
	c.subjects, c.quotaHolders = *s.subjects.Copy(), *s.quotaHolders.Copy()
	c.history.events, c.history.bucketIndex = *s.history.events.Copy(), *s.history.bucketIndex.Copy()
	c.deadlines, c.dependencies = s.deadlines.clone(), s.dependencies.clone()
	c.recordSizes.userBytes = *s.recordSizes.userBytes.Copy()
	c.changes = Changes{}
	return &c
}

// Advance sets the cluster clock to now, unless that would move it backward.
func (s *State) Advance(now Time) { s.Now = max(s.Now, now) }
