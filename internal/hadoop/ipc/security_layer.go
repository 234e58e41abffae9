package ipc

import (
	"crypto/hmac"
	"crypto/md5"
	"crypto/rc4"
	"encoding/binary"
	"slices"
)

// The directions of a securityLayer, as spelled in the RFC's key derivation constants.
const (
	clientToServer = "client-to-server"
	serverToClient = "server-to-client"
)

// A securityLayer signs, and with Privacy also encrypts, one direction of a connection.
type securityLayer struct {
	signingKey []byte
	cipher     *rc4.Cipher // nil unless the protection is Privacy
	seq        uint32
}

func newSecurityLayer(sessionKey []byte, protection Protection, direction string) *securityLayer {
	l := &securityLayer{signingKey: hashFields(string(sessionKey) + "Digest session key to " + direction + " signing key magic constant")}
	if protection == Privacy {
		// NewCipher fails only for an invalid key length, and an MD5 sum has a valid one.
		l.cipher, _ = rc4.NewCipher(hashFields(string(sessionKey) + "Digest H(A1) to " + direction + " sealing key magic constant"))
	}
	return l
}

const (
	macSize     = 10
	trailerSize = 6
)

// signNext returns the suffix of the next message and increments l.seq. The suffix is the MAC,
// followed by a trailer (message type and sequence number) that is never encrypted.
func (l *securityLayer) signNext(message []byte) []byte {
	seq := binary.BigEndian.AppendUint32(nil, l.seq)
	l.seq++
	mac := hmac.New(md5.New, l.signingKey)
	mac.Write(seq)
	mac.Write(message)
	return slices.Concat(mac.Sum(nil)[:macSize], []byte{0, 1}, seq)
}

// applyCipher encrypts or decrypts wrapped in place, except for its trailer.
func (l *securityLayer) applyCipher(wrapped []byte) {
	if body := wrapped[:len(wrapped)-trailerSize]; l.cipher != nil {
		l.cipher.XORKeyStream(body, body)
	}
}

func (l *securityLayer) wrap(message []byte) []byte {
	wrapped := slices.Concat(message, l.signNext(message))
	l.applyCipher(wrapped)
	return wrapped
}

// unwrap decrypts wrapped in place, verifies its MAC and sequence number, and returns the message.
func (l *securityLayer) unwrap(wrapped []byte) ([]byte, error) {
	if size := len(wrapped) - macSize - trailerSize; size >= 0 {
		l.applyCipher(wrapped)
		if hmac.Equal(wrapped[size:], l.signNext(wrapped[:size])) {
			return wrapped[:size], nil
		}
	}
	return nil, Malformed.Errorf("SASL integrity check failed: the message was altered or replayed")
}
