package identity

import (
	"crypto/tls"
	"fmt"
)

// A Credential holds the PEM-encoded certificates and key that one party needs for mutual TLS.
type Credential struct {
	CA   string `yaml:"ca"`   // the cluster's root certificates; see Bundle
	Cert string `yaml:"cert"` // the party's certificate, followed by its issuer's
	Key  string `yaml:"key"`
}

// Identity returns the identity in the credential's certificate.
func (c Credential) Identity() (Identity, error) {
	pair, err := c.parseKeyPair()
	if err != nil {
		return Identity{}, err
	}
	return FromCertificate(pair.Leaf)
}

// TLSConfig returns a configuration, for dialing or listening, that accepts only certificates issued by
// the cluster's certificate authority.
func (c Credential) TLSConfig() (*tls.Config, error) {
	pair, err := c.parseKeyPair()
	if err != nil {
		return nil, err
	}
	bundle, err := ParseBundle(c.CA)
	if err != nil {
		return nil, err
	}
	roots := NewCertPool(bundle.ListActive())
	return &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{pair},
		// Send the certificate even if the server requests one from a different authority, so that
		// the handshake error names the real cause.
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil },
		ServerName:           ServerName,
		RootCAs:              roots,
		ClientCAs:            roots,
		ClientAuth:           tls.RequireAndVerifyClientCert,
	}, nil
}

func (c Credential) parseKeyPair() (tls.Certificate, error) {
	pair, err := tls.X509KeyPair([]byte(c.Cert), []byte(c.Key))
	if err != nil {
		return pair, fmt.Errorf("cert and key are not a valid key pair: %w", err)
	}
	return pair, nil
}
