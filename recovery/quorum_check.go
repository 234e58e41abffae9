package recovery

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/bobbin-sched/bobbin/internal/wait"
	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/rpc/identity"
	"github.com/bobbin-sched/bobbin/rpc/serverdir"
)

const (
	// probeTimeout is how long a server has to respond before it counts as down.
	probeTimeout = 3 * time.Second
	// electionWait is how long checkQuorumIsLost waits for an election, in order to name the leader.
	electionWait         = 2 * time.Second
	electionPollInterval = 100 * time.Millisecond
)

// A serverView is what one running server reports about itself and its cluster.
type serverView struct {
	*api.Leadership
	appliedIndex uint64
}

// checkQuorumIsLost returns an error if recovering the stopped server in dir is unnecessary, or would
// discard writes that a running server has. members and lastIndex are from that server's log.
func checkQuorumIsLost(ctx context.Context, dir string, members []identity.Member, lastIndex uint64) error {
	config, self, err := serverdir.LoadConfig(dir)
	if err != nil {
		return err
	}
	// The renewer loads the certificate and the roots that the server last saved.
	renewer, err := identity.NewRenewer(config.Credential, dir, hclog.NewNullLogger())
	if err != nil {
		return err
	}
	tlsConfig, err := renewer.Credential().TLSConfig()
	if err != nil {
		return err
	}
	for start := time.Now(); ; _ = wait.Sleep(ctx, electionPollInterval) {
		views, err := probeServers(ctx, tlsConfig, members)
		if err := cmp.Or(context.Cause(ctx), err); err != nil {
			return err
		}
		if err := checkViews(views, self.Name, lastIndex); !errors.Is(err, errElecting) || time.Since(start) > electionWait {
			return err
		}
	}
}

var errElecting = errors.New("the cluster has a quorum, and is electing a leader")

// checkViews is checkQuorumIsLost for the views of the running servers, by name.
func checkViews(views map[string]serverView, self string, lastIndex uint64) error {
	const rejoinAdvice = "start %[2]s with `bobbin server` or, if it cannot start, replace it with `bobbin cluster remove` and `bobbin cluster add`"
	names := slices.Sorted(maps.Keys(views))
	for _, name := range names {
		// A follower still names self for a moment after self has stopped.
		if view := views[name]; view.Leading || view.Leader != "" && view.Leader != self {
			return fmt.Errorf("the cluster has a quorum, and its leader is %s; "+rejoinAdvice, view.Leader, self)
		}
	}
	for _, name := range names {
		var voters, runningVoters []string
		for _, member := range views[name].Members {
			if !member.Joining {
				voters = append(voters, member.Name)
				if slices.Contains(names, member.Name) {
					runningVoters = append(runningVoters, member.Name)
				}
			}
		}
		switch quorumSize := len(voters)/2 + 1; {
		case len(runningVoters) >= quorumSize:
			return fmt.Errorf("%w among %[3]s; "+rejoinAdvice, errElecting, self, strings.Join(runningVoters, ", "))
		case len(runningVoters)+1 == quorumSize && slices.Contains(voters, self):
			return fmt.Errorf("%[1]s and the running servers (%[2]s) are a quorum; start %[1]s with `bobbin server`, which loses no writes",
				self, strings.Join(runningVoters, ", "))
		}
	}
	for _, name := range names {
		if index := views[name].appliedIndex; index > lastIndex {
			return fmt.Errorf("%[1]s has applied the log up to index %[2]d, but %[3]s only up to %[4]d; stop %[1]s, and recover it instead",
				name, index, self, lastIndex)
		}
	}
	return nil
}

// probeServers returns the view of each server that responds, by name. It also probes the members
// that those servers list, because the membership may have changed since members was stored. It
// fails if a server of this cluster is running but does not report its view.
func probeServers(ctx context.Context, tlsConfig *tls.Config, members []identity.Member) (_ map[string]serverView, queryErr error) {
	var (
		probes          sync.WaitGroup
		probedAddresses sync.Map
		mu              sync.Mutex
		views           = map[string]serverView{}
		startProbe      func(address string)
	)
	startProbe = func(address string) {
		if _, isProbed := probedAddresses.LoadOrStore(address, nil); isProbed {
			return
		}
		probes.Go(func() {
			var isVerified atomic.Bool
			name, view, err := fetchView(ctx, withVerificationFlag(tlsConfig, &isVerified), address)
			mu.Lock()
			defer mu.Unlock()
			if err == nil {
				views[name] = view
				for _, member := range view.Members {
					startProbe(member.Address)
				}
			} else if isVerified.Load() {
				queryErr = fmt.Errorf("the server at %s is running and may have a quorum, but the query failed: %w; "+
					"check `bobbin status`, and stop that server if the quorum is lost", address, err)
			}
		})
	}
	for _, member := range members {
		startProbe(member.Address)
	}
	probes.Wait()
	return views, queryErr
}

// withVerificationFlag returns a copy of config that sets isVerified once it has accepted the
// server's certificate, which is before the server can reject the client's.
func withVerificationFlag(config *tls.Config, isVerified *atomic.Bool) *tls.Config {
	flagged := config.Clone()
	flagged.VerifyConnection = func(state tls.ConnectionState) (err error) {
		if config.VerifyConnection != nil {
			err = config.VerifyConnection(state)
		}
		isVerified.Store(err == nil)
		return err
	}
	return flagged
}

func fetchView(ctx context.Context, tlsConfig *tls.Config, address string) (name string, _ serverView, _ error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	conn, err := grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(credentials.NewTLS(tlsConfig)), grpc.WithNoProxy())
	if err != nil {
		return "", serverView{}, err
	}
	defer func() { _ = conn.Close() }()
	cluster := api.NewClusterClient(conn)
	info, err := cluster.Describe(ctx, &api.DescribeRequest{})
	if err != nil {
		return "", serverView{}, err
	}
	stream, err := cluster.WatchLeader(ctx, &api.WatchLeaderRequest{})
	if err != nil {
		return "", serverView{}, err
	}
	leadership, err := stream.Recv()
	return info.Name, serverView{leadership, info.AppliedIndex}, err
}
