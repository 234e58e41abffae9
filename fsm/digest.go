package fsm

import (
	"bufio"
	"crypto/sha256"
	"encoding/binary"
	"io"
	"maps"
	"slices"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// Digest returns a hash that is equal for equal states, on any machine and in any build.
func (s *State) Digest() [sha256.Size]byte {
	hash := sha256.New()
	_ = s.WriteCanonical(hash) // writing to a hash cannot fail
	return [sha256.Size]byte(hash.Sum(nil))
}

// WriteCanonical writes the bytes that Digest hashes. Protobuf encoding is not canonical, so it
// encodes the snapshot items itself.
func (s *State) WriteCanonical(w io.Writer) error {
	const bufferBytes = 16 << 10
	buffered := bufio.NewWriterSize(w, bufferBytes)
	var encoded []byte
	for item := range s.snapshotItems() {
		encoded = appendMessage(encoded[:0], item.ProtoReflect())
		if _, err := buffered.Write(encoded); err != nil {
			return err
		}
	}
	return buffered.Flush()
}

// appendMessage appends the number and value of each populated field of m, in declaration order,
// followed by a 0 terminator, which is not a valid field number.
func appendMessage(b []byte, m protoreflect.Message) []byte {
	fields := m.Descriptor().Fields()
	for i := range fields.Len() {
		field := fields.Get(i)
		if !m.Has(field) {
			continue
		}
		b = binary.AppendUvarint(b, uint64(field.Number()))
		switch value := m.Get(field); {
		case field.IsMap():
			entries := map[string]protoreflect.Value{}
			value.Map().Range(func(key protoreflect.MapKey, value protoreflect.Value) bool {
				entries[key.String()] = value
				return true
			})
			b = binary.AppendUvarint(b, uint64(len(entries)))
			for _, key := range slices.Sorted(maps.Keys(entries)) {
				b = appendValue(appendLengthPrefixed(b, key), field.MapValue().Kind(), entries[key])
			}
		case field.IsList():
			b = binary.AppendUvarint(b, uint64(value.List().Len()))
			for j := range value.List().Len() {
				b = appendValue(b, field.Kind(), value.List().Get(j))
			}
		default:
			b = appendValue(b, field.Kind(), value)
		}
	}
	return append(b, 0)
}

func appendValue(b []byte, kind protoreflect.Kind, value protoreflect.Value) []byte {
	switch kind {
	case protoreflect.MessageKind:
		return appendMessage(b, value.Message())
	case protoreflect.BytesKind:
		return appendLengthPrefixed(b, value.Bytes())
	case protoreflect.Uint32Kind, protoreflect.Uint64Kind:
		return binary.AppendUvarint(b, value.Uint())
	case protoreflect.Int32Kind, protoreflect.Int64Kind, protoreflect.Sint64Kind:
		return binary.AppendVarint(b, value.Int())
	}
	return appendLengthPrefixed(b, value.String()) // strings, booleans and enum numbers
}

func appendLengthPrefixed[T string | []byte](b []byte, text T) []byte {
	return append(binary.AppendUvarint(b, uint64(len(text))), text...)
}
