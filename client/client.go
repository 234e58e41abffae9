package client

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bobbin-sched/bobbin/internal/wait"
	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

// A Client is a connection to a cluster. It is safe for concurrent use.
type Client struct {
	// These fields provide the API's unary calls. Each call goes to the leader, is retried if the
	// leader changes, and takes effect at most once. Their streaming methods fail with
	// codes.Unimplemented; use the Client's own methods, such as Attach, which can resume a stream.
	Cluster     api.ClusterClient
	Apps        api.AppsClient
	Nodes       api.NodesClient
	Queues      api.QueuesClient
	Usage       api.UsageClient
	Tasks       api.TasksClient
	Agents      api.AgentsClient
	Identities  api.IdentitiesClient
	Authorities api.AuthoritiesClient
	Yarn        api.YarnClient

	Suspensions api.SuspensionsClient

	options         Options
	isManagedMaster bool            // the certificate is that of a master that the cluster runs
	ctx             context.Context // canceled by Close, or when the certificate is revoked
	cancel          context.CancelCauseFunc
	goroutines      sync.WaitGroup

	credentialMu sync.Mutex // serializes the writers of tls
	tls          atomic.Pointer[tlsState]

	mu             sync.Mutex
	servers        []*serverConn
	leader         *leaderSession // nil while no leader is known
	everConnected  bool           // at least one server has responded since Dial
	everHadLeader  bool           // a server has been the leader since Dial
	serversChanged bool           // servers has changed since the last call to Options.OnServers
	stateChanged   wait.Broadcast // notified when any field that mu guards changes
}

// Options configures a [Client]. The zero value is suitable for most programs.
type Options struct {
	// CallTimeout is how long a call, or the opening of a stream, waits for a leader. Zero means
	// 10 seconds.
	CallTimeout time.Duration
	// StreamTimeout is how long an open master, log or event stream waits for a new leader before
	// it fails. Zero means indefinitely, which is how long ServeNode always waits.
	StreamTimeout time.Duration
	// Renewer, if not nil, supplies the client certificate, so that new connections use a renewed
	// one.
	Renewer *identity.Renewer
	// SaveCredential, if not nil, must store the credential durably. It is called when the cluster
	// removes a server or rotates its certificate authority. A client without it keeps its certificate,
	// and so prevents a rotation from finishing. With a Renewer it defaults to Renewer.Save, and must call that.
	SaveCredential func(identity.Credential) error
	// OnOutage, if not nil, is called with the cause when no leader has been known for two
	// seconds, and with nil when one is known again.
	OnOutage func(error)
	// OnSuspended, if not nil, is called each time that ServeNode is about to retry because a restore
	// has suspended the certificate.
	OnSuspended func(error)
	// OnServers, if not nil, is called with the cluster's servers when the leader's membership list
	// differs from the client's. It runs with the client's lock held, so it must not use the Client.
	OnServers func([]identity.Member)
}

// Open connects with default options to the cluster whose configuration [FindConfig] returns for
// an empty path. It updates that file if the cluster replaces the certificates in it.
func Open() (*Client, error) {
	path, config, err := FindConfig("")
	if err != nil {
		return nil, err
	}
	return Dial(config, Options{SaveCredential: func(credential identity.Credential) error { return identity.SaveCredential(path, credential) }})
}

// Dial starts connecting to the servers in config and returns without waiting for them. The caller
// must call [Client.Close] to release the connections.
func Dial(config identity.Config, options Options) (*Client, error) {
	if options.Renewer != nil {
		config.Credential = options.Renewer.Credential()
		if options.SaveCredential == nil {
			options.SaveCredential = options.Renewer.Save
		}
	}
	state, err := newTLSState(config.Credential, options.Renewer)
	if err != nil {
		return nil, err
	}
	caller, err := config.Identity()
	if err != nil {
		return nil, fmt.Errorf("%w, so it cannot be used to call the cluster; a certificate authority's file can only issue other certificates", err)
	}
	if options.CallTimeout == 0 {
		options.CallTimeout = 10 * time.Second
	}
	if options.StreamTimeout == 0 {
		options.StreamTimeout = noTimeout
	}
	c := &Client{options: options, isManagedMaster: caller.Role == identity.Master}
	c.tls.Store(state)
	c.ctx, c.cancel = context.WithCancelCause(context.Background())
	conn := leaderConn{c}
	c.Cluster, c.Apps, c.Nodes = api.NewClusterClient(conn), api.NewAppsClient(conn), api.NewNodesClient(conn)
	c.Suspensions, c.Usage, c.Tasks = api.NewSuspensionsClient(conn), api.NewUsageClient(conn), api.NewTasksClient(conn)
	c.Queues, c.Agents, c.Identities = api.NewQueuesClient(conn), api.NewAgentsClient(conn), api.NewIdentitiesClient(conn)
	c.Yarn, c.Authorities = api.NewYarnClient(conn), api.NewAuthoritiesClient(conn)

	c.mu.Lock()
	for _, member := range config.Servers {
		err = errors.Join(err, c.addServerLocked(member))
	}
	c.mu.Unlock()
	if err != nil {
		c.Close()
		return nil, err
	}
	if options.OnOutage != nil {
		c.goroutines.Go(c.reportOutages)
	}
	return c, nil
}

// Close cancels the client's calls and streams and closes its connections. Later calls return
// [ErrClosed].
func (c *Client) Close() {
	c.cancel(ErrClosed)
	c.goroutines.Wait()
}
