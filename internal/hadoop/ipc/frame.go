package ipc

import (
	"bytes"
	"encoding/binary"
	"io"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/bobbin-sched/bobbin/internal/hadoop"
)

const (
	// maxFrameBytes limits the frame of one call.
	maxFrameBytes = 4 << 20
	// maxHandshakeFrameBytes limits each frame from a client that has not authenticated yet.
	maxHandshakeFrameBytes = 8 << 10
	// maxWrapOverhead is an upper bound on the bytes that SASL wrapping adds to a frame.
	maxWrapOverhead = 1 << 10
)

// Call IDs that are reserved for connection-level messages.
const (
	connectionContextCallID = -3
	pingCallID              = -4
	saslCallID              = -33
)

// A frame is the unread part of a frame's payload. On the wire, a frame is a 4-byte length followed
// by messages that each have a varint length prefix.
type frame []byte

// readFrame reads a frame of at most maxBytes and consumes its first message, the CallHeader. It
// returns the call ID and the rest of the frame.
func readFrame(r io.Reader, maxBytes uint32) (callID int32, _ frame, _ error) {
	var size uint32
	if err := binary.Read(r, binary.BigEndian, &size); err != nil {
		return 0, nil, err
	}
	if size > maxBytes {
		return 0, nil, Malformed.Errorf("a message of %d bytes is over the limit of %d", size, maxBytes)
	}
	// Grow the buffer as bytes arrive, so that a declared size alone allocates nothing.
	var body bytes.Buffer
	if _, err := io.CopyN(&body, r, int64(size)); err != nil {
		return 0, nil, err
	}
	f, header := frame(body.Bytes()), &hadoop.CallHeader{}
	err := f.decodeNext(header)
	return header.Call, f, err
}

func (f *frame) nextMessage() ([]byte, error) {
	message, n := protowire.ConsumeBytes(*f)
	if n < 0 {
		return nil, Malformed.Errorf("a message in the frame is truncated")
	}
	*f = (*f)[n:]
	return message, nil
}

func (f *frame) decodeNext(target proto.Message) error {
	message, err := f.nextMessage()
	if err != nil {
		return err
	}
	return Decode(message, target)
}

// Decode unmarshals message into target, and discards unknown fields.
func Decode(message []byte, target proto.Message) error {
	if err := (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(message, target); err != nil {
		return Malformed.Errorf("malformed protobuf message: %v", err)
	}
	return nil
}

// encodeFrame returns a frame that holds header followed by messages.
func encodeFrame(header proto.Message, messages ...[]byte) ([]byte, error) {
	encodedHeader, err := proto.Marshal(header)
	f := protowire.AppendBytes(make([]byte, 4), encodedHeader)
	for _, message := range messages {
		f = protowire.AppendBytes(f, message)
	}
	binary.BigEndian.PutUint32(f, uint32(len(f)-4))
	return f, err
}
