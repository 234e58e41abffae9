package serverdir

import (
	"fmt"
	"path/filepath"

	"github.com/bobbin-sched/bobbin/raftnode"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

// Operators may edit configFile, so it has no checksum. Its contents are checked against signatures
// and against the log instead.

const repairAdvice = "restore that file from a copy, or replace this server with `bobbin cluster remove` and `bobbin cluster add`"

// verifyCertificates checks every signature and key in config. A server with a corrupt one would
// start, but be rejected by its peers or issue certificates that nobody accepts.
func verifyCertificates(config identity.Config) error {
	bundle, err := identity.ParseBundle(config.CA)
	if err != nil {
		return err
	}
	for _, authority := range bundle.Authorities {
		if err := authority.CheckSignatureFrom(authority.Certificate); err != nil {
			return fmt.Errorf("ca: %w", err)
		}
	}
	if _, err := config.Verify(); err != nil {
		return fmt.Errorf("cert: %w", err)
	}
	issued, err := config.Issuer.Issue(identity.Identity{Role: identity.Server, Name: "probe"})
	if err == nil {
		_, err = issued.Verify()
	}
	if err != nil {
		return fmt.Errorf("issuer: %w", err)
	}
	return nil
}

// VerifyAddress returns an error if members, from the log in dir, has another address for self.
func VerifyAddress(dir string, self identity.Member, members []raftnode.Member) error {
	for _, member := range members {
		if member.Name == self.Name && member.Address != self.Address {
			return fmt.Errorf("%s gives %s the address %q, but its cluster knows it as %q; correct that file, and use --listen to bind to another address",
				filepath.Join(dir, configFile), self.Name, self.Address, member.Address)
		}
	}
	return nil
}
