package pool

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// queueGangOfTwo queues the tasks "0" and "1" under the key "k".
func (f *fixture) queueGangOfTwo() *Group {
	g := f.defineGroup(&spec.Ask{Key: "k", Resources: newCPUResources(1), Gang: true})
	require.NoError(f.t, g.RunGang(2, func(containers []Container) (tasks []*spec.Task) {
		for i := range containers {
			tasks = append(tasks, &spec.Task{Name: strconv.Itoa(i), Command: []string{"true"}})
		}
		return tasks
	}))
	return g
}

func (f *fixture) grantGangOfTwo() {
	f.execute(&record.Command{Op: &record.Command_Grant{Grant: &record.Grant{Ask: uint64(f.getAsk("k").ID), Nodes: []uint32{1, 2}}}})
}

func TestGangWaitsForTheOneBeforeIt(t *testing.T) {
	f := newFixture(t, Options{}, 4, "r", "r")
	g := f.queueGangOfTwo()
	f.runRoundTrip()
	f.grantGangOfTwo()
	f.runRoundTrip()
	require.Equal(t, []string{"0", "1"}, f.listRunningTasks())

	f.reportExit(f.findContainer("0"), failureExit)
	g.ReleaseAll()
	f.queueGangOfTwo()
	f.runRoundTrip()
	require.Empty(t, f.listRunningTasks())
	require.Zero(t, f.countPending("k"), "task 1 is still stopping")
	f.exitStoppingTasks()
	f.runRoundTrip()
	require.Equal(t, 2, f.countPending("k"))
}

func TestGangThatLosesAContainerBeforeItStartsIsRequestedAgain(t *testing.T) {
	f := newFixture(t, Options{}, 4, "r", "r")
	f.queueGangOfTwo()
	f.runRoundTrip()
	f.grantGangOfTwo()
	f.rebootNode("n2")
	f.runRoundTrip()
	require.Empty(t, f.listLiveContainers())
	require.Empty(t, f.filterEvents(TaskStarted))
	f.runRoundTrip()
	require.Equal(t, 2, f.countPending("k"))

	f.grantGangOfTwo()
	f.attachNewMaster()
	f.queueGangOfTwo()
	f.runRoundTrip()
	require.Equal(t, []string{"0", "1"}, f.listRunningTasks(), "the next master must use the idle containers")
	require.Zero(t, f.countPending("k"))
}

func TestGangReleasedBeforeItsNodeIsLostHasLostAMember(t *testing.T) {
	f := newFixture(t, Options{}, 4, "r", "r")
	g := f.queueGangOfTwo()
	f.runRoundTrip()
	f.grantGangOfTwo()
	f.runRoundTrip()
	g.ReleaseAll()
	f.runRoundTrip()
	f.rebootNode("n2")
	require.True(t, f.getAsk("k").HasLostMember)
}

func TestRunGangNeedsAGangAsk(t *testing.T) {
	g := newFixture(t, Options{}, 4, "r").defineGroup(&spec.Ask{Key: "k", Resources: newCPUResources(1)})
	require.ErrorContains(t, g.RunGang(2, nil), "sets Gang")
}

func TestGangAvoidsOnlyTheNodesThatItFitsWithout(t *testing.T) {
	nodes := func(yield func(*api.NodeInfo, error) bool) {
		for _, name := range []string{"a", "b", "c"} {
			if !yield(&api.NodeInfo{Node: &spec.Node{Name: name}, Capacity: newCPUResources(2)}, nil) {
				return
			}
		}
	}
	for size, expected := range map[int][]string{2: {"c", "a"}, 3: {"a"}, 5: {}} {
		require.Equal(t, expected, selectAvoidableNodes(nodes, &spec.Ask{Resources: newCPUResources(1)}, size, []string{"c", "a"}))
	}
}
