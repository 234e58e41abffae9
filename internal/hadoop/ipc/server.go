// Package ipc implements the server side of Hadoop IPC version 9: framing, SASL authentication and
// exceptions. It accepts only clients that authenticate with a token, and passes their calls to a
// Service without interpreting them.
package ipc

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"time"

	"github.com/bobbin-sched/bobbin/internal/hadoop"
)

const (
	// Magic is the first bytes of every connection.
	Magic = "hrpc"

	version          = 9
	authProtocolSASL = 0xDF
	// maxWrapBytes keeps each wrapped message below SASL's default receive buffer of 64 KiB.
	maxWrapBytes = 60 << 10

	handshakeTimeout = 10 * time.Second
	// idleTimeout is longer than the 10 seconds after which a Hadoop client closes an idle
	// connection.
	idleTimeout = time.Minute
)

// A Call is one request from an authenticated client.
type Call struct {
	Token            []byte // the identifier of the client's token
	Protocol, Method string
	Body             []byte
}

// A Service handles the calls of a connection. An *Exception that it returns is sent to the client;
// any other error closes the connection.
type Service interface {
	// GetPassword returns the password of the token that has identifier.
	GetPassword(ctx context.Context, identifier []byte) ([]byte, error)
	// HandleCall returns the encoded response to call.
	HandleCall(ctx context.Context, call Call) ([]byte, error)
}

// A connection is the server's state for one client. Its Read and Write methods apply the SASL
// security layers.
type connection struct {
	net.Conn
	service         Service
	raw             *bufio.Reader
	tokenIdentifier []byte

	inbound, outbound *securityLayer // nil unless SASL negotiated Privacy or Integrity
	unwrapped         []byte         // plaintext that Read has not returned yet
}

func newConnection(conn net.Conn, service Service) *connection {
	return &connection{Conn: conn, service: service, raw: bufio.NewReader(conn)}
}

// Serve authenticates the client on conn and handles its calls one at a time, until the connection
// fails or ctx ends. It always closes conn. It returns the fatal *Exception with which it rejected
// the client, or nil if there was none.
func Serve(ctx context.Context, conn net.Conn, minProtection Protection, service Service) error {
	closeConn := func() { _ = conn.Close() }
	defer closeConn()
	defer context.AfterFunc(ctx, closeConn)()

	c := newConnection(conn, service)
	err := c.handshake(ctx, minProtection)
	for err == nil {
		err = c.serveNextCall(ctx)
	}
	exception, ok := errors.AsType[*Exception](err)
	if !ok {
		return nil
	}
	// Drain the input before closing. Closing with unread bytes resets the connection, so the
	// client would miss the exception and retry.
	if c.writeException(-1, hadoop.ReplyHeader_FATAL, exception) == nil && c.SetDeadline(time.Now().Add(time.Second)) == nil {
		_, _ = io.CopyN(io.Discard, c.raw, maxFrameBytes)
	}
	return exception
}

func (c *connection) serveNextCall(ctx context.Context) error {
	if err := c.SetDeadline(time.Now().Add(idleTimeout)); err != nil {
		return err
	}
	callID, f, err := readFrame(c, maxFrameBytes)
	// Skip the connection context: it names a user, but only the token identifies the caller.
	if err != nil || callID == connectionContextCallID || callID == pingCallID {
		return err
	}
	var header hadoop.MethodHeader
	if err := f.decodeNext(&header); err != nil {
		return err
	}
	body, err := f.nextMessage()
	if err != nil {
		return err
	}
	body, err = c.service.HandleCall(ctx, Call{c.tokenIdentifier, header.Protocol, header.Method, body})
	if exception, ok := errors.AsType[*Exception](err); ok {
		return c.writeException(callID, hadoop.ReplyHeader_ERROR, exception)
	} else if err != nil {
		return err
	}
	return writeReply(c, newReplyHeader(callID, hadoop.ReplyHeader_SUCCESS), body)
}

func newReplyHeader(callID int32, status hadoop.ReplyHeader_Status) *hadoop.ReplyHeader {
	return &hadoop.ReplyHeader{Call: new(uint32(callID)), Status: &status, Version: version}
}

func (c *connection) writeException(callID int32, status hadoop.ReplyHeader_Status, exception *Exception) error {
	header := newReplyHeader(callID, status)
	header.Exception, header.Message = string(exception.Class), strings.ToValidUTF8(exception.Message, "?")
	header.Detail = exception.Class.errorCode(status == hadoop.ReplyHeader_FATAL)
	return writeReply(c, header)
}

func writeReply(w io.Writer, header *hadoop.ReplyHeader, body ...[]byte) error {
	f, err := encodeFrame(header, body...)
	if err == nil {
		_, err = w.Write(f)
	}
	return err
}
