package hadoop

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"
)

func FuzzTokenFiles(f *testing.F) {
	sample := &Credentials{Secrets: []*Credentials_Entry{{Alias: "key", Secret: make([]byte, 300)}}}
	sample.AddToken(&Token{Identifier: make([]byte, 128), Password: []byte("p"), Kind: "k", Service: new("s")})
	protobufFile := bytes.NewBufferString(tokenFileMagic + "\x01")
	_, err := protodelim.MarshalTo(protobufFile, sample)
	require.NoError(f, err)
	for _, file := range [][]byte{sample.Encode(), protobufFile.Bytes()} {
		parsed, err := ParseCredentials(file)
		require.NoError(f, err)
		require.True(f, proto.Equal(sample, parsed))
		_, err = ParseCredentials(file[:len(file)-1])
		require.Error(f, err)
		f.Add(file)
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		if parsed, err := ParseCredentials(file); err == nil {
			reparsed, err := ParseCredentials(parsed.Encode())
			require.NoError(t, err)
			require.Equal(t, parsed.Encode(), reparsed.Encode())
		}
	})
}
