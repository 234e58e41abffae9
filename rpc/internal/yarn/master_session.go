package yarn

import (
	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/internal/hadoop"
	"github.com/bobbin-sched/bobbin/raftnode"
)

// masterSession is the session ID of every YARN application master. It need not be unique, because
// the token identifies the attempt, and an app's session ends when its master does.
const masterSession = "yarn"

// findOwnApp returns the app of the caller's token. It fails if the token belongs to an earlier
// attempt.
func (c *call) findOwnApp(state *fsm.State) (*fsm.App, error) {
	app, err := state.FindApp(c.App)
	if err == nil && !c.CallerOwnsApp(c.ctx, app) {
		return nil, attemptNotFound.Errorf("this attempt of %s has ended", app.ID)
	}
	return app, err
}

// findLiveApp is like findOwnApp, but also fails if the app has ended or its master is being
// stopped. Many masters unregister as they exit, which would otherwise end an app that should be
// retried.
func (c *call) findLiveApp(state *fsm.State) (*fsm.App, error) {
	app, err := c.findOwnApp(state)
	if err != nil {
		return nil, err
	}
	switch master, _ := state.Container(app, app.Master); {
	case app.State.Ended():
		return nil, attemptNotFound.Errorf("%s has ended as %s: %s", app.ID, app.State.Label(), app.Message)
	case master.Stopping():
		return nil, attemptNotFound.Errorf("this attempt of %s has ended, and its master is being stopped", app.ID)
	}
	return app, nil
}

// findRegisteredApp is like findLiveApp, but also fails if the master has not registered.
func (c *call) findRegisteredApp(state *fsm.State) (*fsm.App, error) {
	app, err := c.findLiveApp(state)
	if err == nil && app.Session != masterSession {
		return nil, masterNotRegistered.Errorf("the master of %s must register first", app.ID)
	}
	return app, err
}

func (c *call) isOwnContainer(id *hadoop.ContainerID) bool {
	app, err := c.key.resolveAppID(id.GetAttempt().GetApp())
	return err == nil && app == c.App
}

// executeUpdate executes update with the app's next sequence number. The number plays no part in
// deduplication, because retried YARN calls are recognized by their content.
func (c *call) executeUpdate(speculative *raftnode.SpeculativeState, update *spec.Update) error {
	update.Seq = speculative.State().App(c.App).ConfirmedSeq + 1
	_, err := speculative.Execute(&record.Command{Op: &record.Command_Update{Update: &record.Update{App: uint64(c.App), Session: masterSession, Update: update}}})
	return err
}
