package yarn

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/internal/hadoop"
	"github.com/bobbin-sched/bobbin/raftnode"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// defaultMaxAttempts equals YARN's default, which Spark uses to decide whether an attempt is the
// last.
const defaultMaxAttempts = 2

// claimAppID implements getNewApplication. It fails if no node runs YARN containers.
func (c *call) claimAppID(*hadoop.Empty) (*hadoop.NewAppResponse, error) {
	response := &hadoop.NewAppResponse{}
	return response, c.Propose(c.ctx, func(speculative *raftnode.SpeculativeState) error {
		nodes := listYarnNodes(speculative.State())
		if err := nodes.checkFits(nil, nil); err != nil {
			return err
		}
		result, err := speculative.Execute(&record.Command{Op: &record.Command_ClaimAppId{ClaimAppId: &record.ClaimAppId{User: c.Holder.Name}}})
		response.App, response.Largest = c.key.toAppID(fsm.AppID(result.ID)), toResource(nodes.getMaxCapacity())
		return err
	})
}

func (c *call) submitApp(request *hadoop.SubmitRequest) (*hadoop.Empty, error) {
	submission := cmp.Or(request.Submission, &hadoop.Submission{})
	id, err := c.key.resolveAppID(submission.App)
	if err != nil || id == 0 {
		return nil, yarnException.Errorf("%s is not an app ID that this cluster issued", submission.App.Text())
	}
	app, err := toAppSpec(submission)
	if err != nil {
		return nil, err
	}
	// Clients send "default" if the user specifies no queue, so let the placement rules choose.
	if app.Queue != spec.DefaultQueue && app.Queue != "" {
		app.Queue, err = c.resolveQueuePath(app.Queue)
	} else {
		app.Queue = ""
	}
	if err == nil && app.Master != nil {
		err = c.ReadCommittedState(func(state *fsm.State) error {
			return listYarnNodes(state).checkFits(app.Master.Resources, app.Master.Require)
		})
	}
	if err == nil {
		err = c.SubmitClaimed(c.ctx, app, uint64(id))
	}
	if err != nil && c.hasSubmitted(id) {
		err = nil // this call is a retry of a successful submission
	}
	return &hadoop.Empty{}, err
}

// hasSubmitted reports whether the caller has already submitted the app with id.
func (c *call) hasSubmitted(id fsm.AppID) (found bool) {
	// Ignore the error: a server that has lost leadership reports false.
	_ = c.ReadCommittedState(func(state *fsm.State) error {
		app := state.App(id)
		found = app != nil && app.User == c.Holder.Name
		return nil
	})
	return found
}

func toAppSpec(submission *hadoop.Submission) (*spec.App, error) {
	switch {
	case submission.Reservation != nil:
		return nil, yarnException.Errorf("Bobbin does not support YARN reservations; submit the app without a reservation")
	case slices.ContainsFunc(submission.Timeouts, func(t *hadoop.Timeout) bool { return t.Seconds > 0 }):
		return nil, yarnException.Errorf("Bobbin does not support app lifetime limits; submit the app without a timeout")
	}
	app := &spec.App{
		Name: sanitizeText(submission.Name), Queue: strings.TrimSpace(submission.Queue),
		Priority: submission.Priority.GetValue(), Kind: cmp.Or(sanitizeText(submission.Type), "YARN"),
	}
	for _, tag := range submission.Tags {
		app.Tags = append(app.Tags, strings.ToLower(tag))
	}
	if submission.Unmanaged {
		return app, nil
	}
	size, label := submission.Size, submission.Label
	for _, request := range submission.MasterRequests {
		if !isLocalityRelaxed(request) {
			return nil, invalidResourceRequest.Errorf("an application master cannot be restricted to a host or rack; use a node label instead")
		}
		size, label = request.Size, cmp.Or(request.Label, label)
	}
	resources, err := toContainerSize(size)
	if err != nil {
		return nil, err
	}
	task, err := buildLauncherTask(spec.MasterKey, submission.Master)
	if err != nil {
		return nil, err
	}
	task.Env[hadoop.SubmitTimeEnv] = strconv.FormatInt(time.Now().UnixMilli(), 10)
	task.Env[hadoop.WebProxyBaseEnv] = ""
	app.Master = &spec.Master{
		Resources: resources, Task: task, Require: buildRequiredLabels(label), MaxAttempts: uint32(cmp.Or(max(submission.MaxAttempts, 0), defaultMaxAttempts)),
		MustFinish: true, StartAfresh: !submission.KeepContainers,
	}
	return app, nil
}

func (c *call) killApp(request *hadoop.AppRequest) (*hadoop.KillResponse, error) {
	id, err := c.key.resolveAppID(request.App)
	if err == nil {
		_, err = c.Apps.Kill(c.ctx, &api.KillRequest{App: uint64(id)})
	}
	return &hadoop.KillResponse{Completed: true}, err
}

func (c *call) moveApp(request *hadoop.MoveRequest) (*hadoop.Empty, error) {
	id, err := c.key.resolveAppID(request.App)
	if err != nil {
		return nil, err
	}
	path, err := c.resolveQueuePath(request.Queue)
	if err == nil {
		_, err = c.Apps.Move(c.ctx, &api.MoveRequest{App: uint64(id), Queue: path})
	}
	return &hadoop.Empty{}, err
}
