package console

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

const (
	// maxSamples is ten minutes of history, at one sample per second.
	maxSamples = 600
	// statusTimeout is short, because the servers' health matters most when there is no leader.
	statusTimeout = 2 * time.Second
)

// A clusterSampler samples the cluster's totals and its servers' health every second. It runs even
// while no page is open, so that a new page's charts already have history.
type clusterSampler struct {
	mu      sync.Mutex
	latest  cluster
	samples []sample
}

// A cluster is the response of GET /api/cluster.
type cluster struct {
	Leader  string          `json:"leader"`
	Servers []client.Health `json:"servers"`
	// Problem is the reason that no leader responded. Totals is then the last known value, if any.
	Problem string  `json:"problem"`
	Totals  *totals `json:"totals"`
}

type totals struct {
	usage
	Capacity     amounts        `json:"capacity"`
	Nodes        uint64         `json:"nodes"`
	Apps         uint64         `json:"apps"`
	Containers   uint64         `json:"containers"`
	Reservations uint64         `json:"reservations"`
	Counters     *spec.Counters `json:"counters"`
}

// A sample is one element of the response of GET /api/history.
type sample struct {
	UnixMs   int64   `json:"unix_ms"`
	Leader   string  `json:"leader"`
	Granted  uint64  `json:"granted"`
	Used     amounts `json:"used"`
	Capacity amounts `json:"capacity"`
}

// run takes samples until ctx ends. It returns an error only if the cluster rejects the credential.
func (s *clusterSampler) run(ctx context.Context, c *client.Client) error {
	for tick := time.Tick(time.Second); ; {
		if err := s.takeSample(ctx, c); errors.Is(err, client.ErrRevoked) || status.Code(err) == codes.PermissionDenied {
			return err
		}
		select {
		case <-tick:
		case <-ctx.Done():
			return nil
		}
	}
}

func (s *clusterSampler) takeSample(ctx context.Context, c *client.Client) error {
	statusCtx, cancel := context.WithTimeoutCause(ctx, statusTimeout, fmt.Errorf("no leader responded within %s", statusTimeout))
	defer cancel()
	info, err := c.Cluster.Status(statusCtx, &api.StatusRequest{})
	now := time.Now()
	servers := client.MarkDiverged(client.CheckHealth(ctx, c.Servers(), info.GetLeader()), info)

	s.mu.Lock()
	defer s.mu.Unlock()
	s.latest = cluster{Leader: info.GetLeader(), Servers: servers, Totals: s.latest.Totals}
	if err != nil {
		s.latest.Problem = err.Error()
		return err
	}
	current := &totals{
		usage: toUsage(info.Used, info.Reserved), Capacity: toAmounts(info.Capacity), Counters: info.Counters,
		Nodes: info.Nodes, Apps: info.Apps, Containers: info.Containers, Reservations: info.Reservations,
	}
	s.latest.Totals = current
	s.samples = append(s.samples[max(0, len(s.samples)+1-maxSamples):], sample{now.UnixMilli(), info.Leader, info.Counters.GetGranted(), current.Used, current.Capacity})
	return nil
}

func (s *clusterSampler) handleCluster(*http.Request) (cluster, time.Duration, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.latest, 0, nil
}

func (s *clusterSampler) handleHistory(*http.Request) ([]sample, time.Duration, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return append([]sample{}, s.samples...), 0, nil
}
