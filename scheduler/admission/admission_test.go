package admission_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/fsmtest"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/scheduler"
	"github.com/bobbin-sched/bobbin/scheduler/admission"
	"github.com/bobbin-sched/bobbin/scheduler/queuefile"
)

func mustExecute(t *testing.T, state *fsm.State, command *record.Command) (id uint64) {
	t.Helper()
	result, err := state.Execute(command)
	require.NoError(t, err)
	return result.ID
}

// newState returns a cluster with the given queue file and two nodes of 4 cpu and 4 GiB.
func newState(t *testing.T, queueFile string) *fsm.State {
	t.Helper()
	config, err := queuefile.Parse("test", []byte(queueFile))
	require.NoError(t, err)
	state := fsm.New()
	mustExecute(t, state, &record.Command{Op: &record.Command_Configure{Configure: &record.Configure{Config: config}}})
	for _, name := range []string{"n0", "n1"} {
		node := &spec.Node{Name: name, Capacity: &spec.Resources{Cpu: 4000, Memory: 4 * fsmtest.GiB}}
		mustExecute(t, state, &record.Command{Op: &record.Command_Register{Register: &record.Register{Node: node}}})
	}
	return state
}

// startApp runs an app of user u1 with containerCount containers of 1 cpu and 1 GiB.
func startApp(t *testing.T, state *fsm.State, queuePath string, containerCount uint64) fsm.AppID {
	t.Helper()
	submit := &record.Submit{App: &spec.App{Queue: queuePath}, User: "u1"}
	id := fsm.AppID(mustExecute(t, state, &record.Command{Op: &record.Command_Submit{Submit: submit}}))
	ask := &spec.Ask{Key: "k", Total: containerCount, Resources: &spec.Resources{Cpu: 1000, Memory: fsmtest.GiB}}
	mustExecute(t, state, fsmtest.NewUpdateCommand(state.App(id), &spec.Update{Asks: []*spec.Ask{ask}}))
	scheduler.New(state).Plan(100)
	require.EqualValues(t, containerCount, state.App(id).ContainerCount)
	return id
}

const queuesWithRules = `
queues:
  - name: teams
    submit: {groups: [data]}
    admin: {users: [lead]}
    queues: [{name: data}, {name: secret, submit: {users: [u2]}}]
  - {name: homes, queues: [{name: u1}]}
  - {name: default, max: {cpu: 1}}
rules:
  - {queue: "homes.{user}"}
  - {queue: "teams.{group}"}`

func TestResolveQueueAppliesRulesAndAccessLists(t *testing.T) {
	state := newState(t, queuesWithRules)
	groupMember := admission.User{Name: "u3", Groups: []string{"web", "secret", "data"}}
	for _, test := range []struct {
		user      admission.User
		queuePath string
		expected  string // the resolved path, or the error message
	}{
		{admission.User{Name: "u1", Groups: []string{"data"}}, "", "root.homes.u1"},
		{groupMember, "", "root.teams.data"},
		{admission.User{Name: "u4"}, "", "root.default"},
		{admission.User{Name: "u4"}, "teams.data", "u4 may not submit to root.teams.data"},
		{groupMember, "teams.secret", "u3 may not submit to root.teams.secret"},
		{admission.User{Name: "u2"}, "root.teams.secret", "root.teams.secret"},
		{admission.User{Name: "lead"}, "teams.secret", "root.teams.secret"},
		{admission.User{Name: "operator", Admin: true}, "teams.secret", "root.teams.secret"},
	} {
		if leaf, err := admission.ResolveQueue(state, test.user, test.queuePath); err != nil {
			require.EqualError(t, err, test.expected)
		} else {
			require.Equal(t, test.expected, leaf.Path)
		}
	}
}

func TestCheckMoveEnforcesTargetQueueMax(t *testing.T) {
	state := newState(t, queuesWithRules)
	app := state.App(startApp(t, state, "homes.u1", 2))
	require.NoError(t, admission.CheckMove(state, app, state.QueueByPath("teams.data")))
	require.EqualError(t, admission.CheckMove(state, app, state.QueueByPath("default")),
		"moving app-1 would exceed the maximum of 1 cpu in root.default")
}

func TestHeadroomIsNeverNegative(t *testing.T) {
	state := newState(t, "queues: [{name: a, max: {cpu: 5}, user_max: {memory: 4GiB}}]")
	id := startApp(t, state, "a", 3)
	require.Equal(t, resource.Vector{CPU: 2000, Memory: fsmtest.GiB}, admission.Headroom(state, state.App(id)))
	for i := range uint32(2) {
		mustExecute(t, state, &record.Command{Op: &record.Command_Resize{Resize: &record.Resize{Node: i + 1}}}) // to zero
	}
	require.Equal(t, resource.Vector{}, admission.Headroom(state, state.App(id)))
}
