package identity

import (
	"bytes"
	"context"
	"crypto/x509"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/require"
)

func TestRenewerNeverPresentsCorruptCertificate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		root, dir, random := newAuthority(t), t.TempDir(), rand.New(rand.NewPCG(1, 1))
		credential := issueCredential(t, root, Identity{Role: Agent, Name: "n"})
		renewer, err := NewRenewer(credential, dir, hclog.NewNullLogger())
		require.NoError(t, err)
		configured := renewer.keyPair.Load().Certificate
		time.Sleep(200 * 24 * time.Hour)
		renewer.renewIfDue(t.Context(), func(_ context.Context, old *x509.Certificate) (string, error) {
			return root.Renew(old, CertificateLifetime(old))
		})
		renewed := renewer.keyPair.Load().Certificate
		require.NotEqual(t, configured, renewed)

		paths, err := filepath.Glob(filepath.Join(dir, "*.pem"))
		require.NoError(t, err)
		require.Contains(t, paths, filepath.Join(dir, RenewedFile))
		for _, path := range paths {
			original, err := os.ReadFile(path)
			require.NoError(t, err)
			file, err := os.OpenFile(path, os.O_WRONLY, 0)
			require.NoError(t, err)
			for range 200 {
				content, bit := slices.Clone(original), random.IntN(8*len(original))
				content[bit/8] ^= 1 << (bit % 8)
				_, err := file.WriteAt(content, 0)
				require.NoError(t, err)
				restarted, err := NewRenewer(credential, dir, hclog.NewNullLogger())
				require.NoError(t, err)
				require.Contains(t, [][][]byte{configured, renewed}, restarted.keyPair.Load().Certificate, "bit %d of %s", bit, path)
			}
			_, err = file.WriteAt(original, 0)
			require.NoError(t, err)
			require.NoError(t, file.Close())
		}
	})
}

func TestRenewerNeverUsesCorruptBundle(t *testing.T) {
	dir, random := t.TempDir(), rand.New(rand.NewPCG(1, 1))
	configured := issueCredential(t, newAuthority(t), Identity{Role: Agent, Name: "n"})
	var log bytes.Buffer
	newRenewer := func() *Renewer {
		log.Reset()
		renewer, err := NewRenewer(configured, dir, hclog.New(&hclog.LoggerOptions{Output: &log}))
		require.NoError(t, err)
		return renewer
	}
	saved := configured
	saved.CA = revokedKeyPrefix + strings.Repeat("ab", 32) + "\n" + saved.CA
	require.NoError(t, newRenewer().Save(saved))
	require.Equal(t, saved, newRenewer().Credential())
	require.Empty(t, log.String())

	path := filepath.Join(dir, bundleFile)
	original, err := os.ReadFile(path)
	require.NoError(t, err)
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	require.NoError(t, err)
	for offset := range original {
		content := slices.Clone(original)
		content[offset] ^= 1 << random.IntN(8)
		_, err := file.WriteAt(content, 0)
		require.NoError(t, err)
		require.Equal(t, configured, newRenewer().Credential(), "offset %d", offset)
		require.Contains(t, log.String(), path, "offset %d", offset)
	}
	require.NoError(t, file.Close())
}
