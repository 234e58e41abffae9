package yarn

import (
	"crypto/hmac"
	"errors"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/internal/hadoop"
	"github.com/bobbin-sched/bobbin/internal/hadoop/ipc"
	"github.com/bobbin-sched/bobbin/raftnode"
)

// This file implements ContainerManagementProtocol. An application master makes these calls to an
// agent, which relays them to the leader. A YARN container's task is therefore committed to the log
// before it starts, like any other task.

// findContainerOnNode returns the app's container with id, and whether it is on the node of the
// caller's token. The container is the zero value if id is unknown.
func (b responseBuilder) findContainerOnNode(id fsm.ContainerID) (fsm.Container, bool) {
	c, known := b.state.Container(b.app, id)
	return c, known && b.state.Node(c.Node).Spec.Name == b.Node
}

func (c *call) newNotOnNodeError(id *hadoop.ContainerID) error {
	return yarnException.Errorf("%s has no %s on %s; it may have ended", c.App, id.Text(), c.Node)
}

// toContainerFailure converts err to the response entry for one failed container.
func toContainerFailure(id *hadoop.ContainerID, err error) *hadoop.Failure {
	class := yarnException
	if exception, ok := errors.AsType[*ipc.Exception](err); ok {
		class = exception.Class
	}
	return &hadoop.Failure{Container: id, Exception: &hadoop.Failure_Exception{Class: string(class), Message: err.Error()}}
}

// A containerStart is the state of one container in a startContainers call.
type containerStart struct {
	id   *hadoop.ContainerID
	task *spec.Task
	err  error
}

func (c *call) startContainers(request *hadoop.StartRequest) (*hadoop.StartResponse, error) {
	starts, err := c.prepareStarts(request)
	if err != nil {
		return nil, err
	}
	response := &hadoop.StartResponse{}
	return response, c.Propose(c.ctx, func(speculative *raftnode.SpeculativeState) error {
		if _, err := c.findRegisteredApp(speculative.State()); err != nil {
			return err
		}
		for _, start := range starts {
			if start.err == nil {
				start.err = c.startContainer(speculative, start)
			}
			if start.err != nil {
				response.Failed = append(response.Failed, toContainerFailure(start.id, start.err))
			} else {
				response.Succeeded = append(response.Succeeded, start.id)
			}
		}
		return nil
	})
}

// prepareStarts verifies the container tokens and builds the tasks. It runs outside the leader
// loop, so that this work does not delay other requests.
func (c *call) prepareStarts(request *hadoop.StartRequest) ([]containerStart, error) {
	if len(request.Starts) > spec.MaxContainersPerNode {
		return nil, yarnException.Errorf("the request starts %d containers, and the limit for a node is %d", len(request.Starts), spec.MaxContainersPerNode)
	}
	var containers []fsm.ContainerID
	for _, start := range request.Starts {
		tokenClaims, err := c.key.verifyIdentifier(start.Token.GetIdentifier())
		if err != nil || tokenClaims.Kind != hadoop.ContainerTokenKind || tokenClaims.App != c.App ||
			!hmac.Equal(start.Token.Password, c.key.derivePassword(start.Token.Identifier)) {
			return nil, ipc.InvalidToken.Errorf("the container's token is not one that was granted to %s", c.App)
		}
		containers = append(containers, tokenClaims.Container)
	}
	starts := make([]containerStart, len(containers))
	err := c.ReadCommittedState(func(state *fsm.State) error {
		app, err := c.findRegisteredApp(state)
		if err != nil {
			return err
		}
		for i, id := range containers {
			starts[i].id = c.key.toContainerID(app.ID, getCurrentAttempt(app), id)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	for i := range starts {
		start := &starts[i]
		if start.task, start.err = buildLauncherTask(start.id.Text(), request.Starts[i].Context); start.err == nil {
			start.task.Env[hadoop.ContainerIDEnv] = start.id.Text()
		}
	}
	return starts, nil
}

func (c *call) startContainer(speculative *raftnode.SpeculativeState, start containerStart) error {
	builder := c.newResponseBuilder(speculative.State(), speculative.State().App(c.App))
	switch container, onNode := builder.findContainerOnNode(fsm.ContainerID(start.id.Number)); {
	case !onNode || container.Ended && container.TaskCount == 0:
		return c.newNotOnNodeError(start.id)
	case container.Ended || container.Task.EqualVT(start.task):
		return nil // this call is a retry
	case container.Task != nil:
		return yarnException.Errorf("%s was already started with a different launch context", start.id.Text())
	}
	return c.executeUpdate(speculative, &spec.Update{Starts: []*spec.Start{{Container: uint64(start.id.Number), Task: start.task}}})
}

func (c *call) stopContainers(request *hadoop.ContainersRequest) (*hadoop.StopResponse, error) {
	response := &hadoop.StopResponse{}
	return response, c.Propose(c.ctx, func(speculative *raftnode.SpeculativeState) error {
		// Allow an ended app: a client stops its containers when it closes, which may be after the
		// app ends.
		app, err := c.findOwnApp(speculative.State())
		if err != nil {
			return err
		}
		update := &spec.Update{}
		for _, id := range request.Containers {
			// An unknown container has already ended, so stopping it succeeds.
			container, onNode := c.newResponseBuilder(speculative.State(), app).findContainerOnNode(fsm.ContainerID(id.GetNumber()))
			if !c.isOwnContainer(id) || container.ID != 0 && !onNode {
				response.Failed = append(response.Failed, toContainerFailure(id, c.newNotOnNodeError(id)))
				continue
			}
			response.Succeeded = append(response.Succeeded, id)
			if onNode && !app.State.Ended() {
				update.Releases = append(update.Releases, uint64(container.ID))
			}
		}
		if update.Releases == nil {
			return nil
		}
		return c.executeUpdate(speculative, update)
	})
}

func (c *call) getContainerStatuses(request *hadoop.ContainersRequest) (*hadoop.StatusesResponse, error) {
	// An empty change acts as a read barrier, which makes the read below linearizable.
	if err := c.Propose(c.ctx, func(*raftnode.SpeculativeState) error { return nil }); err != nil {
		return nil, err
	}
	response := &hadoop.StatusesResponse{}
	return response, c.ReadCommittedState(func(state *fsm.State) error {
		app, err := c.findOwnApp(state)
		if err != nil {
			return err
		}
		builder, completions := c.newResponseBuilder(state, app), map[uint64]*spec.Report{}
		for report := range app.ReportsAfter(0) {
			if report.Outcome != spec.Outcome_OUTCOME_RUNNING {
				completions[report.Container] = report
			}
		}
		for _, id := range request.Containers {
			if container, onNode := builder.findContainerOnNode(fsm.ContainerID(id.GetNumber())); onNode && c.isOwnContainer(id) {
				response.Statuses = append(response.Statuses, builder.buildContainerStatus(container, completions[uint64(container.ID)]))
			} else {
				response.Failed = append(response.Failed, toContainerFailure(id, c.newNotOnNodeError(id)))
			}
		}
		return nil
	})
}
