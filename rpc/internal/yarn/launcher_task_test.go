package yarn

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/internal/hadoop"
)

func TestLauncherTaskOmitsUserAndMasterTokens(t *testing.T) {
	credentials := &hadoop.Credentials{}
	for _, kind := range []string{hadoop.UserTokenKind, hadoop.MasterTokenKind, "HDFS_DELEGATION_TOKEN"} {
		credentials.AddToken(&hadoop.Token{Kind: kind})
	}
	task, err := buildLauncherTask("t", &hadoop.LaunchContext{Command: []string{"true"}, Tokens: credentials.Encode()})
	require.NoError(t, err)
	launchContext, err := hadoop.UnpackLaunchContext(task.Env[hadoop.LaunchContextEnv])
	require.NoError(t, err)
	credentials.Tokens = credentials.Tokens[2:]
	assert.Equal(t, credentials.Encode(), launchContext.Tokens)
}
