package yarn

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/internal/hadoop"
	"github.com/bobbin-sched/bobbin/raftnode"
)

// longPollTimeout is how long an allocate call with new asks waits for a grant. It must be short,
// because Spark holds its allocator's lock during the call.
const longPollTimeout = 100 * time.Millisecond

// allocate implements the application master's heartbeat. It applies the request's asks, releases
// and blacklist, commits the position of the next response, and builds that response from the
// committed state.
func (c *call) allocate(request *hadoop.AllocateRequest) (*hadoop.AllocateResponse, error) {
	if len(request.SchedulingRequests) > 0 {
		return nil, invalidResourceRequest.Errorf("Bobbin does not support placement constraints; use ResourceRequest instead of SchedulingRequest")
	}
	defer c.TrackMaster(c.App)()
	// A retried call may carry newer asks than the original, so apply them on every call.
	if len(request.Asks)+len(request.Releases)+len(request.Blacklist.GetAdd())+len(request.Blacklist.GetRemove()) > 0 {
		if err := c.Propose(c.ctx, func(speculative *raftnode.SpeculativeState) error {
			return c.applyAllocateRequest(speculative, request)
		}); err != nil {
			return nil, err
		}
		if err := c.waitForGrantOrReport(request.Response); err != nil {
			return nil, err
		}
	}
	var checkpoint allocateCheckpoint
	if err := c.Propose(c.ctx, func(speculative *raftnode.SpeculativeState) (err error) {
		checkpoint, err = c.advanceCheckpoint(speculative, request)
		return err
	}); err != nil {
		return nil, err
	}
	var response *hadoop.AllocateResponse
	if err := c.ReadCommittedState(func(state *fsm.State) error {
		app, err := c.findRegisteredApp(state)
		if err == nil {
			response = c.newResponseBuilder(state, app).buildAllocateResponse(checkpoint)
		}
		return err
	}); err != nil {
		return nil, err
	}
	for _, update := range request.Updates {
		response.UpdateErrors = append(response.UpdateErrors, &hadoop.AllocateResponse_UpdateError{
			Reason: "Bobbin does not support container updates", Update: update,
		})
	}
	return response, nil
}

// applyAllocateRequest executes the asks, releases and blacklist changes of request as one update.
func (c *call) applyAllocateRequest(speculative *raftnode.SpeculativeState, request *hadoop.AllocateRequest) error {
	app, err := c.findRegisteredApp(speculative.State())
	if err != nil {
		return err
	}
	checkpoint := decodeCheckpoint(app)
	received, _, err := checkpoint.findReceivedPosition(request.Response)
	if err != nil {
		return err
	}
	blacklist, err := updateBlacklist(checkpoint.Blacklist, request.Blacklist)
	if err != nil {
		return err
	}
	translator := newAskTranslator(speculative.State(), app, received)
	if err := translator.applyRequests(request.Asks); err != nil {
		return err
	}
	translator.applyBlacklist(blacklist, !slices.Equal(blacklist, checkpoint.Blacklist))
	checkpoint.Blacklist = blacklist
	update := &spec.Update{Asks: translator.listChangedAsks(), Checkpoint: checkpoint.encode()}
	for _, id := range request.Releases {
		if !c.isOwnContainer(id) {
			return invalidContainerRelease.Errorf("%s is not a container of %s", id.Text(), app.ID)
		}
		update.Releases = append(update.Releases, uint64(id.Number))
	}
	return c.executeUpdate(speculative, update)
}

// waitForGrantOrReport returns when the master has an undelivered grant or report, when it has no
// pending ask, or after longPollTimeout.
func (c *call) waitForGrantOrReport(lastResponseID int32) error {
	ctx, cancel := context.WithTimeout(c.ctx, longPollTimeout)
	defer cancel()
	err := c.WatchApp(ctx, c.App, func(state *fsm.State) (bool, error) {
		app, err := c.findRegisteredApp(state)
		if err != nil {
			return false, err
		}
		received, missed, err := decodeCheckpoint(app).findReceivedPosition(lastResponseID)
		if missed || err != nil || received.advance(state, app) != received {
			return true, err
		}
		for ask := range state.AsksOf(app) {
			if ask.Pending() > 0 {
				return false, nil
			}
		}
		return true, nil
	})
	if errors.Is(err, context.DeadlineExceeded) {
		return nil
	}
	return err
}

// advanceCheckpoint records the next response in the checkpoint, and acknowledges the reports that
// the master has received. If the master missed the last response, it returns the checkpoint
// unchanged so that the response is resent.
func (c *call) advanceCheckpoint(speculative *raftnode.SpeculativeState, request *hadoop.AllocateRequest) (allocateCheckpoint, error) {
	app, err := c.findRegisteredApp(speculative.State())
	if err != nil {
		return allocateCheckpoint{}, err
	}
	checkpoint := decodeCheckpoint(app)
	received, missed, err := checkpoint.findReceivedPosition(request.Response)
	if missed || err != nil {
		return checkpoint, err
	}
	checkpoint.Response = nextResponseID(checkpoint.Response)
	checkpoint.Received, checkpoint.Sent = received, received.advance(speculative.State(), app)
	return checkpoint, c.executeUpdate(speculative, &spec.Update{
		Acknowledge: received.Report, Checkpoint: checkpoint.encode(), Status: buildStatusUpdate(app.Status, request.Progress, request.Url),
	})
}

// buildStatusUpdate returns current with the progress and tracking URL of an allocate request, or
// nil if that changes nothing.
func buildStatusUpdate(current *spec.Status, progress float32, url string) *spec.Status {
	status := &spec.Status{Url: current.GetUrl(), Address: current.GetAddress()}
	if progress > 0 {
		status.Progress = uint32(min(progress, 1) * spec.Million)
	}
	if url != "" {
		status.Url = sanitizeText(url)
	}
	if status.EqualVT(current) {
		return nil
	}
	return status
}
