package clustercmd

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/cmd/internal/cmdutil"
	"github.com/bobbin-sched/bobbin/cmd/internal/output"
)

type verifyReport struct {
	Verified bool            `json:"verified"`
	Index    uint64          `json:"index"`
	Replicas []replicaReport `json:"replicas"`
}

type replicaReport struct {
	Name       string   `json:"name"`
	Digest     string   `json:"digest"`
	Violations []string `json:"violations"`
	Error      string   `json:"error,omitempty"`
}

func newVerifyCommand() *cobra.Command {
	return output.AddFormatFlag(&cobra.Command{
		Use:   "verify",
		Short: "Check that all replicas have the same state, and that it is consistent",
		Long: `Make every server checkpoint its state at the same log index, compute its digest,
and recompute every counter and total in it. The cluster stays available meanwhile.

The exit status is 0 only if all replicas have the same digest and every invariant
holds. The command waits up to 10 seconds for a server that is down.`,
		Example: "  bobbin cluster verify",
		Args:    cobra.NoArgs,
		RunE: cmdutil.WithClient(func(cmd *cobra.Command, c *client.Client, _ []string) error {
			verification, verifyErr := c.Verify(cmd.Context())
			if verification == nil {
				return verifyErr
			}
			result := verifyReport{Verified: verifyErr == nil, Index: verification.Index}
			for _, replica := range verification.Replicas {
				result.Replicas = append(result.Replicas, replicaReport{
					replica.Name, hex.EncodeToString(replica.Digest), output.EmptyIfNil(replica.Violations), output.FormatError(replica.Err),
				})
			}
			return cmp.Or(output.Print(cmd, result, result.printText), verifyErr)
		}),
	})
}

func (r verifyReport) printText(w io.Writer) error {
	table := output.NewTable(w, "SERVER", "DIGEST", "INVARIANTS")
	for _, replica := range r.Replicas {
		switch {
		case replica.Error != "":
			table.AddRow(replica.Name, "", "unknown: "+replica.Error)
		case len(replica.Violations) == 0:
			table.AddRow(replica.Name, replica.Digest, "hold")
		}
		for _, violation := range replica.Violations {
			table.AddRow(replica.Name, replica.Digest, "broken: "+violation)
		}
	}
	if err := table.Flush(); err != nil || !r.Verified {
		return err
	}
	_, err := fmt.Fprintf(w, "\nVerified: every replica holds the same state at index %d.\n", r.Index)
	return err
}
