// Package identity implements authentication in a cluster: the certificate authority, the
// identities and roles that certificates carry, the mutual TLS settings, certificate renewal, and
// the configuration file that holds a credential.
package identity

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
)

// A Role determines which RPCs the subject of a certificate may call.
type Role string

// The roles.
const (
	Server Role = "server" // replicates the Raft log with its peers
	Agent  Role = "agent"  // runs tasks for its own node
	Admin  Role = "admin"  // operates the cluster, and has access to every app
	User   Role = "user"   // submits apps, and has access to its own
	Master Role = "master" // requests containers for its own app
)

// An Identity describes the subject of a certificate.
type Identity struct {
	Role Role
	// Name is the name of the server, node or user. For a master it is the app ID and container ID,
	// such as "17.204". An agent's name may end in "*" to cover a fleet: all the nodes with that
	// prefix.
	Name   string
	Groups []string
	// Epoch is the name's revocation epoch at the time the certificate was issued. Revoking a name
	// increments its epoch, which invalidates all its earlier certificates without listing them. A
	// certificate that was issued offline has epoch 0.
	Epoch uint64
}

func (id Identity) String() string { return string(id.Role) + " " + id.Name }

// MayRunNode reports whether id is an agent that may register the named node.
func (id Identity) MayRunNode(node string) bool {
	prefix, isWildcard := strings.CutSuffix(id.Name, "*")
	return id.Role == Agent && (id.Name == node || isWildcard && strings.HasPrefix(node, prefix))
}

// ForMaster returns the identity of app's master when it runs in the given container.
func ForMaster(app, container uint64) Identity {
	return Identity{Role: Master, Name: fmt.Sprintf("%d.%d", app, container)}
}

// AppID returns the app ID in a master's identity.
func (id Identity) AppID() uint64 {
	appID, _, _ := strings.Cut(id.Name, ".")
	app, _ := strconv.ParseUint(appID, 10, 64) // returns 0, which is not a valid app ID, on error
	return app
}

// uriScheme identifies the certificate's URI SAN that holds the role, name and epoch.
const uriScheme = "bobbin"

func (id Identity) toURI() *url.URL {
	uri := &url.URL{Scheme: uriScheme, Host: string(id.Role), Path: "/" + id.Name}
	if id.Epoch != 0 {
		uri.RawQuery = "epoch=" + strconv.FormatUint(id.Epoch, 10)
	}
	return uri
}

// FromCertificate returns the identity in cert, which must already have been verified.
func FromCertificate(cert *x509.Certificate) (Identity, error) {
	for _, uri := range cert.URIs {
		if uri.Scheme == uriScheme {
			epoch, err := strconv.ParseUint(cmp.Or(uri.Query().Get("epoch"), "0"), 10, 64)
			return Identity{
				Role:   Role(uri.Host),
				Name:   strings.TrimPrefix(uri.Path, "/"),
				Groups: cert.Subject.OrganizationalUnit,
				Epoch:  epoch,
			}, err
		}
	}
	return Identity{}, errors.New("the certificate carries no Bobbin role")
}
