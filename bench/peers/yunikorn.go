package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/apache/yunikorn-core/pkg/common/configs"
	"github.com/apache/yunikorn-core/pkg/entrypoint"
	"github.com/apache/yunikorn-core/pkg/log"
	"github.com/apache/yunikorn-scheduler-interface/lib/go/api"
	"github.com/apache/yunikorn-scheduler-interface/lib/go/si"
	"go.yaml.in/yaml/v3"
)

const (
	yunikornRole = "yunikorn"
	managerID    = "peers"
	partition    = "default"
)

// newYuniKornFillTrial returns a fill that starts a new process for each run, as Bobbin's does.
func newYuniKornFillTrial(s fillSize) *trial {
	return &trial{name: fmt.Sprintf("yunikorn %+v", s), run: func(ctx context.Context, _ *comparison, _ int) (samples []sample, _ error) {
		encoded, err := json.Marshal(s)
		if err != nil {
			return nil, err
		}
		cmd, err := newSelfCommand(ctx, yunikornRole, string(encoded))
		if err != nil {
			return nil, err
		}
		cmd.Env = append(cmd.Env, "GOGC=400")
		rates, err := runForJSON[float64](cmd)
		for _, r := range rates {
			samples = append(samples, sample{values: map[metric]float64{metricRate: r}})
		}
		return samples, err
	}}
}

// serveYuniKorn runs YuniKorn's core as a library, with logging, events and the web server
// disabled, and prints its allocations per second. It builds all asks in advance, and times from
// the first ask to the last allocation.
func serveYuniKorn(ctx context.Context, args []string) error {
	var s fillSize
	if err := json.Unmarshal([]byte(args[0]), &s); err != nil {
		return err
	}
	ctx, fail := context.WithCancelCause(ctx)
	m := &resourceManager{fail: fail, nodes: newCountdown(s.Nodes), apps: newCountdown(s.Apps), allocations: newCountdown(s.Containers)}
	core, leaves, err := startYuniKorn(s.Queues, m)
	if err != nil {
		return err
	}

	nodes, apps := &si.NodeRequest{RmID: managerID}, &si.ApplicationRequest{RmID: managerID}
	for i := range s.Nodes {
		nodes.Nodes = append(nodes.Nodes, &si.NodeInfo{
			NodeID: "node-" + strconv.Itoa(i), Action: si.NodeInfo_CREATE, Attributes: map[string]string{}, SchedulableResource: newResource(32, 128),
		})
	}
	asks := make([]*si.AllocationRequest, s.Apps)
	for i := range asks {
		asks[i] = &si.AllocationRequest{RmID: managerID}
		apps.New = append(apps.New, &si.AddApplicationRequest{
			ApplicationID: "app-" + strconv.Itoa(i), QueueName: leaves[i%len(leaves)], PartitionName: partition,
			Ugi: &si.UserGroupInformation{User: "bench", Groups: []string{"bench"}},
		})
	}
	for i := range s.Containers {
		app := i % s.Apps
		asks[app].Allocations = append(asks[app].Allocations, &si.Allocation{
			AllocationKey: strconv.Itoa(i), ApplicationID: apps.New[app].ApplicationID, PartitionName: partition, ResourcePerAlloc: newResource(1, 1),
		})
	}
	if err := errors.Join(core.UpdateNode(nodes), core.UpdateApplication(apps)); err != nil {
		return err
	}
	if err := errors.Join(m.nodes.wait(ctx), m.apps.wait(ctx)); err != nil {
		return err
	}

	start := time.Now()
	for _, request := range asks {
		if err := core.UpdateAllocation(request); err != nil {
			return err
		}
	}
	if err := m.allocations.wait(ctx); err != nil {
		return err
	}
	fmt.Println(math.Round(float64(s.Containers) / time.Since(start).Seconds()))
	return nil
}

func startYuniKorn(queues int, m *resourceManager) (core api.SchedulerAPI, leaves []string, _ error) {
	root, leaves := buildQueueTree(queues)
	config, err := yaml.Marshal(configs.SchedulerConfig{Partitions: []configs.PartitionConfig{{Name: partition, Queues: []configs.QueueConfig{root}}}})
	if err != nil {
		return nil, nil, err
	}
	settings := map[string]string{"log.level": "ERROR", configs.CMEventTrackingEnabled: "false"}
	log.UpdateLoggingConfig(settings)
	configs.SetConfigMap(settings)
	core = entrypoint.StartAllServicesWithParams(false, false).RMProxy
	_, err = core.RegisterResourceManager(&si.RegisterResourceManagerRequest{RmID: managerID, PolicyGroup: "queues", Config: string(config), ExtraConfig: settings}, m)
	return core, leaves, err
}

// buildQueueTree returns a tree with n leaf queues. As in package bench, more than ten are spread
// over sqrt(n) parents, so n must then be a perfect square.
func buildQueueTree(n int) (root configs.QueueConfig, leaves []string) {
	var buildChildren func(path string, widths ...int) []configs.QueueConfig
	buildChildren = func(path string, widths ...int) (queues []configs.QueueConfig) {
		if len(widths) == 0 {
			leaves = append(leaves, path)
			return nil
		}
		for i := range widths[0] {
			name := "q" + strconv.Itoa(i+1)
			queues = append(queues, configs.QueueConfig{Name: name, Parent: len(widths) > 1, Queues: buildChildren(path+"."+name, widths[1:]...)})
		}
		return queues
	}
	widths := []int{n}
	if width := int(math.Sqrt(float64(n))); n > 10 {
		widths = []int{width, width}
	}
	root = configs.QueueConfig{Name: "root", Parent: true, SubmitACL: "*", Queues: buildChildren("root", widths...)}
	return root, leaves
}

func newResource(cores, memoryGiB int64) *si.Resource {
	return &si.Resource{Resources: map[string]*si.Quantity{"vcore": {Value: 1000 * cores}, "memory": {Value: memoryGiB << 30}}}
}

// A resourceManager receives YuniKorn's callbacks, and only counts the accepted objects.
type resourceManager struct {
	fail                     context.CancelCauseFunc
	nodes, apps, allocations *countdown
}

func (m *resourceManager) UpdateNode(r *si.NodeResponse) error {
	return recordResponse(m, m.nodes, len(r.Accepted), r.Rejected)
}

func (m *resourceManager) UpdateApplication(r *si.ApplicationResponse) error {
	return recordResponse(m, m.apps, len(r.Accepted), r.Rejected)
}

func (m *resourceManager) UpdateAllocation(r *si.AllocationResponse) error {
	return recordResponse(m, m.allocations, len(r.New), r.RejectedAllocations)
}

func recordResponse[T interface{ GetReason() string }](m *resourceManager, c *countdown, accepted int, rejected []T) error {
	if len(rejected) > 0 {
		m.fail(fmt.Errorf("YuniKorn rejected a request: %s", rejected[0].GetReason()))
	}
	if accepted > 0 && c.remaining.Add(-int64(accepted)) == 0 {
		close(c.done)
	}
	return nil
}

func (*resourceManager) Predicates(*si.PredicatesArgs) error { return nil }
func (*resourceManager) SendEvent([]*si.EventRecord)         {}

func (*resourceManager) UpdateContainerSchedulingState(*si.UpdateContainerSchedulingStateRequest) {}

func (*resourceManager) PreemptionPredicates(*si.PreemptionPredicatesArgs) *si.PreemptionPredicatesResponse {
	return &si.PreemptionPredicatesResponse{}
}

// A countdown closes done when remaining reaches zero.
type countdown struct {
	remaining atomic.Int64
	done      chan struct{}
}

func newCountdown(n int) *countdown {
	c := &countdown{done: make(chan struct{})}
	c.remaining.Store(int64(n))
	return c
}

func (c *countdown) wait(ctx context.Context) error {
	select {
	case <-c.done:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
