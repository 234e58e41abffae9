package credentials

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/cmd/internal/cmdutil"
	"github.com/bobbin-sched/bobbin/cmd/internal/output"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

type pendingReport struct {
	Name       string    `json:"name"`
	Key        string    `json:"key"`
	Admin      bool      `json:"admin"`
	Groups     []string  `json:"groups"`
	Issued     time.Time `json:"issued"`
	Address    string    `json:"address"`
	Superseded bool      `json:"superseded"`
}

// ConfigurePendingCommand turns cmd, which has only help text, into a "pending" command for nodes or
// for users, and returns it.
func ConfigurePendingCommand(cmd *cobra.Command, isNode bool) *cobra.Command {
	cmd.Use, cmd.Args = "pending", cobra.NoArgs
	cmd.RunE = cmdutil.WithClient(func(cmd *cobra.Command, c *client.Client, _ []string) error {
		certificates, err := client.Collect(c.ListPendingCertificates(cmd.Context(), isNode))
		if err != nil {
			return err
		}
		reports := output.MapSlice(certificates, func(p *api.PendingCertificate) pendingReport {
			return pendingReport{p.Name, p.KeyId, p.Admin, output.EmptyIfNil(p.Groups), time.UnixMilli(p.IssuedUnixMs), p.Address, p.Superseded}
		})
		return output.Print(cmd, reports, func(w io.Writer) error {
			table := output.NewTable(w, "NAME", "KEY", "ROLE", "GROUPS", "ISSUED", "FROM")
			for _, report := range reports {
				role := "user"
				switch {
				case report.Superseded:
					role = "revoked"
				case report.Admin:
					role = "admin"
				case isNode:
					role = "agent"
				}
				table.AddRow(report.Name, report.Key, role, strings.Join(report.Groups, ","), report.Issued.Format(time.DateTime), report.Address)
			}
			return table.Flush()
		})
	})
	return output.AddFormatFlag(cmd)
}

type confirmReport struct {
	Name string `json:"name"`
	Key  string `json:"key"`
}

// ConfigureConfirmCommand turns cmd, which has only help text, into a "confirm NAME KEY" command for
// nodes or for users, and returns it. Only the command for nodes has --all.
func ConfigureConfirmCommand(cmd *cobra.Command, isNode bool) *cobra.Command {
	var confirmAll bool
	cmd.Use = "confirm NAME KEY"
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if confirmAll {
			return cobra.NoArgs(cmd, args)
		}
		return cmdutil.RequireNamedArgs(cmd, args)
	}
	cmd.RunE = cmdutil.WithClient(func(cmd *cobra.Command, c *client.Client, args []string) error {
		var targets []confirmReport
		if confirmAll {
			certificates, err := client.Collect(c.ListPendingCertificates(cmd.Context(), isNode))
			if err != nil {
				return err
			}
			certificates = slices.DeleteFunc(certificates, (*api.PendingCertificate).GetSuperseded)
			targets = output.MapSlice(certificates, func(p *api.PendingCertificate) confirmReport { return confirmReport{p.Name, p.KeyId} })
		} else {
			targets = []confirmReport{{args[0], args[1]}}
		}
		if err := confirmCertificates(cmd.Context(), c, isNode, targets); err != nil {
			return err
		}
		lines := output.MapSlice(targets, func(target confirmReport) string {
			return fmt.Sprintf("Confirmed the certificate of %s with key %s.", target.Name, target.Key)
		})
		return output.Print(cmd, targets, output.Linef("%s", cmp.Or(strings.Join(lines, "\n"), "No certificate is pending.")))
	})
	if isNode {
		cmd.Flags().BoolVar(&confirmAll, "all", false, `confirm every certificate that "bobbin node pending" lists`)
	}
	return output.AddFormatFlag(cmd)
}

func confirmCertificates(ctx context.Context, c *client.Client, isNode bool, targets []confirmReport) error {
	const maxConcurrentCalls = 64 // concurrent calls share a log entry
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxConcurrentCalls)
	for _, target := range targets {
		group.Go(func() error {
			_, err := c.Suspensions.Confirm(ctx, &api.ConfirmRequest{Node: isNode, Name: target.Name, KeyId: target.Key})
			return err
		})
	}
	return group.Wait()
}
