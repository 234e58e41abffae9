package identity

import (
	"crypto/sha256"
	"crypto/x509"
	"fmt"
	"strings"
)

// issuerURIScheme identifies the URI SAN that holds an issuer's cluster ID and server name.
const issuerURIScheme = "bobbin-issuer"

// A Chain describes who holds and who signed a verified certificate. Keys are given as the
// fingerprints that FingerprintKey returns.
type Chain struct {
	Identity Identity
	Key      string
	// Fingerprint covers Key and Identity. It omits the dates and the signer, so it is the same for
	// every renewal of a certificate.
	Fingerprint string
	// IssuerKey is empty if a root authority signed the certificate directly.
	IssuerKey string
	// IssuerCluster and IssuerServer name the server that holds the issuer. They are empty for an
	// issuer that the first release created.
	IssuerCluster, IssuerServer string
	// AuthorityKeys starts with the root authority that signed the certificate or its issuer. It may
	// continue with earlier authorities, each of which cross-signed its successor.
	AuthorityKeys []string
}

// DescribeChain describes a chain that starts with the leaf certificate, and has been verified.
func DescribeChain(certs []*x509.Certificate) (*Chain, error) {
	id, err := FromCertificate(certs[0])
	if err != nil {
		return nil, err
	}
	chain := &Chain{Identity: id, Key: FingerprintKey(certs[0])}
	chain.Fingerprint = fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%s %q %q %q %d", chain.Key, id.Role, id.Name, id.Groups, id.Epoch)))
	for _, cert := range certs[1:] {
		if !cert.MaxPathLenZero {
			chain.AuthorityKeys = append(chain.AuthorityKeys, FingerprintKey(cert))
			continue
		}
		chain.IssuerKey = FingerprintKey(cert)
		for _, uri := range cert.URIs {
			if uri.Scheme == issuerURIScheme {
				chain.IssuerCluster, chain.IssuerServer, _ = strings.Cut(strings.TrimPrefix(uri.Path, "/"), "/")
			}
		}
	}
	if chain.AuthorityKeys == nil {
		return nil, fmt.Errorf("the certificate of %s is not signed by a root authority", id)
	}
	return chain, nil
}

// Verify verifies the credential's certificate against its own CA, and describes it. The private key
// is not needed.
func (c Credential) Verify() (*Chain, error) {
	bundle, err := ParseBundle(c.CA)
	if err != nil {
		return nil, err
	}
	presented, err := ParseBundle(c.Cert)
	if err != nil {
		return nil, fmt.Errorf("cert is not a PEM certificate chain: %w", err)
	}
	certs, err := verifyIgnoringDates(presented.ListActive(), bundle.ListActive())
	if err != nil {
		return nil, err
	}
	return DescribeChain(certs)
}

// FingerprintKey returns the hexadecimal SHA-256 digest of cert's public key.
func FingerprintKey(cert *x509.Certificate) string {
	return fmt.Sprintf("%x", sha256.Sum256(cert.RawSubjectPublicKeyInfo))
}
