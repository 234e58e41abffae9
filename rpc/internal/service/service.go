// Package service implements the gRPC services of rpc/api, with one file per service, and the
// interceptors that authorize and rate-limit every call.
//
// Handlers own no replicated state. They propose commands to the leader, and read what has committed.
// Every handler runs inside a ratelimit.Call, which it can get from its context.
package service

import (
	"github.com/hashicorp/go-hclog"
	"google.golang.org/grpc"

	"github.com/bobbin-sched/bobbin/raftnode"
	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/rpc/identity"
	"github.com/bobbin-sched/bobbin/rpc/internal/history"
	"github.com/bobbin-sched/bobbin/rpc/internal/leader"
	"github.com/bobbin-sched/bobbin/rpc/internal/ratelimit"
	"github.com/bobbin-sched/bobbin/rpc/internal/stream"
	"github.com/bobbin-sched/bobbin/rpc/internal/trust"
	"github.com/bobbin-sched/bobbin/rpc/internal/watch"
	"github.com/bobbin-sched/bobbin/rpc/internal/yarn"
)

// Options hold the configuration and the components that the services use.
type Options struct {
	Self       identity.Member
	Version    string
	EnableYarn bool
	Logger     hclog.Logger

	Keeper          *trust.Keeper
	Node            *raftnode.Node
	Leaders         *leader.Manager
	Notifier        *watch.Notifier
	Limiter         *ratelimit.Limiter
	EndedContainers *history.EndedContainers
}

// Services holds the API services of one server.
type Services struct {
	// Interceptor must be installed in the gRPC server that the services are registered with.
	Interceptor *Interceptor

	agents      *agentService
	apps        *appService
	authorities *authorityService
	cluster     *clusterService
	events      *eventService
	identities  *identityService
	nodes       *nodeService
	queues      *queueService
	suspensions *suspensionService
	tasks       *taskService
	usage       *usageService
	yarn        *yarnService
}

// New creates the services.
func New(options Options) *Services {
	self, node, leaders, notifier := options.Self, options.Node, options.Leaders, options.Notifier
	store := &stateStore{node: node, leaders: leaders}
	streams := &stream.Handler{Node: node, Leaders: leaders, Notifier: notifier, Logger: options.Logger}
	pending := &pendingCertificates{logger: options.Logger, entries: map[principalName]map[string]pendingCertificate{}}
	suspensions := &suspensionService{store: store, pending: pending}
	certifier := &certifier{store: store, keeper: options.Keeper}
	s := &Services{
		Interceptor: &Interceptor{serverName: self.Name, node: node, limiter: options.Limiter, pending: pending, certifier: certifier},

		agents:      &agentService{store: store, streams: streams, suspensions: suspensions, certifier: certifier},
		apps:        &appService{store: store, streams: streams, notifier: notifier, endedContainers: options.EndedContainers},
		authorities: &authorityService{store: store, keeper: options.Keeper, certifier: certifier, limiter: options.Limiter},
		cluster:     &clusterService{store: store, keeper: options.Keeper, certifier: certifier, serverName: self.Name, version: options.Version},
		events:      &eventService{store: store, notifier: notifier},
		identities:  &identityService{store: store, certifier: certifier},
		nodes:       &nodeService{store: store},
		queues:      &queueService{store: store},
		suspensions: suspensions,
		tasks:       &taskService{store: store},
		usage:       &usageService{store: store},
		yarn:        &yarnService{self: self, node: node},
	}
	if options.EnableYarn {
		host := &yarnHost{store: store, notifier: notifier, interceptor: s.Interceptor, apps: s.apps}
		s.yarn.adapter = &yarn.Adapter{Server: host, Apps: s.apps, Nodes: s.nodes, Queues: s.queues}
	}
	return s
}

// Register registers every service with server.
func (s *Services) Register(server grpc.ServiceRegistrar) {
	api.RegisterAgentsServer(server, s.agents)
	api.RegisterAppsServer(server, s.apps)
	api.RegisterAuthoritiesServer(server, s.authorities)
	api.RegisterClusterServer(server, s.cluster)
	api.RegisterEventsServer(server, s.events)
	api.RegisterIdentitiesServer(server, s.identities)
	api.RegisterNodesServer(server, s.nodes)
	api.RegisterQueuesServer(server, s.queues)
	api.RegisterSuspensionsServer(server, s.suspensions)
	api.RegisterTasksServer(server, s.tasks)
	api.RegisterUsageServer(server, s.usage)
	api.RegisterYarnServer(server, s.yarn)
}

// YarnAdapter returns the adapter that serves YARN's protocol through these services. It is nil
// unless Options.EnableYarn is set.
func (s *Services) YarnAdapter() *yarn.Adapter { return s.yarn.adapter }
