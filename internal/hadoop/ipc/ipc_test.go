package ipc

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/bobbin-sched/bobbin/internal/hadoop"
)

// echoService gives every token the password "secret", and responds to a call with its body.
type echoService struct{ callCount int }

func (*echoService) GetPassword(context.Context, []byte) ([]byte, error) {
	return []byte("secret"), nil
}

func (e *echoService) HandleCall(_ context.Context, call Call) ([]byte, error) {
	e.callCount++
	return call.Body, nil
}

var connectionHeader = append([]byte(Magic), version, 0, authProtocolSASL)

func encodeRequest(callID int32, messages ...[]byte) []byte {
	f, _ := encodeFrame(&hadoop.CallHeader{Call: callID}, messages...)
	return f
}

func encodeSASL(state hadoop.Sasl_State, data []byte) []byte {
	body, _ := proto.Marshal(&hadoop.Sasl{State: &state, Data: data})
	return encodeRequest(saslCallID, body)
}

// A testClient is the client side of an in-memory connection to Serve.
type testClient struct {
	*testing.T
	conn              net.Conn
	outbound, inbound *securityLayer
}

func dial(t *testing.T, minProtection Protection) *testClient {
	t.Helper()
	conn, serverConn := net.Pipe()
	go func() { _ = Serve(t.Context(), serverConn, minProtection, &echoService{}) }()
	require.NoError(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	return &testClient{T: t, conn: conn}
}

func (c *testClient) send(data []byte) {
	_, err := c.conn.Write(data)
	require.NoError(c, err)
}

func (c *testClient) receive(r io.Reader) (*hadoop.ReplyHeader, frame) {
	var size uint32
	require.NoError(c, binary.Read(r, binary.BigEndian, &size))
	f, header := make(frame, size), &hadoop.ReplyHeader{}
	_, err := io.ReadFull(r, f)
	require.NoError(c, err)
	require.NoError(c, f.decodeNext(header))
	return header, f
}

// unwrapNext receives one SASL WRAP message and returns its plaintext.
func (c *testClient) unwrapNext() []byte {
	var message hadoop.Sasl
	_, f := c.receive(c.conn)
	require.NoError(c, f.decodeNext(&message))
	plaintext, err := c.inbound.unwrap(message.Data)
	require.NoError(c, err)
	return plaintext
}

// authenticate runs the SASL exchange and returns the header of the server's last reply.
func (c *testClient) authenticate(password string, protection Protection) *hadoop.ReplyHeader {
	c.send(slices.Concat(connectionHeader, encodeSASL(hadoop.Sasl_NEGOTIATE, nil)))
	var offer hadoop.Sasl
	_, f := c.receive(c.conn)
	require.NoError(c, f.decodeNext(&offer))
	text := fmt.Sprintf(`username="aWQ=",realm="default",nonce=%q,nc=00000001,cnonce="c",digest-uri="/default",qop=%s,cipher="rc4"`,
		parseDigestResponse(offer.Offers[0].Challenge)["nonce"], qopValues[protection])
	r := parseDigestResponse([]byte(text))
	sessionKey := r.computeSessionKey(base64.StdEncoding.EncodeToString([]byte(password)))
	c.send(encodeSASL(hadoop.Sasl_INITIATE, []byte(text+",response="+r.computeResponseValue(sessionKey, "AUTHENTICATE"))))
	c.outbound, c.inbound = newSecurityLayer(sessionKey, protection, clientToServer), newSecurityLayer(sessionKey, protection, serverToClient)
	header, _ := c.receive(c.conn)
	return header
}

func TestDigestMatchesRFC2831Example(t *testing.T) {
	r := parseDigestResponse([]byte(`username="chris",realm="elwood.innosoft.com",nonce="OA6MG9tEQGm2hh",nc=00000001,cnonce="OA6MHXh6VqTrRk",digest-uri="imap/elwood.innosoft.com",qop=auth`))
	assert.Equal(t, "d388dad90d4bbd760a152321f2143af7", r.computeResponseValue(r.computeSessionKey("secret"), "AUTHENTICATE"))
	assert.Equal(t, "ea40f60335c427b5527b84dbabcdfffd", r.computeResponseValue(r.computeSessionKey("secret"), ""))
}

func TestHandshakeAcceptsOnlyValidClients(t *testing.T) {
	assert.Empty(t, dial(t, Privacy).authenticate("secret", Privacy).Exception)
	assert.Empty(t, dial(t, Authentication).authenticate("secret", Authentication).Exception)
	assert.EqualValues(t, InvalidToken, dial(t, Privacy).authenticate("guess", Privacy).Exception)
	assert.Contains(t, dial(t, Privacy).authenticate("secret", Integrity).Message, "hadoop.rpc.protection=privacy")

	for expectedMessage, input := range map[string][]byte{
		"bobbin yarn env":           append([]byte(Magic), version, 0, 0),
		"version 9":                 append([]byte(Magic), 8, 0, authProtocolSASL),
		"expected a SASL NEGOTIATE": slices.Concat(connectionHeader, encodeRequest(1, nil, nil)),
		"over the limit":            binary.BigEndian.AppendUint32(slices.Clone(connectionHeader), maxHandshakeFrameBytes+1),
	} {
		c := dial(t, Privacy)
		c.send(input)
		header, _ := c.receive(c.conn)
		assert.Equal(t, hadoop.ReplyHeader_FATAL, header.GetStatus())
		assert.Contains(t, header.Message, expectedMessage)
	}
}

func TestWrappedCallMaySpanSASLMessages(t *testing.T) {
	for _, protection := range []Protection{Privacy, Integrity} {
		c := dial(t, protection)
		c.authenticate("secret", protection)
		body := bytes.Repeat([]byte("plain"), maxWrapBytes/4)
		for chunk := range slices.Chunk(slices.Concat(encodeRequest(pingCallID), encodeRequest(7, nil, body)), 30_001) {
			wrapped := c.outbound.wrap(chunk)
			assert.Equal(t, protection == Integrity, bytes.Contains(wrapped, []byte("plain")))
			c.send(encodeSASL(hadoop.Sasl_WRAP, wrapped))
		}
		header, f := c.receive(bytes.NewReader(slices.Concat(c.unwrapNext(), c.unwrapNext())))
		assert.EqualValues(t, 7, header.GetCall())
		assert.True(t, bytes.HasSuffix(f, body))
	}
}

func TestAlteredReplayedOrOversizedMessageIsFatal(t *testing.T) {
	for name, buildInvalidMessage := range map[string]func(c *testClient) (wrapped []byte, expectedMessage string){
		"altered": func(c *testClient) ([]byte, string) {
			wrapped := c.outbound.wrap(encodeRequest(pingCallID))
			wrapped[0] ^= 1
			return wrapped, "altered"
		},
		"replayed": func(c *testClient) ([]byte, string) {
			wrapped := c.outbound.wrap(encodeRequest(pingCallID))
			c.send(encodeSASL(hadoop.Sasl_WRAP, wrapped))
			return wrapped, "altered"
		},
		"too large": func(c *testClient) ([]byte, string) {
			return c.outbound.wrap(binary.BigEndian.AppendUint32(nil, maxFrameBytes+1)), "over the limit"
		},
	} {
		c := dial(t, Integrity)
		c.authenticate("secret", Integrity)
		wrapped, expectedMessage := buildInvalidMessage(c)
		c.send(encodeSASL(hadoop.Sasl_WRAP, wrapped))
		header, _ := c.receive(bytes.NewReader(c.unwrapNext()))
		assert.Equal(t, hadoop.ReplyHeader_FATAL, header.GetStatus(), name)
		assert.Contains(t, header.Message, expectedMessage, name)
	}
}

// A replayConn is a connection that supplies fixed input followed by EOF, and discards writes.
type replayConn struct {
	net.Conn
	input io.Reader
}

func (s replayConn) Read(p []byte) (int, error) { return s.input.Read(p) }
func (replayConn) Write(p []byte) (int, error)  { return len(p), nil }
func (replayConn) SetDeadline(time.Time) error  { return nil }
func (replayConn) Close() error                 { return nil }

// FuzzFrames feeds the same input to an unauthenticated connection, on which no call may reach the
// service, and to authenticated ones with and without a security layer.
func FuzzFrames(f *testing.F) {
	f.Add(slices.Concat(encodeSASL(hadoop.Sasl_NEGOTIATE, nil), encodeSASL(hadoop.Sasl_INITIATE, []byte(`username="aWQ=",qop=auth,nc=00000001`)), encodeRequest(1, nil, nil)))
	f.Add(slices.Concat(encodeRequest(connectionContextCallID, nil), encodeRequest(pingCallID), encodeRequest(0, []byte("\x0a\x01m"), []byte("body"))))
	f.Add(encodeSASL(hadoop.Sasl_WRAP, newSecurityLayer(nil, Privacy, clientToServer).wrap(encodeRequest(0, nil, nil))))
	f.Fuzz(func(t *testing.T, data []byte) {
		service := &echoService{}
		_ = Serve(t.Context(), replayConn{input: bytes.NewReader(slices.Concat(connectionHeader, data))}, Authentication, service)
		require.Zero(t, service.callCount)

		for _, layer := range []*securityLayer{nil, newSecurityLayer(nil, Privacy, clientToServer)} {
			c := newConnection(replayConn{input: bytes.NewReader(data)}, service)
			for c.inbound = layer; c.serveNextCall(t.Context()) == nil; {
				require.LessOrEqual(t, service.callCount, len(data))
			}
		}
	})
}
