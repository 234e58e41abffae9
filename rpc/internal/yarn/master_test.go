package yarn

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/fsmtest"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/internal/hadoop/ipc"
)

var testTask = &spec.Task{Command: []string{"work"}}

// An ownerServer is a Server that treats every caller as the app's master.
type ownerServer struct{ Server }

func (ownerServer) CallerOwnsApp(context.Context, *fsm.App) bool { return true }

func TestPreemptedMasterCannotFinishApp(t *testing.T) {
	f := newStateFixture(t)
	app := &spec.App{Queue: "default", Master: &spec.Master{Resources: &spec.Resources{Cpu: milliCPUPerCore}, Task: testTask}}
	f.execute(&record.Command{Op: &record.Command_Submit{Submit: &record.Submit{App: app, User: "u"}}})
	f.execute(&record.Command{Op: &record.Command_Admit{Admit: &record.Admit{App: 2}}})
	f.grantContainer(1)
	f.execute(&record.Command{Op: &record.Command_Attach{Attach: &record.Attach{App: 2, Session: masterSession, Container: 1}}})
	c := &call{Adapter: &Adapter{Server: ownerServer{}}, App: 2}
	f.execute(&record.Command{Op: &record.Command_SetPreemptionNotice{SetPreemptionNotice: &record.SetPreemptionNotice{App: 2, Container: 1, ForApp: 1}}})
	_, err := c.findRegisteredApp(f.State)
	require.NoError(t, err, "a preemption notice alone must not lock the master out")

	f.execute(&record.Command{Op: &record.Command_Reclaim{Reclaim: &record.Reclaim{App: 2, Container: 1, Outcome: spec.Outcome_OUTCOME_PREEMPTED}}})
	_, err = c.findRegisteredApp(f.State)
	var exception *ipc.Exception
	require.ErrorAs(t, err, &exception)
	assert.Equal(t, attemptNotFound, exception.Class)
}

// An unmanaged master starts a container from its last allocate response, and restarts before it
// acknowledges that response.
func TestReregisteredMasterReceivesNoDuplicateGrant(t *testing.T) {
	f := newStateFixture(t)
	f.sendRequests(position{}, nil, newRequest(anyLocation, 3))
	f.grantContainer(1)
	f.grantContainer(1)
	previous := allocateCheckpoint{Attempt: 1, Response: 1, Sent: position{Container: 2}}
	f.execute(fsmtest.NewUpdateCommand(f.App(1), &spec.Update{Checkpoint: previous.encode(), Starts: []*spec.Start{{Container: 1, Task: testTask}}}))

	checkpoint, withdrawn, releases := planRegistration(f.State, f.App(1))
	assert.Equal(t, allocateCheckpoint{Attempt: 1, Received: previous.Sent, Sent: previous.Sent}, checkpoint)
	assert.Equal(t, []uint64{2}, releases)
	f.execute(fsmtest.NewUpdateCommand(f.App(1), &spec.Update{Asks: withdrawn, Releases: releases}))
	assert.EqualValues(t, 2, f.sendRequests(checkpoint.Sent, nil, newRequest(anyLocation, 2)).Pending())
}
