package transport

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io"
	"net"
)

// A Digest is the hash of a replica's state.
type Digest = [sha256.Size]byte

// FetchDigest returns the digest of peer's state after the entry with sequence number seq. peer must
// support fsm.Version2.
func (t *Transport) FetchDigest(ctx context.Context, peer Peer, seq uint64) (digest Digest, _ error) {
	conn, err := t.verifier.dialDigest(ctx, peer)
	if err != nil {
		return digest, err
	}
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if err := binary.Write(conn, binary.BigEndian, seq); err != nil {
		return digest, err
	}
	_, err = io.ReadFull(conn, digest[:])
	return digest, err
}

// serveDigest responds to one FetchDigest call. It always returns an error, which closes conn.
func (t *Transport) serveDigest(conn net.Conn) error {
	var seq uint64
	if err := binary.Read(conn, binary.BigEndian, &seq); err != nil {
		return err
	}
	digest, err := t.config.ComputeDigest(t.ctx, seq)
	if err == nil {
		_, err = conn.Write(digest[:])
	}
	return errors.Join(err, io.EOF)
}
