package pool

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

var nodeNames = []string{"n1", "n2", "n3"}

const seedCount = 100

func pickRandom[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// runRandomStep performs one random step of the master, the network or the cluster.
func (f *fixture) runRandomStep(random *rand.Rand, keys ...string) {
	switch roll := random.IntN(100); {
	case roll < 20:
		f.receiveMessage()
	case roll < 40:
		f.planUpdate()
	case roll < 60:
		f.deliverUpdate(random.IntN(4) == 0)
	case roll < 80:
		f.tryGrant(pickRandom(random, keys...), pickRandom(random, nodeNames...))
	case roll < 84:
		f.cluster.Advance(f.cluster.Now + random.Int64N(2000))
	case roll < 85:
		f.rebootNode(pickRandom(random, nodeNames...))
	case len(f.listLiveContainers()) > 0:
		f.applyRandomContainerChange(random, pickRandom(random, f.listLiveContainers()...))
	}
}

// applyRandomContainerChange ends c's task, reclaims c or gives it a preemption notice.
func (f *fixture) applyRandomContainerChange(random *rand.Rand, c fsm.Container) {
	switch {
	case c.Stopping():
		f.reportExit(c, pickRandom(random, successExit, &spec.Exit{Cause: spec.Exit_CAUSE_STOPPED}))
	case c.HasPreemptionNotice() && random.IntN(2) == 0:
		f.reclaimContainer(c, spec.Outcome_OUTCOME_PREEMPTED)
	case random.IntN(8) == 0:
		f.setPreemptionNotice(c, 0)
	case c.TaskCount == 0:
		f.reclaimContainer(c, spec.Outcome_OUTCOME_UNUSED)
	case c.Task != nil:
		f.reportExit(c, pickRandom(random, successExit, successExit, failureExit))
	}
}

// settleCluster advances time past all timers, completes every stop, and grants every pending
// container that fits. It injects no faults.
func (f *fixture) settleCluster(keys ...string) {
	f.advanceTime(time.Minute)
	f.exitStoppingTasks()
	for _, key := range keys {
		for _, node := range nodeNames {
			for granted := true; granted; {
				granted = f.tryGrant(key, node)
			}
		}
	}
	f.runRoundTrip()
}

func TestKeepNeverExceedsCountAndConvergesToIt(t *testing.T) {
	for seed := range uint64(seedCount) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			f := newFixture(t, Options{IdleTimeout: pickRandom(random, 0, time.Second)}, 5, "r", "r", "r")
			task := &spec.Task{Command: []string{"true"}, KeepContainer: random.IntN(2) == 0}
			replicaCount := 0
			applyKeep := func() {
				require.NoError(t, f.defineGroup(&spec.Ask{Key: "k", Resources: newCPUResources(1)}).Keep(replicaCount, task))
			}
			applyKeep()
			// upperBound is the largest replicaCount that the cluster may still be acting on.
			upperBound := 0
			for range 600 {
				switch random.IntN(60) {
				case 0:
					f.attachNewMaster()
					applyKeep()
				case 1, 2:
					replicaCount = random.IntN(12)
					applyKeep()
				case 3:
					f.runRoundTrip()
					upperBound = max(replicaCount, len(f.listLiveContainers()))
				}
				upperBound = max(upperBound, replicaCount)
				startCountBefore := len(f.filterEvents(TaskStarted))
				f.runRandomStep(random, "k")
				require.LessOrEqual(t, len(f.listLiveContainers())+f.countPending("k"), upperBound)
				if len(f.filterEvents(TaskStarted)) > startCountBefore {
					require.LessOrEqual(t, f.poolState.computeUsage(f.now()).Running, replicaCount)
				}
			}
			for range 4 {
				f.settleCluster("k")
			}
			require.Len(t, f.listRunningTasks(), replicaCount)
			require.Len(t, f.listLiveContainers(), replicaCount)
			require.Zero(t, f.countPending("k"))
			require.NoError(t, f.cluster.Check())
		})
	}
}

func TestEveryTaskEndsOnceAndUsageReturnsToZero(t *testing.T) {
	for seed := range uint64(seedCount) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			f := newFixture(t, Options{IdleTimeout: pickRandom(random, 0, 3*time.Second), PreemptAfter: pickRandom(random, 0, time.Second)}, 4, "east", "east", "west")
			keys := []string{"a", "b", "c", "d"}
			groups, asks, limits := map[string]*Group{}, map[string]*spec.Ask{}, map[string]int{}
			for _, key := range keys {
				asks[key] = &spec.Ask{
					Key: key, Resources: newCPUResources(1 + random.Int64N(3)), Priority: random.Int32N(3),
					Prefer: pickRandom(random, nil, nodeNames[:1], nodeNames[2:]), Avoid: pickRandom(random, nil, nodeNames[1:2]),
				}
				groups[key], limits[key] = f.defineGroup(asks[key]), 1+random.IntN(6)
				groups[key].Limit(limits[key])
				groups[key].Warm(random.IntN(2))
			}
			queuedCount := 0
			for range 600 {
				if random.IntN(15) == 0 {
					queuedCount++
					task := &spec.Task{Name: fmt.Sprint(queuedCount), Command: []string{"true"}, KeepContainer: random.IntN(4) > 0}
					require.NoError(t, groups[pickRandom(random, keys...)].Run(task))
				}
				if random.IntN(50) == 0 {
					f.newPool().Release(random.Uint64N(uint64(f.lastContainer) + 2))
				}
				f.runRandomStep(random, keys...)
			}
			for _, g := range groups {
				g.Warm(0)
			}
			for round := 0; round < 3 || f.poolState.computeUsage(f.now()).Queued+len(f.listLiveContainers()) > 0; round++ {
				require.Less(t, round, 200, "the queued tasks did not finish")
				f.settleCluster(keys...)
				for _, c := range f.listLiveContainers() {
					if c.Task != nil {
						f.reportExit(c, successExit)
					}
				}
			}
			f.runRoundTrip()
			require.Zero(t, f.poolState.computeUsage(f.now()))
			require.Zero(t, f.nextPlanTime, "no timer should remain")

			started, running, completed, runningByGroup := map[string]bool{}, map[uint64]string{}, map[uint64]bool{}, map[string]int{}
			for _, e := range f.events {
				id := e.Container.ID
				require.False(t, completed[id], "event after ContainerEnded")
				switch e.Kind {
				case TaskStarted:
					require.False(t, started[e.Task.Name], "task started twice")
					require.Empty(t, running[id])
					require.True(t, asks[e.Group].Resources.Vector().FitsIn(e.Container.Size))
					require.NotContains(t, asks[e.Group].Avoid, e.Container.Node)
					started[e.Task.Name], running[id] = true, e.Task.Name
					runningByGroup[e.Group]++
					require.LessOrEqual(t, runningByGroup[e.Group], limits[e.Group])
				case TaskEnded:
					require.Equal(t, running[id], e.Task.Name)
					delete(running, id)
					runningByGroup[e.Group]--
				case ContainerEnded:
					completed[id] = true
				}
			}
			require.Len(t, started, queuedCount)
			require.Empty(t, running)
			require.Len(t, completed, int(f.cluster.App(appID).Counters.Granted))
			for _, key := range keys {
				require.Zero(t, f.countPending(key))
			}
		})
	}
}
