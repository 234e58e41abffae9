package service

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/raftnode"
	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/rpc/identity"
	"github.com/bobbin-sched/bobbin/rpc/internal/auth"
	"github.com/bobbin-sched/bobbin/rpc/internal/convert"
	"github.com/bobbin-sched/bobbin/rpc/internal/liveness"
	"github.com/bobbin-sched/bobbin/rpc/internal/trust"
)

// clusterService implements the Cluster service of cluster.proto.
type clusterService struct {
	api.UnsafeClusterServer
	store      *stateStore
	certifier  *certifier
	keeper     *trust.Keeper
	serverName string
	version    string
}

func (s *clusterService) WatchLeader(_ *api.WatchLeaderRequest, stream api.Cluster_WatchLeaderServer) error {
	for {
		leadership, changed := s.store.node.Leadership()
		message, trustChanged := convert.ToLeadership(leadership), s.keeper.Changed()
		if message.Leading {
			caller, needsRecord := auth.FromContext(stream.Context()), false
			s.store.node.ReadState(func(state *fsm.State) {
				needsRecord = caller.Presented.NeedsRecord(state) && !caller.IsSuspended(state)
				message.RejoinMs = liveness.RejoinWindow(state).Milliseconds()
				message.Reissue = caller.Presented.NeedsReissue(state) && s.keeper.CanReissue(state)
				if len(state.Trust().GetRevokedKeys()) > 0 || len(state.Trust().GetAuthorities()) > 1 {
					message.Ca = s.keeper.FormatBundle(state)
				}
			})
			if needsRecord {
				s.certifier.recordPresented(stream.Context(), caller)
			}
		}
		if err := stream.Send(message); err != nil {
			return err
		}
		select {
		case <-changed:
		case <-trustChanged:
		case <-stream.Context().Done():
			return stream.Context().Err()
		}
	}
}

func (s *clusterService) Describe(context.Context, *api.DescribeRequest) (*api.ServerInfo, error) {
	leadership, _ := s.store.node.Leadership()
	info := &api.ServerInfo{Name: s.serverName, Version: s.version, Leader: leadership.Leader, Term: leadership.Term}
	s.store.node.ReadState(func(state *fsm.State) { info.AppliedIndex = state.Index })
	return info, nil
}

func (s *clusterService) Status(ctx context.Context, _ *api.StatusRequest) (*api.ClusterInfo, error) {
	return s.store.read(ctx, func(state *fsm.State, now fsm.Time) (*api.ClusterInfo, error) {
		root := state.Root()
		return &api.ClusterInfo{
			Leader: s.serverName, ClusterVersion: state.ClusterVersion, NowMs: now, Counters: root.Counters.Proto(),
			DivergedServers: state.Divergence.GetDiverged(), DisputedServers: state.Divergence.GetDisputed(),
			Capacity: spec.NewResources(state.Capacity), Used: spec.NewResources(root.Used), Reserved: spec.NewResources(root.Reserved),
			Nodes: uint64(state.LiveNodeCount), Apps: uint64(root.AppCount), Containers: uint64(root.ContainerCount), Reservations: uint64(root.ReservationCount),
		}, nil
	})
}

// Mark creates a verification checkpoint on every replica.
func (s *clusterService) Mark(ctx context.Context, _ *api.MarkRequest) (*api.MarkResponse, error) {
	l, err := s.store.leaders.RequireLeader()
	if err != nil {
		return nil, err
	}
	index, err := l.Proposer.CreateCheckpoint(ctx)
	return &api.MarkResponse{Index: index}, err
}

// Audit hashes this replica's verification checkpoint and checks its invariants.
func (s *clusterService) Audit(ctx context.Context, request *api.AuditRequest) (*api.AuditResponse, error) {
	state, err := s.store.node.AwaitCheckpoint(ctx, request.Index)
	if err != nil {
		return nil, err
	}
	digest := state.Digest()
	response := &api.AuditResponse{Digest: digest[:]}
	if err := state.Check(); err != nil {
		response.Violations = strings.Split(err.Error(), "\n")
	}
	return response, nil
}

func (s *clusterService) AddServer(ctx context.Context, request *api.Member) (*api.AddServerResponse, error) {
	member := identity.Member{Name: request.Name, Address: request.Address}
	if err := member.Check(); err != nil {
		return nil, &fsm.CommandError{Kind: fsm.InvalidArgument, Err: err}
	}
	l, err := s.store.leaders.RequireLeader()
	if err != nil {
		return nil, err
	}
	return &api.AddServerResponse{Cluster: s.store.node.ClusterID()}, l.Proposer.AddMember(ctx, raftnode.Member(member), auth.FromContext(ctx).Name)
}

func (s *clusterService) RemoveServer(ctx context.Context, request *api.RemoveServerRequest) (*api.RemoveServerResponse, error) {
	l, err := s.store.leaders.RequireLeader()
	if err != nil {
		return nil, err
	}
	return &api.RemoveServerResponse{}, l.Proposer.RemoveMember(ctx, request.Name, auth.FromContext(ctx).Name)
}

func (s *clusterService) StepDown(ctx context.Context, _ *api.StepDownRequest) (*api.StepDownResponse, error) {
	// A successful transfer interrupts this call, and the client retries it on the new leader. The
	// retry is deduplicated, so result.Changed is false there and that leader does not step down too.
	result, err := s.recordEvent(ctx, spec.Event_KIND_LEADER_RESIGNED)
	if result.Changed {
		if err = s.store.node.TransferLeadership(); errors.Is(err, raftnode.ErrNotLeader) {
			err = nil
		}
	}
	return &api.StepDownResponse{}, err
}

func (s *clusterService) Backup(_ *api.BackupRequest, stream api.Cluster_BackupServer) error {
	// Committing the event also acts as a read barrier.
	if _, err := s.recordEvent(stream.Context(), spec.Event_KIND_CLUSTER_BACKUP); err != nil {
		return err
	}
	return s.store.node.CloneState().Save(chunkWriter{stream})
}

// recordEvent commits an audit event for an operation that does not otherwise change the state.
func (s *clusterService) recordEvent(ctx context.Context, kind spec.Event_Kind) (fsm.Result, error) {
	return s.store.write(ctx, func(*fsm.State) (*record.Command, error) {
		return &record.Command{Op: &record.Command_RecordEvent{RecordEvent: &spec.Event{Kind: kind, Server: s.serverName}}}, nil
	})
}

// A chunkWriter is an io.Writer that sends its input as BackupChunk messages.
type chunkWriter struct{ stream api.Cluster_BackupServer }

func (w chunkWriter) Write(p []byte) (int, error) {
	for chunk := range slices.Chunk(p, convert.MaxPageBytes) {
		// gRPC may retain a message after Send returns, and the caller reuses p.
		if err := w.stream.Send(&api.BackupChunk{Data: slices.Clone(chunk)}); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

// listMembers returns the cluster's current servers, in the form that client configurations use.
func listMembers(node *raftnode.Node) (members []identity.Member) {
	leadership, _ := node.Leadership()
	for _, member := range leadership.Members {
		members = append(members, identity.Member(member))
	}
	return members
}
