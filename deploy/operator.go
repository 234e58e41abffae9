package deploy

import (
	"crypto/tls"
	"path/filepath"

	"github.com/bobbin-sched/bobbin/rpc/identity"
)

// RenewOperatorCertificate returns config, which was loaded from configPath. If that is the client
// file of a cluster directory, the certificate is first renewed in memory by the certificate authority
// there that issued it.
//
// A restore suspends only earlier certificates, so whoever holds the authority keeps access, while a
// copy of the file elsewhere does not. A renewal keeps the epoch, so it does not undo a revocation.
func RenewOperatorCertificate(configPath string, config identity.Config) identity.Config {
	if filepath.Base(configPath) != clientFile {
		return config
	}
	authority, err := ClusterDirectory(filepath.Dir(configPath)).LoadAuthority()
	if err != nil {
		return config
	}
	// identity.Load has validated both key pairs.
	operatorPair, _ := tls.X509KeyPair([]byte(config.Cert), []byte(config.Key))
	authorityPair, _ := tls.X509KeyPair([]byte(authority.Cert), []byte(authority.Key))
	// After a rotation, a server's issuer stands between the authority and the certificate.
	chain, err := identity.Credential{CA: authority.CA, Cert: config.Cert}.Verify()
	if err != nil || chain.AuthorityKeys[0] != identity.FingerprintKey(authorityPair.Leaf) {
		return config
	}
	if renewed, err := identity.Authority(authority.Credential).Renew(operatorPair.Leaf, identity.CertificateLifetime(operatorPair.Leaf)); err == nil {
		config.Cert = renewed
	}
	return config
}
