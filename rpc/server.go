// Package rpc runs a Bobbin server. It only wires the components together: the listener, which
// multiplexes one TLS port; the Raft node; the gRPC services; and the metrics endpoint. Those are
// implemented in raftnode and under rpc/internal, where package service is the place to start reading.
package rpc

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"net"
	"sync"

	"github.com/hashicorp/go-hclog"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/internal/hadoop/ipc"
	"github.com/bobbin-sched/bobbin/internal/monitor"
	"github.com/bobbin-sched/bobbin/raftnode"
	"github.com/bobbin-sched/bobbin/rpc/identity"
	"github.com/bobbin-sched/bobbin/rpc/internal/history"
	"github.com/bobbin-sched/bobbin/rpc/internal/leader"
	"github.com/bobbin-sched/bobbin/rpc/internal/listener"
	"github.com/bobbin-sched/bobbin/rpc/internal/metrics"
	"github.com/bobbin-sched/bobbin/rpc/internal/ratelimit"
	"github.com/bobbin-sched/bobbin/rpc/internal/service"
	"github.com/bobbin-sched/bobbin/rpc/internal/trust"
	"github.com/bobbin-sched/bobbin/rpc/internal/watch"
	"github.com/bobbin-sched/bobbin/rpc/internal/yarn"
	"github.com/bobbin-sched/bobbin/rpc/serverdir"
)

// Options configure a server.
type Options struct {
	Dir           string // a data directory created by serverdir.Init
	ListenAddress string // the bind address, if it differs from the server's advertised address
	// MetricsAddress is the address of the metrics and health endpoint, or empty to disable it.
	MetricsAddress string
	// Routes overrides the addresses at which peers are dialed. Its keys are server names.
	Routes map[string]string
	// EnableYarn enables YARN's protocol on the server's port, as the yarn key in server.yaml also does.
	EnableYarn bool
	// YarnProtection is the minimum SASL quality of protection for YARN's protocol.
	YarnProtection ipc.Protection
	// BeforeWrite, if set, is called at the start of each write of the log or a snapshot.
	BeforeWrite func()

	Version string
	Logger  hclog.Logger
}

// A server holds the components that Serve's callbacks and background goroutines use.
type server struct {
	options         Options
	keeper          *trust.Keeper
	mux             *listener.Mux
	recorder        *metrics.Recorder
	notifier        *watch.Notifier
	limiter         ratelimit.Limiter
	endedContainers history.EndedContainers
	node            *raftnode.Node
	leaders         *leader.Manager
}

// Serve runs a server until ctx ends, and then transfers leadership if this server is the leader. It
// returns early, with the cause, after an unrecoverable failure.
func Serve(ctx context.Context, options Options) error {
	config, self, err := serverdir.LoadConfig(options.Dir)
	if err != nil {
		return err
	}
	enableYarn := options.EnableYarn || config.Yarn
	// This starts first, so that /livez succeeds while the server replays a long log.
	monitorServer, err := monitor.Open(options.MetricsAddress, options.Version, options.Logger)
	if err != nil {
		return err
	}
	defer monitorServer.Close()

	s := &server{options: options, recorder: metrics.NewRecorder(monitorServer), notifier: watch.NewNotifier()}
	if s.keeper, err = trust.NewKeeper(self.Name, config, options.Dir, options.Logger); err != nil {
		return err
	}
	s.mux, err = listener.NewMux(listener.Options{
		Credential: config.Credential, Policy: s.keeper, AdvertisedAddress: self.Address, EnableHadoop: enableYarn,
		Logger: options.Logger, OnReject: s.recorder.HandshakeFailures.Inc,
	})
	if err != nil {
		return err
	}
	defer s.mux.Close()
	renewer := s.keeper.Renewer
	renewer.ConfigureTLS(s.mux.TLSConfig)
	if s.node, err = s.openNode(self); err != nil {
		return err
	}
	leadership, _ := s.node.Leadership()
	if err := serverdir.VerifyAddress(options.Dir, self, leadership.Members); err != nil {
		return errors.Join(err, s.node.Close())
	}
	s.keeper.Start(s.node, func(ctx context.Context, peer raftnode.Member) (*identity.Chain, error) {
		return s.mux.DescribePeer(ctx, s.applyRoute(peer))
	})
	s.leaders = leader.NewManager(s.node, s.notifier, options.Logger)

	stopRenewer := renewer.Start(func(_ context.Context, current *x509.Certificate) (string, error) {
		return s.keeper.Issuer().Renew(current, identity.CertificateLifetime(current))
	})
	defer stopRenewer()
	monitorServer.RegisterCertificateExpiry(renewer)
	monitorServer.RegisterSampler(func(samples monitor.Samples) { metrics.SampleServer(samples, s.node) })
	monitorServer.RegisterSampler(func(samples monitor.Samples) { metrics.SampleCluster(samples, s.leaders) })
	monitorServer.SetReadinessCheck(s.node.CheckReady)
	options.Logger.Info("serving", "name", self.Name, "address", self.Address, "version", options.Version)

	return s.serveAPI(ctx, service.New(service.Options{
		Self: self, Keeper: s.keeper, Version: options.Version, EnableYarn: enableYarn, Logger: options.Logger,
		Node: s.node, Leaders: s.leaders, Notifier: s.notifier, Limiter: &s.limiter, EndedContainers: &s.endedContainers,
	}))
}

// openNode starts the Raft node, which binds the server's port once it has locked the data directory.
func (s *server) openNode(self identity.Member) (*raftnode.Node, error) {
	return raftnode.Open(raftnode.Options{
		Name: self.Name, Dir: s.options.Dir, Logger: s.options.Logger, OnChange: s.dispatchChanges, OnStep: s.recorder.ObserveStep,
		BeforeWrite: s.options.BeforeWrite,
		Dial: func(ctx context.Context, peer raftnode.Member) (raftnode.PeerConn, error) {
			return s.mux.DialPeer(ctx, s.applyRoute(peer))
		},
		Listen: func() (net.Listener, error) {
			return s.mux.Raft, s.mux.Listen(cmp.Or(s.options.ListenAddress, listener.ToBindAddress(self.Address)))
		},
	})
}

// applyRoute returns peer with the address at which this server dials it.
func (s *server) applyRoute(peer raftnode.Member) raftnode.Member {
	peer.Address = cmp.Or(s.options.Routes[peer.Name], peer.Address)
	return peer
}

// serveAPI serves clients until ctx ends or the node fails. It then closes the node, and returns the
// node's failure, if any.
func (s *server) serveAPI(ctx context.Context, services *service.Services) error {
	healthServer := health.NewServer()
	grpcServer := newGRPCServer(services, healthServer, s.recorder, s.node.ClusterID())
	// workerCtx outlives ctx, because clients are still served during the leadership transfer.
	workerCtx, stopWorkers := context.WithCancel(context.Background())
	var workers sync.WaitGroup
	workers.Go(func() { _ = grpcServer.Serve(s.mux.GRPC) }) // returns only after Stop
	workers.Go(func() { s.watchLeadership(healthServer) })
	workers.Go(func() { s.keeper.Run(workerCtx, s.mux.CloseRevokedPeers) })
	workers.Go(func() { history.WriteAuditLog(workerCtx, s.node, s.notifier, s.options.Logger) })
	if adapter := services.YarnAdapter(); adapter != nil {
		workers.Go(func() { s.serveHadoopIPC(workerCtx, adapter) })
	}
	select {
	case <-ctx.Done():
	case <-s.node.Done():
	}
	err := s.node.Close()
	grpcServer.Stop()
	stopWorkers()
	workers.Wait()
	return err
}

// dispatchChanges is called with the changes of each committed entry. It must not block.
func (s *server) dispatchChanges(changes fsm.Changes) {
	s.notifier.Notify(changes)
	s.endedContainers.Add(changes.Ended)
	if changes.Revoked {
		go s.cancelRevokedCalls() // the caller may hold the state's lock
	}
}

func (s *server) cancelRevokedCalls() {
	// This can run before s.node is set, but no call has been admitted then, so the loop is empty.
	for usage := range s.limiter.Usages {
		s.node.ReadState(usage.CancelRevokedCalls)
	}
}

// watchLeadership runs until the node stops. It reports the server as healthy while it knows of a
// leader, counts elections, and creates the Leader for each term that this server wins.
func (s *server) watchLeadership(healthServer *health.Server) {
	var lastTermWithLeader uint64
	for {
		leadership, changed := s.node.Leadership()
		status := grpc_health_v1.HealthCheckResponse_SERVING
		if leadership.Leader == "" {
			status = grpc_health_v1.HealthCheckResponse_NOT_SERVING
		} else if leadership.Term > lastTermWithLeader {
			lastTermWithLeader = leadership.Term
			s.recorder.Elections.Inc()
		}
		healthServer.SetServingStatus("", status)
		_, _ = s.leaders.RequireLeader() // starts the term's timers even if no RPC arrives
		select {
		case <-changed:
		case <-s.node.Done():
			return
		}
	}
}

// serveHadoopIPC serves the connections that use YARN's protocol, until ctx ends.
func (s *server) serveHadoopIPC(ctx context.Context, adapter *yarn.Adapter) {
	context.AfterFunc(ctx, func() { _ = s.mux.Hadoop.Close() })
	for {
		conn, err := s.mux.Hadoop.Accept()
		if err != nil {
			return
		}
		go func() {
			err := ipc.Serve(ctx, conn, s.options.YarnProtection, adapter)
			// A StandbyException only redirects the client to the leader, so it is not a rejection.
			if exception, ok := errors.AsType[*ipc.Exception](err); ok && exception.Class != ipc.Standby {
				s.mux.Reject(conn, exception)
			}
		}()
	}
}
