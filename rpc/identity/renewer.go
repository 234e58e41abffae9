package identity

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/renameio/v2"
	"github.com/hashicorp/go-hclog"

	"github.com/bobbin-sched/bobbin/internal/wait"
)

// RenewedFile is the name of the file, in a server's or agent's directory, that holds its most
// recently renewed certificate.
const RenewedFile = "certificate.pem"

// A Renewer renews a server's or agent's certificate before it expires.
//
// A renewal reuses the key, and is saved to RenewedFile, so the configuration file can be
// read-only. If the configuration is replaced by one with a different key, the saved certificate is
// ignored.
type Renewer struct {
	dir     string
	logger  hclog.Logger
	keyPair atomic.Pointer[tls.Certificate]

	mu         sync.Mutex
	credential Credential
}

// A RenewFunc returns the PEM chain of a certificate that replaces the given one, like
// Authority.Renew.
type RenewFunc func(context.Context, *x509.Certificate) (string, error)

// NewRenewer returns a Renewer that starts with the renewed certificate in dir, if there is one,
// and otherwise with credential's.
func NewRenewer(credential Credential, dir string, logger hclog.Logger) (*Renewer, error) {
	r := &Renewer{dir: dir, logger: logger}
	if err := r.Use(credential); err != nil {
		return nil, err
	}
	r.loadSaved(credential)
	return r, nil
}

// loadSaved replaces configured with what writeFiles saved for its key. It ignores a corrupt file: the
// cluster sends the bundle again, and the next renewal overwrites the certificate.
func (r *Renewer) loadSaved(configured Credential) {
	warnIfCorrupt := func(path string, err error) {
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			r.logger.Warn("ignoring a file that is corrupt or from another cluster", "path", path, "error", err)
		}
	}
	bundlePath, certPath := filepath.Join(r.dir, bundleFile), filepath.Join(r.dir, RenewedFile)
	ca, err := readBundleFile(bundlePath)
	warnIfCorrupt(bundlePath, err)
	cert, err := os.ReadFile(certPath)
	if err == nil {
		saved := Credential{CA: ca, Cert: string(cert), Key: configured.Key}
		if _, err := saved.Verify(); err != nil || !saved.IsSameCluster(configured) {
			saved.CA = configured.CA
		}
		if _, err = saved.Verify(); err == nil {
			_ = r.Use(saved) // fails if the configuration has a new key
		}
	}
	warnIfCorrupt(certPath, err)
}

// Use replaces the current credential, without saving it.
func (r *Renewer) Use(credential Credential) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.useLocked(credential)
}

func (r *Renewer) useLocked(credential Credential) error {
	pair, err := credential.parseKeyPair()
	if err == nil {
		r.credential = credential
		r.keyPair.Store(&pair)
	}
	return err
}

// Save saves credential, which must have the current key, for a restart, and then uses it.
func (r *Renewer) Save(credential Credential) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.writeFiles(credential); err != nil {
		return err
	}
	return r.useLocked(credential)
}

func (r *Renewer) writeFiles(credential Credential) error {
	if err := renameio.WriteFile(filepath.Join(r.dir, bundleFile), encodeBundleFile(credential.CA), 0o600, renameio.WithTempDir(r.dir)); err != nil {
		return err
	}
	return renameio.WriteFile(filepath.Join(r.dir, RenewedFile), []byte(credential.Cert), 0o600, renameio.WithTempDir(r.dir))
}

// Credential returns the current credential.
func (r *Renewer) Credential() Credential {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.credential
}

// Certificate returns the current certificate.
func (r *Renewer) Certificate() *x509.Certificate { return r.keyPair.Load().Leaf }

// CACertificate returns the cluster's newest root certificate.
func (r *Renewer) CACertificate() (*x509.Certificate, error) {
	bundle, err := ParseBundle(r.Credential().CA)
	if err != nil {
		return nil, err
	}
	return bundle.Newest(), nil
}

// ConfigureTLS makes every handshake that uses config present the current certificate.
func (r *Renewer) ConfigureTLS(config *tls.Config) {
	config.Certificates = nil
	config.GetCertificate = func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return r.keyPair.Load(), nil }
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return r.keyPair.Load(), nil }
}

// Start renews the certificate in the background whenever half of its lifetime has passed, until
// stop is called.
func (r *Renewer) Start(renew RenewFunc) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var worker sync.WaitGroup
	worker.Go(func() {
		for ctx.Err() == nil {
			r.renewIfDue(ctx, renew)
			// Poll, because a single timer would not account for a system suspend or a clock step.
			_ = wait.Sleep(ctx, min(max(CertificateLifetime(r.Certificate())/16, 100*time.Millisecond), time.Hour))
		}
	})
	return func() {
		cancel()
		worker.Wait()
	}
}

func (r *Renewer) renewIfDue(ctx context.Context, renew RenewFunc) {
	old := r.Certificate()
	// A certificate whose NotBefore is in the future was issued under a wrong clock. Peers reject
	// it, so it is renewed immediately.
	if time.Until(old.NotAfter) > CertificateLifetime(old)/2 && time.Until(old.NotBefore) <= 0 {
		return
	}
	cert, err := renew(ctx, old)
	r.mu.Lock()
	defer r.mu.Unlock()
	if err == nil {
		err = r.useLocked(Credential{CA: r.credential.CA, Cert: cert, Key: r.credential.Key})
	}
	if err != nil {
		if ctx.Err() == nil {
			r.logger.Warn("cannot renew the certificate; will retry", "expires", old.NotAfter, "error", err)
		}
		return
	}
	r.logger.Info("renewed the certificate", "expires", r.Certificate().NotAfter)
	if err := r.writeFiles(r.credential); err != nil {
		r.logger.Warn("the renewed certificate is in use, but cannot be saved for a restart", "error", err)
	}
}
