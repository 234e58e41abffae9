package drill

import (
	"context"
	"time"

	"github.com/bobbin-sched/bobbin/deploy/localcluster"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// Each node has one of these values in its "role" label, and each ask requires one, so that the
// workloads do not compete for resources.
const (
	workRole    = "work"
	reserveRole = "reserve"
	preemptRole = "preempt"
	loadRole    = "load"
)

const (
	workQueue      = "work"
	loadQueue      = "load"
	spareQueue     = "spare"  // holds the GPUs that urgentQueue preempts
	urgentQueue    = "urgent" // its preemption stays pending throughout the drill
	victimQueue    = "victim"
	preemptorQueue = "preemptor"
	detachedQueue  = "detached"
)

const (
	gpuResource     = "gpu"
	licenseResource = "license"
	// masterSlotResource exists only on the first agent, which keeps a detached job's master off the
	// simulated nodes and the node that lose-node stops.
	masterSlotResource = "slot"
)

// indefiniteDuration is longer than any drill.
const indefiniteDuration = 30 * 24 * time.Hour

func newRoleLabels(role string) map[string]string { return map[string]string{"role": role} }

// newRoleAsk returns an ask for containers of the given size, on the nodes that have role.
func newRoleAsk(role string, size *spec.Resources) *spec.Ask {
	return &spec.Ask{Key: role, Resources: size, Require: newRoleLabels(role)}
}

func newCPUResources(coreCount int64) *spec.Resources { return &spec.Resources{Cpu: coreCount * 1000} }

func newAgentSpecs() []localcluster.Agent {
	return []localcluster.Agent{
		{Resources: "cpu=12,memory=1GiB,slot=1,license=2", Labels: newRoleLabels(workRole)},
		{Resources: "cpu=12,memory=1GiB", Labels: newRoleLabels(workRole)},
		{Resources: "cpu=4,memory=1GiB", Labels: newRoleLabels(reserveRole)},
		{Resources: "cpu=4,memory=1GiB,gpu=2", Labels: newRoleLabels(preemptRole)},
	}
}

// newQueueConfig returns the drill's queues, with default settings except for a preemption grace
// period that does not expire during the drill.
func newQueueConfig() *spec.Config {
	config := spec.DefaultConfig()
	config.Settings.PreemptionGraceMs = indefiniteDuration.Milliseconds()
	config.Queues = []*spec.Queue{
		{Name: workQueue},
		{Name: loadQueue},
		{Name: spareQueue},
		{Name: urgentQueue, Guaranteed: &spec.Quota{Amounts: map[string]int64{gpuResource: 1}}, PreemptAfterMs: new(int64(100))},
		{Name: victimQueue},
		{Name: preemptorQueue, Guaranteed: &spec.Quota{Amounts: map[string]int64{licenseResource: 1}}, PreemptAfterMs: new(int64(0))},
		{Name: detachedQueue},
	}
	return config
}

// updateSettings applies the cluster's queue configuration, with the changes that update makes to its
// settings.
func (d *drill) updateSettings(ctx context.Context, update func(*spec.Settings)) error {
	versioned, err := d.cluster.Client.Queues.GetConfig(ctx, &api.GetConfigRequest{})
	if err != nil {
		return err
	}
	update(versioned.Config.Settings)
	_, err = d.cluster.Client.Queues.Apply(ctx, versioned)
	return err
}
