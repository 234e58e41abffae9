package yarn

import (
	"cmp"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/internal/hadoop"
	"github.com/bobbin-sched/bobbin/raftnode"
)

// registerMaster implements registerApplicationMaster. A master may register again, which cancels
// its pending asks.
func (c *call) registerMaster(request *hadoop.RegisterRequest) (*hadoop.RegisterResponse, error) {
	if len(request.Constraints) > 0 {
		return nil, invalidMasterRequest.Errorf("Bobbin does not support placement constraints; register without them")
	}
	defer c.TrackMaster(c.App)()
	status := &spec.Status{Url: sanitizeText(request.Url)}
	if request.Host != "" {
		status.Address = sanitizeText(formatAddress(&hadoop.NodeID{Host: request.Host, Port: request.Port}))
	}
	var checkpoint allocateCheckpoint
	err := c.Propose(c.ctx, func(speculative *raftnode.SpeculativeState) error {
		app, err := c.findLiveApp(speculative.State())
		if err != nil {
			return err
		}
		update := &spec.Update{Status: status}
		checkpoint, update.Asks, update.Releases = planRegistration(speculative.State(), app)
		update.Checkpoint = checkpoint.encode()
		attach := &record.Attach{App: uint64(app.ID), Session: masterSession, Container: uint64(app.Master)}
		if _, err := speculative.Execute(&record.Command{Op: &record.Command_Attach{Attach: attach}}); err != nil {
			return err
		}
		return c.executeUpdate(speculative, update)
	})
	if err != nil {
		return nil, err
	}
	// ScheduledBy lists memory and CPU.
	response := &hadoop.RegisterResponse{ScheduledBy: []int32{0, 1}}
	return response, c.ReadCommittedState(func(state *fsm.State) error {
		app, err := c.findLiveApp(state)
		if err != nil {
			return err
		}
		builder := c.newResponseBuilder(state, app)
		response.Queue, response.Largest = app.QueuePath, toResource(listYarnNodes(state).getMaxCapacity())
		response.Inherited, response.NodeTokens = builder.buildGrants(position{}, checkpoint.Received, func(container fsm.Container) bool {
			return container.Task != nil && !container.Stopping()
		})
		return nil
	})
}

// planRegistration returns the initial checkpoint of a registering master, and the changes that
// clean up after its predecessor: pending asks to withdraw, and containers with no task to release.
// The new master inherits the other containers, so the checkpoint starts after all existing grants.
func planRegistration(state *fsm.State, app *fsm.App) (checkpoint allocateCheckpoint, withdrawn []*spec.Ask, releases []uint64) {
	for ask := range state.AsksOf(app) {
		if ask.Pending() > 0 && !ask.Master {
			withdrawn = append(withdrawn, &spec.Ask{Key: ask.Spec.Key, Total: ask.Granted})
		}
	}
	checkpoint = allocateCheckpoint{Attempt: getCurrentAttempt(app), Received: decodeCheckpoint(app).Received}
	for c := range state.ContainersAfter(app, 0) {
		checkpoint.Received.Container = c.ID
		if c.Task == nil && !c.Ended {
			releases = append(releases, uint64(c.ID))
		}
	}
	checkpoint.Sent = checkpoint.Received
	return checkpoint, withdrawn, releases
}

// finishMaster implements finishApplicationMaster. It succeeds without effect if the app has
// already ended.
func (c *call) finishMaster(request *hadoop.FinishRequest) (*hadoop.FinishResponse, error) {
	return &hadoop.FinishResponse{Unregistered: true}, c.Propose(c.ctx, func(speculative *raftnode.SpeculativeState) error {
		app, err := c.findOwnApp(speculative.State())
		if err != nil || app.State.Ended() {
			return err
		}
		if _, err := c.findRegisteredApp(speculative.State()); err != nil {
			return err
		}
		status := &spec.Status{
			Url: cmp.Or(sanitizeText(request.Url), app.Status.GetUrl()), Address: app.Status.GetAddress(),
			Progress: spec.Million, Result: request.Status.String(),
		}
		succeeded := request.Status == hadoop.FinalStatus_SUCCEEDED || request.Status == hadoop.FinalStatus_ENDED
		finish := &spec.Finish{Succeeded: succeeded, Message: spec.Truncate(request.Diagnostics, spec.MaxMessageBytes)}
		return c.executeUpdate(speculative, &spec.Update{Status: status, Finish: finish})
	})
}
