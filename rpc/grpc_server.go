package rpc

import (
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/reflection"

	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/rpc/internal/auth"
	"github.com/bobbin-sched/bobbin/rpc/internal/metrics"
	"github.com/bobbin-sched/bobbin/rpc/internal/service"
)

// newGRPCServer returns a gRPC server for services and for gRPC's health and reflection services.
func newGRPCServer(services *service.Services, healthServer *health.Server, recorder *metrics.Recorder, clusterID string) *grpc.Server {
	grpcServer := grpc.NewServer(
		grpc.Creds(auth.ServerCredentials{ClusterID: clusterID}),
		grpc.ForceServerCodecV2(api.Codec),
		grpc.MaxRecvMsgSize(api.MaxMessageBytes),
		grpc.MaxHeaderListSize(16<<10),
		// This window bounds the data that is buffered before a handler calls Recv. gRPC enlarges it
		// for a bigger message once the handler has started to read that message.
		grpc.StaticStreamWindowSize(64<<10),
		grpc.StaticConnWindowSize(4*api.WindowBytes),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: 10 * time.Second, Timeout: 10 * time.Second, MaxConnectionIdle: time.Minute}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
		// The recorder is outermost, so that it also counts rejected calls.
		grpc.ChainUnaryInterceptor(recorder.InterceptUnary, services.Interceptor.InterceptUnary),
		grpc.ChainStreamInterceptor(recorder.InterceptStream, services.Interceptor.InterceptStream),
	)
	services.Register(grpcServer)
	grpc_health_v1.RegisterHealthServer(grpcServer, healthServer)
	reflection.Register(grpcServer)
	return grpcServer
}
