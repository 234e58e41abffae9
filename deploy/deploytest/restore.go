package deploytest

import (
	"context"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/rpc/api"
)

var confirmCommandPattern = regexp.MustCompile("`bobbin user confirm '(.*?)' (.*?)`")

// ParseConfirmCommand returns the arguments of the command that a suspended user's error asks for.
func ParseConfirmCommand(tb testing.TB, errorText string) []string {
	tb.Helper()
	match := confirmCommandPattern.FindStringSubmatch(errorText)
	require.NotNil(tb, match, "%q is not the error for a suspended certificate", errorText)
	return []string{"user", "confirm", match[1], match[2]}
}

// ConfirmClient reinstates the certificate of c.Client, which a restore or recovery has suspended. The
// new cluster's servers must have been started.
func (c *Cluster) ConfirmClient(tb testing.TB) {
	tb.Helper()
	ctx, cancel := context.WithTimeout(tb.Context(), Timeout)
	defer cancel()
	_, err := c.Client.Cluster.Status(ctx, &api.StatusRequest{})
	require.Error(tb, err)
	c.MustRun(tb, ParseConfirmCommand(tb, err.Error())...)
}
