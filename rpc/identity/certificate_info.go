package identity

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"time"
)

// IssueTime returns when cert was issued or renewed, rounded down to a second.
func IssueTime(cert *x509.Certificate) time.Time { return cert.NotBefore.Add(clockSkewAllowance) }

// ShortKeyID returns an identifier of cert's public key that is short enough to type.
func ShortKeyID(cert *x509.Certificate) string {
	digest := sha256.Sum256(cert.RawSubjectPublicKeyInfo)
	return hex.EncodeToString(digest[:8])
}
