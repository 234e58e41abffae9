package trust

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

func TestCheckPeer(t *testing.T) {
	trust := &record.Trust{Enforced: true, Servers: []*record.ServerKeys{{Server: "s1", Key: "key-1", IssuerKey: "issuer-1"}}}
	bundle := identity.Bundle{RevokedKeys: []string{"key-2", "issuer-2"}}
	for _, test := range []struct {
		description, name    string
		chain                identity.Chain
		isMember, isAccepted bool
	}{
		{"a registered key", "s1", identity.Chain{Key: "key-1"}, true, true},
		{"another key, from an unknown issuer", "s1", identity.Chain{Key: "other", IssuerKey: "issuer-0"}, true, false},
		{"another key, from before a restore", "s1", identity.Chain{Key: "other"}, true, false},
		{"a member that is not registered yet", "s3", identity.Chain{Key: "key-3"}, true, true},
		{"such a member, from a revoked issuer", "s3", identity.Chain{Key: "other", IssuerKey: "issuer-2"}, true, false},
		{"an unknown name", "s9", identity.Chain{Key: "other", IssuerKey: "issuer-0"}, false, false},
		{"added while this server was down", "s4", identity.Chain{Key: "key-4", IssuerServer: "s4", IssuerCluster: "cluster"}, false, true},
		{"rotated while this server was down", "s1", identity.Chain{Key: "new", IssuerServer: "s1", IssuerCluster: "cluster"}, true, true},
		{"from another server's issuer", "s1", identity.Chain{Key: "other", IssuerServer: "s4", IssuerCluster: "cluster"}, true, false},
		{"from the cluster before a restore", "s1", identity.Chain{Key: "other", IssuerServer: "s1", IssuerCluster: "old"}, true, false},
	} {
		test.chain.Identity = identity.Identity{Role: identity.Server, Name: test.name}
		assert.Equal(t, test.isAccepted, checkPeer(&test.chain, bundle, trust, "cluster", test.isMember) == nil, test.description)
	}
}
