package identity

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/url"
	"time"
)

// ServerName is a DNS name in every server's certificate and in no other, so a client can verify it
// regardless of the address that it dials.
const ServerName = "server.bobbin"

const (
	// shortLifetime is for the certificates of servers and agents, which renew automatically.
	shortLifetime = 365 * 24 * time.Hour
	longLifetime  = 10 * shortLifetime
	// clockSkewAllowance is subtracted from NotBefore, so that a machine whose clock is behind
	// accepts a new certificate.
	clockSkewAllowance = 24 * time.Hour
)

var organizationalUnitOID = asn1.ObjectIdentifier{2, 5, 4, 11}

// An Authority is the credential of a certificate authority, which can issue other credentials.
type Authority Credential

// NewAuthority creates the root certificate authority of a new cluster.
func NewAuthority() (Authority, error) {
	key, keyPEM, err := NewKey()
	if err != nil {
		return Authority{}, err
	}
	template := newAuthorityTemplate("Bobbin cluster " + rand.Text()[:10])
	cert, err := createCertificate(template, template, key.Public(), key, longLifetime)
	return Authority{CA: cert, Cert: cert, Key: keyPEM}, err
}

// NewSuccessor creates the root authority that replaces a. Its CA lists both. Its Cert is signed by a,
// so a party that knows only a accepts the certificates that the successor issues.
func (a Authority) NewSuccessor() (Authority, error) {
	successor, err := NewAuthority()
	if err != nil {
		return successor, err
	}
	pair, err := Credential(successor).parseKeyPair()
	if err != nil {
		return successor, err
	}
	successor.CA = a.CA + successor.CA
	successor.Cert, err = a.signCertificate(newAuthorityTemplate(pair.Leaf.Subject.CommonName), pair.Leaf.PublicKey, longLifetime)
	return successor, err
}

// NewIntermediate creates an intermediate authority that can issue only leaf certificates. Each server
// holds one, so that the root key can stay with the operator. This one names no server, as in the first
// release; IssueServer creates one that does.
func (a Authority) NewIntermediate() (Authority, error) { return a.newIssuer() }

func (a Authority) newIssuer(uris ...*url.URL) (Authority, error) {
	template := newAuthorityTemplate("Bobbin issuer")
	template.MaxPathLenZero, template.URIs = true, uris
	credential, err := a.issueCredential(template, longLifetime)
	return Authority(credential), err
}

// IssueServer creates the credential and the issuer of server. The issuer's certificate names the
// server and its cluster, so the issuer cannot outlast the server's membership.
func (a Authority) IssueServer(clusterID string, server Member) (Credential, *Authority, error) {
	host, _, err := net.SplitHostPort(server.Address)
	if err != nil {
		return Credential{}, nil, err
	}
	issuer, err := a.newIssuer(&url.URL{Scheme: issuerURIScheme, Host: string(Server), Path: "/" + clusterID + "/" + server.Name})
	if err != nil {
		return Credential{}, nil, err
	}
	credential, err := issuer.Issue(Identity{Role: Server, Name: server.Name}, host)
	return credential, &issuer, err
}

// Issue generates a key and a certificate for id. A server's certificate is also valid for hosts,
// for tools that verify the address that they dial.
func (a Authority) Issue(id Identity, hosts ...string) (Credential, error) {
	return a.issueCredential(id.newTemplate(hosts), id.Role.certificateLifetime())
}

// Certify issues a certificate for id and for a key that the requester generated. It returns the
// PEM chain for Credential.Cert.
func (a Authority) Certify(id Identity, key crypto.PublicKey) (string, error) {
	return a.signCertificate(id.newTemplate(nil), key, id.Role.certificateLifetime())
}

// Renew issues a certificate with the same identity, epoch, hosts and key as old, valid for
// lifetime from now. It returns the PEM chain for Credential.Cert.
func (a Authority) Renew(old *x509.Certificate, lifetime time.Duration) (string, error) {
	id, err := FromCertificate(old)
	if err != nil {
		return "", err
	}
	template := id.newTemplate(nil)
	template.DNSNames, template.IPAddresses = old.DNSNames, old.IPAddresses
	return a.signCertificate(template, old.PublicKey, lifetime)
}

// CertificateLifetime returns the lifetime that cert was issued with.
func CertificateLifetime(cert *x509.Certificate) time.Duration {
	return cert.NotAfter.Sub(cert.NotBefore) - clockSkewAllowance
}

func (r Role) certificateLifetime() time.Duration {
	if r == Server || r == Agent {
		return shortLifetime
	}
	return longLifetime
}

func (id Identity) newTemplate(hosts []string) *x509.Certificate {
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: id.Name},
		URIs:        []*url.URL{id.toURI()},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
	// Subject.OrganizationalUnit would sort the groups, but placement rules try them in their
	// original order.
	for _, group := range id.Groups {
		template.Subject.ExtraNames = append(template.Subject.ExtraNames, pkix.AttributeTypeAndValue{Type: organizationalUnitOID, Value: group})
	}
	if id.Role == Server {
		template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
		template.DNSNames = []string{ServerName}
		for _, host := range hosts {
			if ip := net.ParseIP(host); ip != nil {
				template.IPAddresses = append(template.IPAddresses, ip)
			} else {
				template.DNSNames = append(template.DNSNames, host)
			}
		}
	}
	return template
}

func newAuthorityTemplate(name string) *x509.Certificate {
	return &x509.Certificate{
		Subject:               pkix.Name{CommonName: name},
		KeyUsage:              x509.KeyUsageCertSign,
		IsCA:                  true,
		BasicConstraintsValid: true,
	}
}

func (a Authority) issueCredential(template *x509.Certificate, lifetime time.Duration) (Credential, error) {
	key, keyPEM, err := NewKey()
	if err != nil {
		return Credential{}, err
	}
	cert, err := a.signCertificate(template, key.Public(), lifetime)
	return Credential{CA: a.CA, Cert: cert, Key: keyPEM}, err
}

func (a Authority) signCertificate(template *x509.Certificate, key crypto.PublicKey, lifetime time.Duration) (string, error) {
	pair, err := Credential(a).parseKeyPair()
	if err != nil {
		return "", err
	}
	signer, ok := pair.PrivateKey.(crypto.Signer)
	if !ok || !pair.Leaf.IsCA {
		return "", errors.New("the credential does not belong to a certificate authority")
	}
	cert, err := createCertificate(template, pair.Leaf, key, signer, lifetime)
	if isSelfSigned := bytes.Equal(pair.Leaf.RawSubject, pair.Leaf.RawIssuer); !isSelfSigned {
		cert += a.Cert
	}
	return cert, err
}

func createCertificate(template, parent *x509.Certificate, key crypto.PublicKey, signer crypto.Signer, lifetime time.Duration) (string, error) {
	now := time.Now()
	template.NotBefore, template.NotAfter = now.Add(-clockSkewAllowance), now.Add(lifetime)
	der, err := x509.CreateCertificate(rand.Reader, template, parent, key, signer)
	if err != nil {
		return "", fmt.Errorf("creating a certificate for %q: %w", template.Subject.CommonName, err)
	}
	return encodePEM(certificateBlock, der), nil
}

// NewKey generates an ECDSA private key, and also returns its PEM encoding for Credential.Key.
func NewKey() (crypto.Signer, string, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, "", err
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	return key, encodePEM("PRIVATE KEY", der), err
}

func encodePEM(blockType string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: blockType, Bytes: der}))
}
