package yarn

import (
	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/internal/hadoop"
	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/scheduler/admission"
)

// A responseBuilder converts an app's grants and reports to the YARN records that its master
// receives.
type responseBuilder struct {
	*call
	state *fsm.State
	app   *fsm.App
}

func (c *call) newResponseBuilder(state *fsm.State, app *fsm.App) responseBuilder {
	return responseBuilder{c, state, app}
}

func (b responseBuilder) getOrigin(c fsm.Container) askOrigin {
	return parseAskKey(b.state.Ask(c.Ask).Spec.Key, getCurrentAttempt(b.app))
}

// getContainerID returns the YARN ID of c. The ID names the attempt that requested c, which may
// precede the current attempt.
func (b responseBuilder) getContainerID(c fsm.Container) *hadoop.ContainerID {
	return b.key.toContainerID(b.app.ID, b.getOrigin(c).attempt, c.ID)
}

// buildAllocateResponse returns the response that checkpoint records: the grants and reports in
// (Received, Sent].
func (b responseBuilder) buildAllocateResponse(checkpoint allocateCheckpoint) *hadoop.AllocateResponse {
	response := &hadoop.AllocateResponse{
		Response: checkpoint.Response, Nodes: int32(b.state.LiveNodeCount), Priority: &hadoop.Priority{Value: b.app.Spec.Priority},
		Headroom: toResource(admission.Headroom(b.state, b.app)),
	}
	response.Grants, response.NodeTokens = b.buildGrants(checkpoint.Received, checkpoint.Sent, func(fsm.Container) bool { return true })
	reportedNodes := map[fsm.NodeID]bool{}
	for report := range b.app.ReportsAfter(checkpoint.Received.Report) {
		if report.Seq > checkpoint.Sent.Report {
			break
		}
		c, _ := b.state.Container(b.app, fsm.ContainerID(report.Container))
		switch node := b.state.Node(c.Node); {
		case b.getOrigin(c).attempt != checkpoint.Attempt && b.app.Spec.Master.GetStartAfresh():
			// This attempt did not inherit the container, so omit its reports.
		case report.Outcome != spec.Outcome_OUTCOME_RUNNING:
			response.Completions = append(response.Completions, b.buildContainerStatus(c, report))
		case report.Notice != nil && !report.Notice.TimeLimit && node.Draining() && !reportedNodes[node.ID]:
			// Report the node as decommissioning, so that Spark migrates its data.
			reportedNodes[node.ID] = true
			response.ChangedNodes = append(response.ChangedNodes, toNodeReport(&api.NodeInfo{
				Node: node.Spec, State: node.State, Containers: uint64(node.ContainerCount), DrainLeftMs: new(node.DrainDeadline - b.state.Now),
				Capacity: spec.NewResources(node.Capacity()), Used: spec.NewResources(node.Used),
			}))
		}
	}
	response.Preemption = b.buildPreemptionMessage(checkpoint.Sent)
	return response
}

// buildGrants returns the containers in (from, to] that pass include, and a node token for each of
// their nodes. It omits the master's own container.
func (b responseBuilder) buildGrants(from, to position, include func(fsm.Container) bool) (grants []*hadoop.Container, tokens []*hadoop.NodeToken) {
	nodes := map[fsm.NodeID]*hadoop.NodeID{}
	for c := range b.state.ContainersAfter(b.app, from.Container) {
		if c.ID > to.Container {
			break
		} else if c.ID == b.app.Master || !include(c) {
			continue
		}
		if nodes[c.Node] == nil {
			node := b.state.Node(c.Node).Spec
			id := toNodeID(node)
			token := b.key.signToken(claims{Kind: hadoop.NodeTokenKind, Holder: b.Holder, App: b.App, Node: node.Name}, formatAddress(id))
			nodes[c.Node], tokens = id, append(tokens, &hadoop.NodeToken{Node: id, Token: token})
		}
		origin, node := b.getOrigin(c), nodes[c.Node]
		grants = append(grants, &hadoop.Container{
			Id: b.key.toContainerID(b.app.ID, origin.attempt, c.ID), Node: node, HttpAddress: formatAddress(node), Size: toFullResource(c.Size),
			Priority: &hadoop.Priority{Value: origin.priority}, Request: &origin.allocationRequestID,
			Token: b.key.signToken(claims{Kind: hadoop.ContainerTokenKind, App: b.App, Container: c.ID}, formatAddress(node)),
		})
	}
	return grants, tokens
}

// buildPreemptionMessage lists the containers granted up to upTo that have a preemption notice, or
// returns nil if there are none. Every response repeats a container for as long as it has the
// notice.
func (b responseBuilder) buildPreemptionMessage(upTo position) *hadoop.Preemption {
	var victims []*hadoop.Preemption_Victim
	for c := range b.state.ContainersAfter(b.app, 0) {
		if c.HasPreemptionNotice() && c.ID <= upTo.Container {
			victims = append(victims, &hadoop.Preemption_Victim{Id: b.getContainerID(c)})
		}
	}
	if victims == nil {
		return nil
	}
	return &hadoop.Preemption{Strict: &hadoop.Preemption_Strict{Victims: victims}}
}
