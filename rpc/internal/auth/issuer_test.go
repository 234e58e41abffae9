package auth

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

func TestCertificatesFromVersion1SurviveRemovalOfTheirIssuer(t *testing.T) {
	state := fsm.NewAtVersion(fsm.Version1)
	execute := func(command *record.Command) {
		_, err := state.Execute(command)
		require.NoError(t, err)
	}
	newCertificate := func(issuerKey, key string, role identity.Role, name string, groups ...string) *Certificate {
		id := identity.Identity{Role: role, Name: name, Groups: groups}
		return NewCertificate(&identity.Chain{Identity: id, Fingerprint: key, IssuerKey: issuerKey, AuthorityKeys: []string{"root"}}, "cluster")
	}
	// present does what the leader does for a call.
	present := func(c *Certificate) error {
		err := c.checkSigner(state)
		if err == nil && c.NeedsRecord(state) {
			execute(&record.Command{Op: &record.Command_RecordCertificate{RecordCertificate: c.ToRecord()}})
		}
		return err
	}
	for _, enroll := range []*record.Enroll{{Name: "ann"}, {Name: "idle"}, {Name: "web-*", Node: true}} {
		execute(&record.Command{Op: &record.Command_Enroll{Enroll: enroll}})
	}
	for _, name := range []string{"n1", "web-1"} {
		execute(&record.Command{Op: &record.Command_Register{Register: &record.Register{Node: &spec.Node{Name: name, Capacity: &spec.Resources{Cpu: 1000}}, Incarnation: "first"}}})
	}
	annLaptop, annDesktop := newCertificate("issuer-1", "laptop", identity.User, "ann"), newCertificate("issuer-1", "desktop", identity.User, "ann")
	stranger := newCertificate("issuer-1", "other", identity.Admin, "eve")
	require.NoError(t, present(annLaptop))
	require.Nil(t, state.Subject(annLaptop.Subject()), "version 1 cannot store a record")

	execute(&record.Command{Op: &record.Command_RaiseClusterVersion{RaiseClusterVersion: &record.RaiseClusterVersion{Version: fsm.Version2}}})
	execute(&record.Command{Op: &record.Command_RegisterServerKeys{RegisterServerKeys: &record.RegisterServerKeys{
		Servers: []*record.ServerKeys{{Server: "s1", Key: "key-1", IssuerKey: "issuer-1"}, {Server: "s2", Key: "key-2", IssuerKey: "issuer-2"}}, Complete: true,
	}}})
	for _, c := range []*Certificate{annLaptop, annDesktop, stranger} {
		require.NoError(t, present(c))
	}
	require.Error(t, present(newCertificate("issuer-0", "other", identity.User, "ann")), "from a server that was removed before the upgrade")
	execute(&record.Command{Op: &record.Command_RetireServer{RetireServer: &record.RetireServer{Server: "s1"}}})

	for _, test := range []struct {
		description string
		certificate *Certificate
		isAccepted  bool
	}{
		{"seen before the removal", annLaptop, true},
		{"a second one seen before the removal", annDesktop, true},
		{"another key for a name that was seen", newCertificate("issuer-1", "other", identity.User, "ann"), false},
		{"a name that was never enrolled", stranger, false},
		{"a higher role than was enrolled", newCertificate("issuer-1", "other", identity.Admin, "idle"), false},
		{"other groups than were enrolled", newCertificate("issuer-1", "other", identity.User, "idle", "data"), false},
		{"the first that matches an enrollment", newCertificate("issuer-1", "first", identity.User, "idle"), true},
		{"the second that matches an enrollment", newCertificate("issuer-1", "second", identity.User, "idle"), false},
		{"a node's renewed offline certificate", newCertificate("issuer-1", "first", identity.Agent, "n1"), true},
		{"one node of a fleet", newCertificate("issuer-1", "other", identity.Agent, "web-1"), false},
		{"from a remaining server", newCertificate("issuer-2", "third", identity.User, "ann"), true},
		{"from the root authority", newCertificate("", "first", identity.Admin, "olga"), true},
	} {
		assert.Equal(t, test.isAccepted, present(test.certificate) == nil, test.description)
	}
}
