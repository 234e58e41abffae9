package serverdir

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/raftnode"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

var testServer = identity.Member{Name: "s0", Address: "127.0.0.1:7400"}

func newTestConfig(t *testing.T) identity.Config {
	t.Helper()
	root, err := identity.NewAuthority()
	require.NoError(t, err)
	credential, issuer, err := root.IssueServer("cluster", testServer)
	require.NoError(t, err)
	return identity.Config{Servers: []identity.Member{testServer}, Credential: credential, Issuer: issuer, Yarn: true}
}

// forEachBitFlip calls check with a seeded sample of the bits of content flipped in turn in the file
// at path. The sample has every bit of the first line or two, which hold the server's address.
func forEachBitFlip(t *testing.T, path string, content []byte, check func(bit int)) {
	t.Helper()
	const headerBits, sampleSize = 8 * 60, 400
	random := rand.New(rand.NewPCG(1, 0))
	for i := range headerBits + sampleSize {
		bit := i
		if i >= headerBits {
			bit = random.IntN(8 * len(content))
		}
		corrupt := slices.Clone(content)
		corrupt[bit/8] ^= 1 << (bit % 8)
		require.NoError(t, os.WriteFile(path, corrupt, 0o600))
		check(bit)
	}
}

// requireWorkingCredential requires actual to have the identity, keys and authority of expected.
func requireWorkingCredential(t *testing.T, expected, actual identity.Credential, bit int) {
	t.Helper()
	expectedChain, err := expected.Verify()
	require.NoError(t, err)
	actualChain, err := actual.Verify()
	require.NoError(t, err, "bit %d", bit)
	require.Equal(t, expectedChain, actualChain, "bit %d", bit)
	require.True(t, expected.IsSameCluster(actual), "bit %d", bit)
}

func TestBitFlipInConfigIsHarmlessOrDetected(t *testing.T) {
	t.Parallel()
	dir, expected := t.TempDir(), newTestConfig(t)
	content, err := expected.Marshal()
	require.NoError(t, err)
	loadConfig := func() (identity.Config, error) {
		config, self, err := LoadConfig(dir)
		if err == nil {
			err = VerifyAddress(dir, self, []raftnode.Member{raftnode.Member(testServer)})
		}
		return config, err
	}
	require.NoError(t, expected.Save(filepath.Join(dir, configFile)))
	_, err = loadConfig()
	require.NoError(t, err)
	forEachBitFlip(t, filepath.Join(dir, configFile), content, func(bit int) {
		actual, err := loadConfig()
		if err != nil {
			require.ErrorContains(t, err, configFile, "bit %d", bit)
			return
		}
		require.Equal(t, expected.Servers, actual.Servers, "bit %d", bit)
		require.True(t, actual.Yarn, "bit %d", bit)
		requireWorkingCredential(t, expected.Credential, actual.Credential, bit)
		issued, err := actual.Issuer.Issue(identity.Identity{Role: identity.Agent, Name: "n"})
		require.NoError(t, err, "bit %d", bit)
		issued.CA = expected.CA
		_, err = issued.Verify()
		require.NoError(t, err, "bit %d", bit)
	})
}

func TestBitFlipInRenewedCertificateIsHarmless(t *testing.T) {
	t.Parallel()
	dir, config := t.TempDir(), newTestConfig(t)
	forEachBitFlip(t, filepath.Join(dir, identity.RenewedFile), []byte(config.Cert), func(bit int) {
		renewer, err := identity.NewRenewer(config.Credential, dir, hclog.NewNullLogger())
		require.NoError(t, err, "bit %d", bit)
		requireWorkingCredential(t, config.Credential, renewer.Credential(), bit)
	})
}
