package hadoop

import (
	"bytes"
	"errors"
	"fmt"
	"math/bits"

	"google.golang.org/protobuf/encoding/protodelim"
)

// TokenFileEnv is the environment variable that gives Hadoop clients the path of a token file.
const TokenFileEnv = "HADOOP_TOKEN_FILE_LOCATION"

// A token file starts with tokenFileMagic, followed by one byte that selects the format.
const (
	tokenFileMagic = "HDTS"
	writableFormat = 0
	protobufFormat = 1
)

// AddToken appends token, with its kind as the alias.
func (c *Credentials) AddToken(token *Token) {
	c.Tokens = append(c.Tokens, &Credentials_Entry{Alias: token.Kind, Token: token})
}

// Encode returns c as a token file in the Writable format, which every Hadoop version reads.
func (c *Credentials) Encode() []byte {
	file := appendVInt(append([]byte(tokenFileMagic), writableFormat), len(c.Tokens))
	for _, entry := range c.Tokens {
		token := entry.Token
		file = appendFields(file, []byte(entry.Alias), token.GetIdentifier(), token.GetPassword(), []byte(token.GetKind()), []byte(token.GetService()))
	}
	file = appendVInt(file, len(c.Secrets))
	for _, entry := range c.Secrets {
		file = appendFields(file, []byte(entry.Alias), entry.Secret)
	}
	return file
}

// appendFields appends each field with a length prefix.
func appendFields(file []byte, fields ...[]byte) []byte {
	for _, field := range fields {
		file = append(appendVInt(file, len(field)), field...)
	}
	return file
}

// Counts and lengths use Hadoop's VInt encoding. A value up to 127 is one byte. A larger value is a
// prefix byte, vintPrefixBase minus the value's size in bytes, followed by the value in big-endian
// order.
const vintPrefixBase = 0x90

func appendVInt(file []byte, n int) []byte {
	if n < 0x80 {
		return append(file, byte(n))
	}
	size := (bits.Len(uint(n)) + 7) / 8
	file = append(file, byte(vintPrefixBase-size))
	for size--; size >= 0; size-- {
		file = append(file, byte(n>>(8*size)))
	}
	return file
}

// ParseCredentials decodes a token file in the Writable or protobuf format. An empty file yields
// empty Credentials.
func ParseCredentials(file []byte) (*Credentials, error) {
	c := &Credentials{}
	if len(file) == 0 {
		return c, nil
	}
	if body, ok := bytes.CutPrefix(file, append([]byte(tokenFileMagic), protobufFormat)); ok {
		if err := protodelim.UnmarshalFrom(bytes.NewReader(body), c); err != nil {
			return nil, fmt.Errorf("the token file is corrupt: %w", err)
		}
		return c, nil
	}
	body, ok := bytes.CutPrefix(file, append([]byte(tokenFileMagic), writableFormat))
	if !ok {
		return nil, errors.New("the token file does not start with Hadoop's HDTS header and a supported format version")
	}
	r := fieldReader{remaining: body}
	for n := r.readVInt(); n > 0 && !r.failed; n-- {
		c.Tokens = append(c.Tokens, &Credentials_Entry{Alias: r.readString(), Token: &Token{
			Identifier: r.readField(), Password: r.readField(), Kind: r.readString(), Service: new(r.readString()),
		}})
	}
	for n := r.readVInt(); n > 0 && !r.failed; n-- {
		c.Secrets = append(c.Secrets, &Credentials_Entry{Alias: r.readString(), Secret: r.readField()})
	}
	if r.failed {
		return nil, errors.New("the token file is truncated or has an invalid length field")
	}
	return c, nil
}

// A fieldReader decodes the Writable format. After truncated or invalid input, failed is set and
// every read returns a zero value.
type fieldReader struct {
	remaining []byte
	failed    bool
}

func (r *fieldReader) readBytes(n int) (data []byte) {
	if r.failed = r.failed || n > len(r.remaining); !r.failed {
		data, r.remaining = r.remaining[:n], r.remaining[n:]
	}
	return data
}

func (r *fieldReader) readVInt() (n int) {
	encoded := r.readBytes(1)
	if len(encoded) == 1 && encoded[0] >= 0x80 {
		size := vintPrefixBase - int(encoded[0])
		// Other prefixes encode negative values, or values too large for a token file.
		r.failed = size < 1 || size > 3
		encoded = r.readBytes(size)
	}
	for _, b := range encoded {
		n = n<<8 | int(b)
	}
	return n
}

func (r *fieldReader) readField() []byte  { return r.readBytes(r.readVInt()) }
func (r *fieldReader) readString() string { return string(r.readField()) }
