package service

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/raftnode"
	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/rpc/identity"
	"github.com/bobbin-sched/bobbin/rpc/internal/auth"
	"github.com/bobbin-sched/bobbin/rpc/internal/convert"
	"github.com/bobbin-sched/bobbin/rpc/internal/ratelimit"
)

// nodeService implements the Nodes service of nodes.proto.
type nodeService struct {
	api.UnsafeNodesServer
	store *stateStore
}

func (s *nodeService) List(ctx context.Context, request *api.ListNodesRequest) (*api.ListNodesResponse, error) {
	l, err := s.store.leaders.RequireLeader()
	if err != nil {
		return nil, err
	}
	return s.store.read(ctx, func(state *fsm.State, now fsm.Time) (*api.ListNodesResponse, error) {
		// A master's certificate outlives its container, so check that it is still its app's master.
		if caller := auth.FromContext(ctx); caller.Role == identity.Master {
			if _, err := caller.FindVisibleApp(state, caller.AppID()); err != nil {
				return nil, err
			}
		}
		response, pageBytes := &api.ListNodesResponse{}, 0
		for node := range state.NodesFrom(request.Page) {
			if len(response.Nodes) == convert.MaxPageItems || pageBytes > convert.MaxPageBytes {
				response.Next = node.Spec.Name
				break
			}
			isConnected := l.Liveness.FindSession(node.Spec.Name) != nil
			response.Nodes, pageBytes = append(response.Nodes, convert.ToNodeInfo(node, now, isConnected)), pageBytes+node.Spec.SizeVT()
		}
		return response, nil
	})
}

func (s *nodeService) Get(ctx context.Context, request *api.GetNodeRequest) (*api.NodeDetail, error) {
	l, err := s.store.leaders.RequireLeader()
	if err != nil {
		return nil, err
	}
	caller := auth.FromContext(ctx)
	return s.store.read(ctx, func(state *fsm.State, now fsm.Time) (*api.NodeDetail, error) {
		node, err := state.FindNode(request.Node)
		if err != nil {
			return nil, err
		}
		isConnected := l.Liveness.FindSession(node.Spec.Name) != nil
		detail := &api.NodeDetail{Info: convert.ToNodeInfo(node, now, isConnected), NowMs: now, LeaseMs: l.Liveness.GetLease(node.Spec.Name).Milliseconds()}
		for _, slot := range node.Slots {
			app := state.App(slot.App)
			container, _ := state.Container(app, slot.Container)
			detail.Containers = append(detail.Containers, &api.NodeContainer{App: uint64(app.ID), Container: convert.ToContainer(state, container, caller.IsOwner(app))})
		}
		for _, reservation := range node.HeldReservations {
			ask := state.Ask(reservation.Ask)
			detail.Reservations = append(detail.Reservations, &api.NodeReservation{
				App: uint64(ask.App), Key: ask.Spec.Key, Resources: ask.Spec.Resources, Reservation: convert.ToReservation(state, reservation),
			})
		}
		return detail, nil
	})
}

func (s *nodeService) Drain(ctx context.Context, request *api.DrainRequest) (*api.DrainResponse, error) {
	_, err := s.store.write(ctx, func(state *fsm.State) (*record.Command, error) {
		node, err := state.FindNode(request.Node)
		if err != nil {
			return nil, err
		}
		drain := &record.Drain{Node: uint32(node.ID)}
		if !request.Cancel {
			drain.GraceMs = &request.GraceMs
		}
		return &record.Command{Op: &record.Command_Drain{Drain: drain}}, nil
	})
	return &api.DrainResponse{}, err
}

func (s *nodeService) Remove(ctx context.Context, request *api.RemoveNodeRequest) (*api.RemoveNodeResponse, error) {
	_, err := s.store.write(ctx, func(state *fsm.State) (*record.Command, error) {
		node, err := state.FindNode(request.Node)
		if err != nil {
			return nil, err
		}
		return &record.Command{Op: &record.Command_RemoveNode{RemoveNode: &record.RemoveNode{Node: uint32(node.ID)}}}, nil
	})
	return &api.RemoveNodeResponse{}, err
}

func (s *nodeService) Resize(ctx context.Context, request *api.ResizeRequest) (*api.ResizeResponse, error) {
	if len(request.Amounts) > spec.MaxNamedResources+2 { // plus cpu and memory
		return nil, status.Errorf(codes.InvalidArgument, "a node has at most %d named resources", spec.MaxNamedResources)
	}
	result, err := s.store.write(ctx, func(state *fsm.State) (*record.Command, error) {
		node, err := state.FindNode(request.Node)
		if err != nil {
			return nil, err
		}
		size := node.Size
		for name, amount := range request.Amounts {
			// A vector omits zero amounts, so the state machine would never see an invalid name for one.
			if err := spec.CheckResourceName(name); err != nil {
				return nil, &fsm.CommandError{Kind: fsm.InvalidArgument, Err: err}
			}
			size = size.With(name, amount)
		}
		return &record.Command{Op: &record.Command_Resize{Resize: &record.Resize{Node: uint32(node.ID), Capacity: spec.NewResources(size)}}}, nil
	})
	return &api.ResizeResponse{Size: spec.NewResources(result.Resources)}, err
}

// Offer opens the offer, runs the scheduler and closes the offer, all in one log entry.
func (s *nodeService) Offer(ctx context.Context, request *api.OfferRequest) (*api.OfferResponse, error) {
	if err := request.Resources.Check(); err != nil {
		return nil, &fsm.CommandError{Kind: fsm.InvalidArgument, Err: err}
	}
	l, err := s.store.leaders.RequireLeader()
	if err != nil {
		return nil, err
	}
	offered, requestID := request.Resources.Vector(), getRequestID(ctx)
	if request.Id != "" {
		requestID = fmt.Sprintf("offer %x", sha256.Sum256(fmt.Appendf(nil, "%q %q %v", request.Node, request.Id, maps.Collect(offered.All()))))
	}
	result, err := l.ExecuteAs(ctx, ratelimit.CallFromContext(ctx), func(speculative *raftnode.SpeculativeState) (fsm.Result, error) {
		if result, isDuplicate := speculative.State().LookUpRequest(requestID); isDuplicate {
			return result, nil
		}
		node, err := speculative.State().FindNode(request.Node)
		if err != nil {
			return fsm.Result{}, err
		}
		// Plan first, so that asks which fit in the cluster's own free resources borrow nothing.
		speculative.PlanUntilIdle()
		openOffer := &record.OpenOffer{Node: uint32(node.ID), Resources: request.Resources}
		if _, err := speculative.Execute(&record.Command{Op: &record.Command_OpenOffer{OpenOffer: openOffer}}); err != nil {
			return fsm.Result{}, err
		}
		speculative.PlanUntilIdle()
		return speculative.Execute(&record.Command{Request: requestID, Op: &record.Command_CloseOffer{CloseOffer: &record.CloseOffer{Node: openOffer.Node}}})
	})
	return &api.OfferResponse{Taken: spec.NewResources(result.Resources), Declined: spec.NewResources(offered.Sub(result.Resources))}, err
}
