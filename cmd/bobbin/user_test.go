package main

import (
	"bytes"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/deploy/deploytest"
	"github.com/bobbin-sched/bobbin/deploy/localcluster"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

// setCertificateExpiry reissues the certificate in the configuration file at path, valid from ten
// days ago until remainingValidity from now, and makes the file read-only.
func setCertificateExpiry(t *testing.T, cluster *deploytest.Cluster, path string, remainingValidity time.Duration) {
	t.Helper()
	loadConfig := func(path string) (identity.Config, tls.Certificate) {
		config, err := identity.Load(path)
		require.NoError(t, err)
		keyPair, err := tls.X509KeyPair([]byte(config.Cert), []byte(config.Key))
		require.NoError(t, err)
		return config, keyPair
	}
	config, certificate := loadConfig(path)
	_, authority := loadConfig(cluster.AuthorityFile())
	certificate.Leaf.NotBefore, certificate.Leaf.NotAfter = time.Now().AddDate(0, 0, -10), time.Now().Add(remainingValidity)
	der, err := x509.CreateCertificate(rand.Reader, certificate.Leaf, authority.Leaf, certificate.Leaf.PublicKey, authority.PrivateKey)
	require.NoError(t, err)
	config.Cert = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
	require.NoError(t, config.Save(path))
	require.NoError(t, os.Chmod(path, 0o400))
}

func TestCertificateEnrollmentRenewalAndRevocation(t *testing.T) {
	t.Parallel()
	cluster, directory := deploytest.Start(t, localcluster.Options{}), t.TempDir()
	userConfig, nodeConfig, agentDirectory := filepath.Join(directory, "ann.yaml"), filepath.Join(directory, "n1.yaml"), filepath.Join(directory, "agent")
	assert.JSONEq(t, "[]", cluster.MustRun(t, "user", "list", "-o", "json"))
	cluster.MustRun(t, "user", "add", "ann", "--group", "data", "--out", userConfig)
	cluster.MustRun(t, "node", "add", "n1", "--out", nodeConfig)
	requireFailure(t, cluster.Run(t, "user", "add", "bob"), "--out")
	requireFailure(t, cluster.Run(t, "user", "add", "bob", "--out", userConfig), "already exists")
	requireFailure(t, cluster.Run(t, "user", "add", "../bob", "--out", userConfig+"2"), "user name")
	requireFailure(t, cluster.Run(t, "--config", userConfig, "user", "add", "bob", "--out", userConfig+"2"), "user ann may not")
	requireFailure(t, cluster.Run(t, "user", "revoke", "admin"), "their own name")
	assert.Contains(t, cluster.MustRun(t, "user", "revoke", "anm"), "check its spelling")

	// The first agent renews a certificate that is past half its validity period. The second agent
	// uses the renewed certificate, although the one in the configuration file has expired.
	startAgent := func(stderr io.Writer) *exec.Cmd {
		agent := cluster.NewCommand(t, "agent", "--dev", "--config", nodeConfig, "--dir", agentDirectory)
		agent.Stderr = stderr
		require.NoError(t, agent.Start())
		return agent
	}
	setCertificateExpiry(t, cluster, nodeConfig, time.Hour)
	firstAgent := startAgent(nil)
	deploytest.WaitUntil(t, func(collect *assert.CollectT) {
		assert.FileExists(collect, filepath.Join(agentDirectory, identity.RenewedFile))
	})
	require.NoError(t, firstAgent.Process.Signal(os.Interrupt))
	require.NoError(t, firstAgent.Wait())
	setCertificateExpiry(t, cluster, nodeConfig, -time.Hour)

	var agentLog, runLog bytes.Buffer
	agent, runCommand := startAgent(&agentLog), cluster.NewCommand(t, "--config", userConfig, "run", "--", "sleep", "600")
	runCommand.Stderr = &runLog
	require.NoError(t, runCommand.Start())
	deploytest.WaitUntil(t, func(collect *assert.CollectT) {
		assert.Contains(collect, cluster.Run(t, "app", "show", "app-1").Stdout, "n1")
	})
	requireJSONFields(t, `{"name": "ann", "admin": false, "groups": ["data"], "revoked": false, "apps": 1}`,
		decodeJSON[[]jsonObject](t, cluster.MustRun(t, "user", "list", "-o", "json"))[1])

	assert.Contains(t, cluster.MustRun(t, "user", "revoke", "ann", "--keep-apps"), "Revoked every certificate of ann")
	require.Error(t, runCommand.Wait())
	assert.Contains(t, runLog.String(), "has been revoked")
	requireFailure(t, cluster.Run(t, "--config", userConfig, "status"), "has been revoked")

	cluster.MustRun(t, "node", "revoke", "n1")
	require.Error(t, agent.Wait())
	assert.Contains(t, agentLog.String(), "has been revoked")
	assert.Contains(t, cluster.MustRun(t, "node", "list"), "silent", "its fenced task is not lost until its lease expires")
}
