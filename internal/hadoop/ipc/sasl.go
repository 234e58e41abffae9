package ipc

import (
	"context"
	"crypto/hmac"
	"encoding/base64"
	"io"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/bobbin-sched/bobbin/internal/hadoop"
)

// handshake reads the connection header and runs the SASL exchange.
func (c *connection) handshake(ctx context.Context, minProtection Protection) error {
	if err := c.SetDeadline(time.Now().Add(handshakeTimeout)); err != nil {
		return err
	}
	var header [len(Magic) + 3]byte
	if _, err := io.ReadFull(c.raw, header[:]); err != nil {
		return err
	}
	switch {
	case string(header[:len(Magic)]) != Magic || header[len(Magic)] != version:
		return Malformed.Errorf("invalid connection header: this port supports only Hadoop IPC version %d", version)
	case header[len(header)-1] != authProtocolSASL:
		return AccessControl.Errorf("this Bobbin cluster requires a token, and rejects SIMPLE authentication; " +
			`get one with: eval "$(bobbin yarn env --dir DIR)"`)
	}
	if _, err := c.readSASL(hadoop.Sasl_NEGOTIATE, maxHandshakeFrameBytes); err != nil {
		return err
	}
	challenge := newDigestChallenge(minProtection)
	offer := &hadoop.Sasl_Offer{Method: "TOKEN", Mechanism: "DIGEST-MD5", Protocol: new(""), Server: realm, Challenge: challenge.encode()}
	if err := c.writeSASL(hadoop.Sasl_NEGOTIATE, nil, offer); err != nil {
		return err
	}
	text, err := c.readSASL(hadoop.Sasl_INITIATE, maxHandshakeFrameBytes)
	if err != nil {
		return err
	}
	return c.authenticate(ctx, challenge, parseDigestResponse(text))
}

// authenticate verifies that r proves knowledge of the token's password, and then sets up the
// negotiated security layers.
func (c *connection) authenticate(ctx context.Context, challenge digestChallenge, r digestResponse) error {
	tokenIdentifier, protection, err := challenge.checkResponse(r)
	if err != nil {
		return err
	}
	password, err := c.service.GetPassword(ctx, tokenIdentifier)
	if err != nil {
		return err
	}
	sessionKey := r.computeSessionKey(base64.StdEncoding.EncodeToString(password))
	if !hmac.Equal([]byte(r["response"]), []byte(r.computeResponseValue(sessionKey, "AUTHENTICATE"))) {
		return InvalidToken.Errorf("the token's password is wrong; run `bobbin yarn env` to get a new token")
	}
	if err := c.writeSASL(hadoop.Sasl_SUCCESS, []byte("rspauth="+r.computeResponseValue(sessionKey, ""))); err != nil {
		return err
	}
	c.tokenIdentifier = tokenIdentifier
	if protection != Authentication {
		c.inbound, c.outbound = newSecurityLayer(sessionKey, protection, clientToServer), newSecurityLayer(sessionKey, protection, serverToClient)
	}
	return nil
}

// readSASL reads one SASL message, which must have expectedState, and returns its data.
func (c *connection) readSASL(expectedState hadoop.Sasl_State, maxBytes uint32) ([]byte, error) {
	callID, f, err := readFrame(c.raw, maxBytes)
	if err != nil {
		return nil, err
	}
	var message hadoop.Sasl
	if callID != saslCallID || f.decodeNext(&message) != nil || message.GetState() != expectedState {
		return nil, AccessControl.Errorf("expected a SASL %s message", expectedState)
	}
	return message.Data, nil
}

func (c *connection) writeSASL(state hadoop.Sasl_State, data []byte, offers ...*hadoop.Sasl_Offer) error {
	body, err := proto.Marshal(&hadoop.Sasl{State: &state, Data: data, Offers: offers})
	if err != nil {
		return err
	}
	return writeReply(c.Conn, newReplyHeader(saslCallID, hadoop.ReplyHeader_SUCCESS), body)
}

// Read reads the plaintext stream of frames. With a security layer, that stream arrives in SASL
// WRAP messages whose boundaries are unrelated to the frames'.
func (c *connection) Read(p []byte) (int, error) {
	if c.inbound == nil {
		return c.raw.Read(p)
	}
	for len(c.unwrapped) == 0 {
		wrapped, err := c.readSASL(hadoop.Sasl_WRAP, maxFrameBytes+maxWrapOverhead)
		if err != nil {
			return 0, err
		}
		if c.unwrapped, err = c.inbound.unwrap(wrapped); err != nil {
			return 0, err
		}
	}
	n := copy(p, c.unwrapped)
	c.unwrapped = c.unwrapped[n:]
	return n, nil
}

// Write writes to the plaintext stream of frames, and wraps p if there is a security layer.
func (c *connection) Write(p []byte) (int, error) {
	if c.outbound == nil {
		return c.Conn.Write(p)
	}
	for chunk := range slices.Chunk(p, maxWrapBytes) {
		if err := c.writeSASL(hadoop.Sasl_WRAP, c.outbound.wrap(chunk)); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}
