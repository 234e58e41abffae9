package recovery

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/deploy/deploytest"
	"github.com/bobbin-sched/bobbin/deploy/localcluster"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

func TestProbeFailsIfRunningServerRejectsCertificate(t *testing.T) {
	t.Parallel()
	cluster := deploytest.Start(t, localcluster.Options{})
	tlsConfig, err := cluster.Config.TLSConfig()
	require.NoError(t, err)
	tlsConfig.Certificates, tlsConfig.GetClientCertificate = nil, nil
	_, err = probeServers(t.Context(), tlsConfig, cluster.Config.Servers)
	require.ErrorContains(t, err, "is running and may have a quorum")
}

func TestCheckViews(t *testing.T) {
	// Each server's name is one letter, and an uppercase member is a non-voter. "a" is being recovered.
	for name, test := range map[string]struct {
		members, running, leader string
		appliedIndex             uint64
		expectedError            string
	}{
		"no server runs":            {members: "abc"},
		"quorum with a leader":      {members: "abc", running: "bc", leader: "c", expectedError: "its leader is c; start a with"},
		"unreachable leader":        {members: "abcde", running: "b", leader: "c", expectedError: "its leader is c"},
		"quorum during an election": {members: "abc", running: "bc", expectedError: "electing a leader among b, c; start a with"},
		"stale leader":              {members: "abc", running: "bc", leader: "a", expectedError: "electing a leader"},
		"quorum with this server":   {members: "abc", running: "b", expectedError: "a and the running servers (b) are a quorum"},
		"only a non-voter runs":     {members: "abcD", running: "d"},
		"minority is not ahead":     {members: "abcde", running: "b", appliedIndex: 10},
		"minority is ahead":         {members: "abcde", running: "b", appliedIndex: 11, expectedError: "stop b, and recover it instead"},
	} {
		leadership := &api.Leadership{Leader: test.leader}
		for member := range strings.SplitSeq(test.members, "") {
			leadership.Members = append(leadership.Members, &api.Member{Name: strings.ToLower(member), Joining: member != strings.ToLower(member)})
		}
		views := map[string]serverView{}
		for server := range strings.SplitSeq(test.running, "") {
			views[server] = serverView{leadership, test.appliedIndex}
		}
		if err := checkViews(views, "a", 10); test.expectedError == "" {
			assert.NoError(t, err, name)
		} else {
			assert.ErrorContains(t, err, test.expectedError, name)
		}
	}
}
