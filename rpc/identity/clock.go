package identity

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// ClockProtocol is the ALPN name of the clock probe. A TLS handshake fails in the same way for an
// expired certificate as for a wrong clock, so after such a failure the two parties connect again,
// verify everything but the dates, and exchange their clocks. The connection carries nothing else.
const ClockProtocol = "bobbin-clock/1"

const (
	clockProbeTimeout = 2 * time.Second
	skewRemedy        = "synchronize the wrong clock, for example with NTP"
)

// A ValidityError explains why a certificate is outside its validity period.
type ValidityError struct {
	// IsClockSkew is true if the cause is a wrong clock, and false if the certificate has expired.
	IsClockSkew bool
	message     string
}

func (e *ValidityError) Error() string { return e.message }

// IsValidityFailure reports whether err is from a handshake in which either party found a certificate
// expired or not yet valid. It matches on the message, which is all that gRPC preserves.
func IsValidityFailure(err error) bool {
	return err != nil && (strings.Contains(err.Error(), "x509: certificate has expired") || strings.Contains(err.Error(), "tls: expired certificate"))
}

// AnnotateValidityFailure explains a failure for which IsValidityFailure is true, as far as that is
// possible without the other party's clock.
func AnnotateValidityFailure(err error) *ValidityError {
	now := formatTime(time.Now())
	if strings.Contains(err.Error(), " is before ") {
		return &ValidityError{true, fmt.Sprintf("clock skew: this machine's clock reads %s, more than a day before the other party's certificate was issued; %s", now, skewRemedy)}
	}
	return &ValidityError{false, fmt.Sprintf("either a certificate has expired or a clock is wrong, and this machine's reads %s; compare it with the other party's (%v)", now, err)}
}

// NewClockProbeConfig derives the configuration for either side of a clock probe from config.
func NewClockProbeConfig(config *tls.Config, roots []*x509.Certificate) *tls.Config {
	config = config.Clone()
	config.NextProtos, config.GetConfigForClient, config.SessionTicketsDisabled = []string{ClockProtocol}, nil, true
	config.InsecureSkipVerify, config.ClientAuth = true, tls.RequireAnyClientCert // VerifyConnection verifies instead
	config.VerifyConnection = func(state tls.ConnectionState) error {
		_, err := verifyIgnoringDates(state.PeerCertificates, roots)
		return err
	}
	return config
}

// ProbeClock explains a validity failure with the server at address. config comes from
// NewClockProbeConfig. It returns nil if the server does not answer, or every certificate is valid.
func ProbeClock(ctx context.Context, config *tls.Config, address string) *ValidityError {
	ctx, cancel := context.WithTimeout(ctx, clockProbeTimeout)
	defer cancel()
	conn, err := (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil
	}
	defer func() { _ = conn.Close() }()
	return ExchangeClocks(conn.(*tls.Conn), config)
}

// ExchangeClocks runs either side of a clock probe on conn, whose handshake used config. It returns nil
// if the exchange fails, or every certificate is valid by both clocks.
func ExchangeClocks(conn *tls.Conn, config *tls.Config) *ValidityError {
	localTime, remoteUnix := time.Now(), int64(0)
	if config.Time != nil {
		localTime = config.Time()
	}
	own, err := config.GetClientCertificate(nil)
	if errors.Join(err, conn.SetDeadline(time.Now().Add(clockProbeTimeout)),
		binary.Write(conn, binary.BigEndian, localTime.Unix()), binary.Read(conn, binary.BigEndian, &remoteUnix)) != nil {
		return nil
	}
	certs, _ := x509.ParseCertificates(slices.Concat(own.Certificate...)) // on failure, only the peer's are examined
	peerCerts := conn.ConnectionState().PeerCertificates
	return explainValidity(append(certs, peerCerts...), localTime, time.Unix(remoteUnix, 0), describeSubject(peerCerts[0]))
}

// explainValidity compares certs with this machine's clock and with that of peer.
func explainValidity(certs []*x509.Certificate, localTime, peerTime time.Time, peer string) *ValidityError {
	var skew *ValidityError
	for _, cert := range certs {
		isValidAt := func(now time.Time) bool { return !now.Before(cert.NotBefore) && !now.After(cert.NotAfter) }
		switch {
		case localTime.After(cert.NotAfter) && peerTime.After(cert.NotAfter):
			return &ValidityError{false, fmt.Sprintf("the certificate of %s expired at %s; %s", describeSubject(cert), formatTime(cert.NotAfter), getExpiryRemedy(cert))}
		case skew != nil, isValidAt(localTime) && isValidAt(peerTime):
		case localTime.Before(cert.NotBefore) && peerTime.Before(cert.NotBefore) && localTime.Sub(peerTime).Abs() < clockSkewAllowance:
			skew = &ValidityError{true, fmt.Sprintf("clock skew: the certificate of %s was issued by a clock that read %s, but this machine's reads %s and that of %s reads %s; %s, and issue the certificate again if it was the issuer's",
				describeSubject(cert), formatTime(cert.NotBefore.Add(clockSkewAllowance)), formatTime(localTime), peer, formatTime(peerTime), skewRemedy)}
		default:
			skew = &ValidityError{true, fmt.Sprintf("clock skew: this machine's clock reads %s, and that of %s reads %s; %s", formatTime(localTime), peer, formatTime(peerTime), skewRemedy)}
		}
	}
	return skew
}

func getExpiryRemedy(cert *x509.Certificate) string {
	switch id, _ := FromCertificate(cert); id.Role {
	case Server:
		return "its log says why it was not renewed"
	case Agent:
		return "an administrator can issue a new one with `bobbin node add`"
	case Admin, User:
		return "an administrator can issue a new one with `bobbin user add`"
	}
	return "the cluster needs a new certificate authority"
}

func describeSubject(cert *x509.Certificate) string {
	if id, err := FromCertificate(cert); err == nil {
		return id.String()
	}
	return fmt.Sprintf("%q", cert.Subject.CommonName)
}

func formatTime(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// verifyIgnoringDates returns a chain from presented[0] to one of roots, whatever the time is.
func verifyIgnoringDates(presented, roots []*x509.Certificate) ([]*x509.Certificate, error) {
	// No single instant would do: a certificate renewed under a wrong clock need not overlap its issuer.
	clearDates := func(certs []*x509.Certificate) (copies []*x509.Certificate) {
		for _, cert := range certs {
			undated := *cert
			undated.NotBefore, undated.NotAfter = time.Time{}, time.Now().Add(time.Hour)
			copies = append(copies, &undated)
		}
		return copies
	}
	presented = clearDates(presented)
	chains, err := presented[0].Verify(x509.VerifyOptions{
		Roots: NewCertPool(clearDates(roots)), Intermediates: NewCertPool(presented[1:]), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny},
	})
	if err != nil {
		return nil, err
	}
	return chains[0], nil
}
