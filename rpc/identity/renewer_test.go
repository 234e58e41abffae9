package identity

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRenewerRenewsAtHalfOfLifetime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const day = 24 * time.Hour
		root, dir, id := newAuthority(t), t.TempDir(), Identity{Role: Agent, Name: "n", Epoch: 7}
		credential := issueCredential(t, root, id)
		newRenewer := func(credential Credential) *Renewer {
			renewer, err := NewRenewer(credential, dir, hclog.NewNullLogger())
			require.NoError(t, err)
			return renewer
		}
		renewer, start, config := newRenewer(credential), time.Now(), &tls.Config{}
		renewer.ConfigureTLS(config)
		original := renewer.Certificate()
		defer renewer.Start(func(_ context.Context, old *x509.Certificate) (string, error) {
			if time.Since(start) < 190*day && time.Since(start) > 182*day {
				return "", errors.New("there is no leader")
			}
			return root.Renew(old, CertificateLifetime(old))
		})()

		time.Sleep(189 * day)
		assert.Same(t, original, renewer.Certificate())
		time.Sleep(2 * day)
		presented, err := config.GetClientCertificate(nil)
		require.NoError(t, err)
		assert.WithinDuration(t, start.Add((190+365)*day), presented.Leaf.NotAfter, time.Hour)
		renewed, err := FromCertificate(presented.Leaf)
		require.NoError(t, err)
		assert.Equal(t, id, renewed)

		assert.Equal(t, presented.Leaf, newRenewer(credential).Certificate(), "after a restart")
		assert.NotEqual(t, presented.Leaf.PublicKey, newRenewer(issueCredential(t, root, id)).Certificate().PublicKey, "with a new configuration")
		require.NoError(t, os.WriteFile(filepath.Join(dir, RenewedFile), []byte("corrupt"), 0o600))
		assert.Equal(t, original, newRenewer(credential).Certificate())
	})
}

func TestRenewerReplacesNotYetValidCertificate(t *testing.T) {
	root := newAuthority(t)
	renewer, err := NewRenewer(issueCredential(t, root, Identity{Role: Server, Name: "s"}), t.TempDir(), hclog.NewNullLogger())
	require.NoError(t, err)
	// The synctest clock starts in the year 2000, so the certificate is not yet valid.
	synctest.Test(t, func(t *testing.T) {
		renewer.renewIfDue(t.Context(), func(_ context.Context, old *x509.Certificate) (string, error) {
			return root.Renew(old, CertificateLifetime(old))
		})
		assert.Less(t, renewer.Certificate().NotBefore, time.Now())
	})
}
