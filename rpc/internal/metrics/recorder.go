// Package metrics defines a server's Prometheus metrics. docs/monitoring.md lists them for users.
//
// Metrics that can be derived from the state or from Raft are computed when they are scraped, and cost
// nothing in between. The Recorder counts the rest, at most once per call or log entry.
package metrics

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/bobbin-sched/bobbin/raftnode"
	"github.com/bobbin-sched/bobbin/rpc/internal/ratelimit"
)

// A Recorder holds the counters and histograms for activity that the state does not record.
type Recorder struct {
	Elections         prometheus.Counter
	HandshakeFailures prometheus.Counter

	stepDurations map[raftnode.Step]prometheus.Observer
	calls         *prometheus.CounterVec

	deniedCalls, revokedCalls, limitedCalls prometheus.Counter
}

// NewRecorder registers the Recorder's metrics with registry.
func NewRecorder(registry prometheus.Registerer) *Recorder {
	factory := promauto.With(registry)
	newHistogram := func(name, help string, firstBucket time.Duration) prometheus.Observer {
		return factory.NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, Buckets: prometheus.ExponentialBuckets(firstBucket.Seconds(), 2, 16)})
	}
	rejections := factory.NewCounterVec(prometheus.CounterOpts{Name: "bobbin_server_refusals_total", Help: "Rejected calls and connections."}, []string{"reason"})
	return &Recorder{
		Elections:         factory.NewCounter(prometheus.CounterOpts{Name: "bobbin_server_elections_total", Help: "Raft terms in which this process has seen a leader."}),
		HandshakeFailures: rejections.WithLabelValues("handshake"),

		stepDurations: map[raftnode.Step]prometheus.Observer{
			raftnode.StepPlan:     newHistogram("bobbin_server_plan_seconds", "Time to execute a batch of requests and run the scheduler after it.", 125*time.Microsecond),
			raftnode.StepCommit:   newHistogram("bobbin_server_commit_seconds", "Time from proposing a log entry until it is applied.", 250*time.Microsecond),
			raftnode.StepAppend:   newHistogram("bobbin_server_log_write_seconds", "Time to write entries to this server's log, including fsync.", 250*time.Microsecond),
			raftnode.StepSnapshot: newHistogram("bobbin_server_snapshot_seconds", "Time to take a snapshot.", 4*time.Millisecond),
		},
		calls: factory.NewCounterVec(prometheus.CounterOpts{Name: "bobbin_server_calls_total", Help: "Completed calls and streams."}, []string{"method", "code"}),

		deniedCalls:  rejections.WithLabelValues("denied"),
		revokedCalls: rejections.WithLabelValues("revoked"),
		limitedCalls: rejections.WithLabelValues("limit"),
	}
}

// ObserveStep records the duration of a step. It is the raftnode.Options.OnStep callback.
func (r *Recorder) ObserveStep(step raftnode.Step, duration time.Duration) {
	r.stepDurations[step].Observe(duration.Seconds())
}

// InterceptUnary is a grpc.UnaryServerInterceptor that counts completed calls.
func (r *Recorder) InterceptUnary(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	response, err := handler(ctx, request)
	r.countCall(info.FullMethod, err)
	return response, err
}

// InterceptStream is a grpc.StreamServerInterceptor that counts completed streams.
func (r *Recorder) InterceptStream(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	err := handler(service, stream)
	r.countCall(info.FullMethod, err)
	return err
}

// countCall counts a call that returned err. gRPC runs interceptors only for registered methods, so
// clients cannot create new values of the method label.
func (r *Recorder) countCall(fullMethod string, err error) {
	callStatus, ok := status.FromError(err)
	if !ok {
		callStatus = status.FromContextError(err) // the conversion that gRPC applies
	}
	code := callStatus.Code()
	_, method, _ := strings.CutLast(fullMethod, ".") // such as "Apps/Submit"
	r.calls.WithLabelValues(method, code.String()).Inc()
	switch _, isLimitError := errors.AsType[ratelimit.LimitError](err); {
	case isLimitError, code == codes.ResourceExhausted:
		r.limitedCalls.Inc()
	case code == codes.PermissionDenied:
		r.deniedCalls.Inc()
	case code == codes.Unauthenticated:
		r.revokedCalls.Inc()
	}
}
