package deploy_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/deploy"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

func parseMembers(names string) (members []identity.Member) {
	for name := range strings.FieldsSeq(names) {
		members = append(members, identity.Member{Name: name, Address: name + ":7400"})
	}
	return members
}

func TestInferServers(t *testing.T) {
	directory := deploy.ClusterDirectory(t.TempDir())
	require.NoError(t, directory.Init(deploy.ClusterSpec{Servers: parseMembers("a"), Admin: "admin"}))
	for _, test := range []struct {
		name                     string
		authority, client        string // the servers in each file
		isClientNewer            bool
		added, retired, expected string
	}{
		{"no change", "a b c", "a b c", true, "", "", "a b c"},
		{"add, remote remove, backup", "a b c d", "a b c d", false, "d", "b", "a c d"},
		{"remove, backup", "a b c", "a b c", false, "", "b", "a c"},
		{"recover, backup", "a b c", "a b c", false, "", "a c", "b"},
		{"backup, add", "a b c d", "a b c", false, "", "", "a b c d"},
		{"backup, add, remove", "a b c d", "a c d", false, "", "", "a c d"},
		{"backup, recover", "a b c", "a", true, "", "", "a"},
		{"backup, recover, add two", "b d e", "a b c", false, "", "", "b d e"},
		{"add two, backup, remove the last", "a b c d e", "a b c d", true, "d e", "", "a b c d"},
		{"replace, backup, replace again", "a c e", "a c e", false, "d", "b", "a c e"},
		{"add two, backup, replace one", "a b c d f", "a b c d f", false, "d e", "", "a b c d f"},
		{"a copy of the directory from init", "a b c", "a b c", true, "d e", "a b", "c d e"},
		{"a copy of the directory from an earlier add", "a b c d", "a b c d", true, "d e", "", "a b c d e"},
	} {
		t.Run(test.name, func(t *testing.T) {
			require.NoError(t, identity.SaveServers(directory.AuthorityFile(), parseMembers(test.authority)))
			require.NoError(t, identity.SaveServers(directory.ClientFile(), parseMembers(test.client)))
			clientTime := time.Now().Add(-time.Hour)
			if test.isClientNewer {
				clientTime = time.Now().Add(time.Hour)
			}
			require.NoError(t, os.Chtimes(directory.ClientFile(), clientTime, clientTime))
			servers, err := directory.InferServers(deploy.MembershipHistory{Added: parseMembers(test.added), Retired: strings.Fields(test.retired)})
			require.NoError(t, err)
			require.Equal(t, parseMembers(test.expected), servers)
		})
	}
}
