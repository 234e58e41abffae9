package identity

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A Bundle is the parsed form of Credential.CA. Other TLS libraries, and earlier releases, read the
// same text as the PEM certificates of the authorities that are not retired.
type Bundle struct {
	// Authorities are the cluster's root authorities, oldest first. The first one identifies the
	// cluster, even after it has been retired.
	Authorities []RootAuthority
	// RevokedKeys are the fingerprints of the keys of former servers and of their issuers.
	RevokedKeys []string
}

// A RootAuthority is an entry of a Bundle.
type RootAuthority struct {
	*x509.Certificate
	Retired bool
}

const (
	certificateBlock      = "CERTIFICATE"
	retiredAuthorityBlock = "BOBBIN RETIRED AUTHORITY"
	revokedKeyPrefix      = "# revoked key "
)

// ParseBundle parses the value of Credential.CA.
func ParseBundle(text string) (bundle Bundle, _ error) {
	for line := range strings.Lines(text) {
		if key, ok := strings.CutPrefix(line, revokedKeyPrefix); ok {
			bundle.RevokedKeys = append(bundle.RevokedKeys, strings.TrimSpace(key))
		}
	}
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != certificateBlock && block.Type != retiredAuthorityBlock {
			continue
		}
		cert, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return bundle, fmt.Errorf("ca contains an invalid certificate: %w", err)
		}
		bundle.Authorities = append(bundle.Authorities, RootAuthority{cert, block.Type == retiredAuthorityBlock})
	}
	if len(bundle.ListActive()) == 0 {
		return bundle, errors.New("ca contains no PEM certificate")
	}
	return bundle, nil
}

// String returns the bundle in the format that ParseBundle reads.
func (b Bundle) String() string {
	var text strings.Builder
	for _, key := range b.RevokedKeys {
		text.WriteString(revokedKeyPrefix + key + "\n")
	}
	for _, authority := range b.Authorities {
		blockType := certificateBlock
		if authority.Retired {
			blockType = retiredAuthorityBlock
		}
		text.WriteString(encodePEM(blockType, authority.Raw))
	}
	return text.String()
}

// ListActive returns the certificates of the authorities that are not retired. There are two during a
// rotation.
func (b Bundle) ListActive() (certs []*x509.Certificate) {
	for _, authority := range b.Authorities {
		if !authority.Retired {
			certs = append(certs, authority.Certificate)
		}
	}
	return certs
}

// Newest returns the certificate of the authority that signs new certificates.
func (b Bundle) Newest() *x509.Certificate { return b.Authorities[len(b.Authorities)-1].Certificate }

// Contains reports whether cert is one of the authorities.
func (b Bundle) Contains(cert *x509.Certificate) bool {
	return slices.ContainsFunc(b.Authorities, func(authority RootAuthority) bool { return authority.Equal(cert) })
}

// Merge returns a bundle with the authorities and revoked keys of both b and other. An authority is
// retired if it is in either.
func (b Bundle) Merge(other Bundle) Bundle {
	merged := Bundle{slices.Clone(b.Authorities), slices.Clone(b.RevokedKeys)}
	for _, authority := range other.Authorities {
		if i := slices.IndexFunc(merged.Authorities, func(known RootAuthority) bool { return known.Equal(authority.Certificate) }); i < 0 {
			merged.Authorities = append(merged.Authorities, authority)
		} else if authority.Retired {
			merged.Authorities[i] = authority
		}
	}
	for _, key := range other.RevokedKeys {
		if !slices.Contains(merged.RevokedKeys, key) {
			merged.RevokedKeys = append(merged.RevokedKeys, key)
		}
	}
	return merged
}

// CheckServer rejects a verified server certificate that is from a retired authority, that a former
// server holds or issued, or that one server issued under the name of another.
func (b Bundle) CheckServer(chain *Chain) error {
	// The first known authority decides: each later one only cross-signed its successor.
	for _, key := range chain.AuthorityKeys {
		if i := slices.IndexFunc(b.Authorities, func(known RootAuthority) bool { return FingerprintKey(known.Certificate) == key }); i >= 0 {
			if b.Authorities[i].Retired {
				return fmt.Errorf("the certificate of %s is from a certificate authority that has been retired", chain.Identity)
			}
			break
		}
	}
	if slices.Contains(b.RevokedKeys, chain.Key) || slices.Contains(b.RevokedKeys, chain.IssuerKey) {
		return fmt.Errorf("the certificate of %s belongs to, or was issued by, a server that was removed from the cluster", chain.Identity)
	}
	if chain.IssuerServer != "" && chain.IssuerServer != chain.Identity.Name {
		return fmt.Errorf("the certificate of %s was issued by server %s, which may issue only its own", chain.Identity, chain.IssuerServer)
	}
	return nil
}

// IsSameCluster reports whether c and other descend from the same certificate authority.
func (c Credential) IsSameCluster(other Credential) bool {
	bundle, err := ParseBundle(c.CA)
	otherBundle, otherErr := ParseBundle(other.CA)
	return err == nil && otherErr == nil && bundle.Contains(otherBundle.Authorities[0].Certificate)
}

// NewCertPool returns a pool that contains certs.
func NewCertPool(certs []*x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, cert := range certs {
		pool.AddCert(cert)
	}
	return pool
}
