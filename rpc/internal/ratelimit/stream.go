package ratelimit

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
)

// A limitedStream counts its first request, and each response while it is being sent, against the
// caller's byte limit. It fails once the call is canceled.
type limitedStream struct {
	grpc.ServerStream
	call          *Call
	ctx           context.Context // call.ctx, copied here because every message checks it
	receivedFirst bool
}

// WrapStream returns the stream to pass to the call's handler.
func (c *Call) WrapStream(stream grpc.ServerStream) grpc.ServerStream {
	return &limitedStream{ServerStream: stream, call: c, ctx: c.ctx}
}

func (s *limitedStream) Context() context.Context { return s.ctx }

func (s *limitedStream) SendMsg(message any) error {
	if err := s.ctx.Err(); err != nil {
		return status.FromContextError(err).Err()
	}
	size := MessageSize(message)
	if err := s.call.ReserveBytes(size); err != nil {
		return err
	}
	defer s.call.ReleaseBytes(size)
	return s.ServerStream.SendMsg(message)
}

func (s *limitedStream) RecvMsg(message any) error {
	err := s.ServerStream.RecvMsg(message)
	switch {
	case err != nil:
		return err
	case s.ctx.Err() != nil:
		return status.FromContextError(s.ctx.Err()).Err()
	case s.receivedFirst:
		return nil
	}
	s.receivedFirst = true
	return s.call.ReserveRequestBytes(MessageSize(message))
}
