package client

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/bobbin-sched/bobbin/rpc/api"
)

// runSession runs one stream to each successive leader, and records in m.err why the session ended.
func (m *Master) runSession(ctx context.Context, firstLeaderTimeout time.Duration) {
	_, err := m.client.waitForLeader(ctx, firstLeaderTimeout)
	if err == nil {
		err = m.client.retryOnLeader(ctx, m.client.options.StreamTimeout, m.runStream)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.err = err
	m.stateChanged.Notify()
}

// runStream runs one Attach stream to the leader at conn, resuming from the position in m.hello.
func (m *Master) runStream(ctx context.Context, conn *grpc.ClientConn) error {
	var sender sync.WaitGroup
	defer sender.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := api.NewAppsClient(conn).Attach(ctx)
	if err != nil {
		return err
	}
	m.mu.Lock()
	if !m.attached {
		// Discard a partial initial snapshot: the new stream would complete it from a later state.
		m.unread, m.hello.AfterContainer, m.hello.AfterReport = nil, 0, 0
	}
	hello := m.hello.CloneVT()
	hello.Resume = m.attached
	m.outbox.markAllUnsent()
	m.mu.Unlock()

	context.AfterFunc(ctx, m.sendSignal.Notify)
	sender.Go(func() { m.sendUpdates(ctx, stream, hello) })

	var lastMessage *api.MasterNews
	for {
		message, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return &EndedError{State: lastMessage.GetState(), Message: lastMessage.GetMessage()}
		}
		if err != nil {
			return err
		}
		lastMessage = message
		m.handleMessage(message)
	}
}

// sendUpdates sends hello and then the outbox's updates, until ctx ends or a send fails. It returns
// no error because stream.Recv reports the cause.
func (m *Master) sendUpdates(ctx context.Context, stream api.Apps_AttachClient, hello *api.MasterHello) {
	err := stream.Send(&api.MasterRequest{Request: &api.MasterRequest_Hello{Hello: hello}})
	for err == nil {
		m.mu.Lock()
		update := m.outbox.takeUpdate()
		m.mu.Unlock()
		if update != nil {
			err = stream.Send(&api.MasterRequest{Request: &api.MasterRequest_Update{Update: update}})
			continue
		}
		<-m.sendSignal
		err = ctx.Err()
	}
}

// handleMessage merges message into the one that Receive will return. It never waits for a call to
// Receive, so a master that is busy, or only calls Flush, still gets its updates confirmed.
func (m *Master) handleMessage(message *api.MasterNews) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if message.Inheritance != nil {
		m.Inheritance = message.Inheritance
	}
	if n := len(message.Grants); n > 0 {
		m.hello.AfterContainer = message.Grants[n-1].Id
	}
	if n := len(message.Reports); n > 0 {
		m.hello.AfterReport = message.Reports[n-1].Seq
	}
	if m.outbox.confirmThrough(message.Confirmed); m.outbox.canSend() {
		m.sendSignal.Notify()
	}
	if m.unread != nil {
		message.Grants = append(m.unread.Grants, message.Grants...)
		message.Reports = append(m.unread.Reports, message.Reports...)
	}
	if m.unread = message; !m.attached && !message.More {
		m.attached, m.initialSnapshot, m.unread = true, message, nil
	}
	m.stateChanged.Notify()
}
