// Package drillcmd implements "bobbin drill", which runs fault-injection tests with package drill
// and prints the result as text, JSON or HTML. Only --live uses the configured cluster.
package drillcmd

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/cmd/internal/cmdutil"
	"github.com/bobbin-sched/bobbin/cmd/internal/output"
	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/internal/console"
	"github.com/bobbin-sched/bobbin/recovery/drill"
)

// allFaults is the value of --fault that selects every fault.
const allFaults = "all"

// NewCommand returns the "drill" command.
func NewCommand() *cobra.Command {
	options := drill.Options{MaxClusterVersion: fsm.MaxSupportedVersion}
	var htmlFile output.HTMLFile
	var live bool
	var liveQueue string
	var faultList strings.Builder
	for _, fault := range drill.Faults {
		fmt.Fprintf(&faultList, "\n  %-19s %s", fault.Name, fault.Summary)
	}
	cmd := &cobra.Command{
		Use:   "drill",
		Short: "Test failover: inject faults into a temporary cluster, and check that nothing is lost",
		Long: `Start real servers, agents and tasks, inject a fault in the middle of a job, and check
the cluster's state against the records that its application masters and tasks kept.
A reservation and a preemption notice stay pending throughout. The reported gap is the
time from the fault until a master receives the first container requested after it.

With --upgrade-from, an older bobbin creates and runs the cluster instead, and each
round is one step of a rolling upgrade to this one.

With --live, the leader of your configured cluster transfers leadership instead, which
is safe. That requires an administrator's certificate, and uses two containers of
1 MiB that run no task.

Faults:` + faultList.String(),
		Example: `  bobbin drill
  bobbin drill --fault kill-leader,freeze-leader,kill-all --rounds 30
  bobbin drill --fault all
  bobbin drill --upgrade-from /usr/bin/bobbin
  bobbin drill --nodes 5000 --containers 100000 -o json
  bobbin drill --rounds 3 --html drill.html
  bobbin drill --live`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := checkFlagsForMode(cmd, live); err != nil {
				return err
			}
			if !live {
				return runLocalDrill(cmd, options, htmlFile)
			}
			return cmdutil.WithClient(func(cmd *cobra.Command, c *client.Client, _ []string) error {
				return runLiveDrill(cmd, c, liveQueue, htmlFile)
			})(cmd, nil)
		},
	}
	cmd.Flags().StringSliceVar(&options.Faults, "fault", drill.FaultNames()[:1], "comma-separated `list` of faults, which the rounds cycle through, or "+allFaults)
	cmd.Flags().IntVar(&options.Rounds, "rounds", 0, "number of rounds (default one per fault)")
	cmd.Flags().IntVar(&options.Nodes, "nodes", 0, "number of simulated nodes to add")
	cmd.Flags().IntVar(&options.Containers, "containers", 0, "number of containers to keep allocated on the simulated nodes")
	cmd.Flags().Uint64Var(&options.Seed, "seed", 0, "random seed, to reproduce the choices of an earlier drill (default random)")
	cmd.Flags().StringVar(&options.Dir, "dir", "", "new `directory` in which to keep the cluster's data and logs")
	cmd.Flags().StringVar(&options.UpgradeFrom, "upgrade-from", "", "test a rolling upgrade from the older bobbin executable at this `path`")
	cmd.Flags().BoolVar(&live, "live", false, "test a leadership transfer on the configured cluster")
	cmd.Flags().StringVar(&liveQueue, "queue", "", "with --live, the `queue` for the drill's app (default: chosen by the placement rules)")
	output.AddHTMLFlag(cmd, &htmlFile)
	cmdutil.RegisterFlagCompletion(cmd, "fault", cmdutil.CompleteValues(append(drill.FaultNames(), allFaults)...))
	return output.AddFormatFlag(cmd)
}

// checkFlagsForMode rejects the flags that apply only with or without --live, or without --upgrade-from.
func checkFlagsForMode(cmd *cobra.Command, live bool) error {
	if !live && cmd.Flags().Changed("queue") {
		return errors.New("--queue requires --live")
	}
	for _, name := range []string{"fault", "rounds", "nodes", "containers", "seed", "dir", "upgrade-from"} {
		if live && cmd.Flags().Changed(name) {
			return fmt.Errorf("--%s cannot be used with --live, which only transfers leadership once", name)
		}
	}
	for _, name := range []string{"fault", "rounds", "nodes", "containers"} {
		if cmd.Flags().Changed("upgrade-from") && cmd.Flags().Changed(name) {
			return fmt.Errorf("--%s cannot be used with --upgrade-from, which runs a fixed sequence of steps on real nodes", name)
		}
	}
	if path := cmd.Flag("upgrade-from"); path.Changed && path.Value.String() == "" {
		return errors.New("--upgrade-from is empty; give the path of an older bobbin executable")
	}
	return nil
}

// runLocalDrill injects options.Faults into a temporary cluster on this machine.
func runLocalDrill(cmd *cobra.Command, options drill.Options, htmlFile output.HTMLFile) (err error) {
	if slices.Equal(options.Faults, []string{allFaults}) {
		options.Faults = drill.FaultNames()
	}
	if !cmd.Flags().Changed("rounds") {
		options.Rounds = len(options.Faults)
	}
	if !cmd.Flags().Changed("seed") {
		options.Seed = rand.Uint64N(1_000_000)
	}
	if !output.IsJSON(cmd) {
		options.OnProgress = func(report *drill.Report) { printProgress(cmd.OutOrStdout(), report) }
	}
	if options.Binary, err = os.Executable(); err != nil {
		return err
	}
	result, err := drill.Run(cmd.Context(), options)
	if err != nil {
		return err
	}
	err = output.Print(cmd, result, func(w io.Writer) error { return printSummary(w, result) })
	err = errors.Join(err, htmlFile.WriteReport(func() console.Report { return buildHTMLReport(result) }))
	if err == nil && !result.Passed {
		err = errors.New(strings.TrimSpace(fmt.Sprintf("the drill failed; to repeat it and keep the logs, add --seed %d --dir DIR\n%s", result.Seed, result.Error)))
	}
	return err
}

// runLiveDrill transfers leadership once on the configured cluster, with the drill's app in queue.
func runLiveDrill(cmd *cobra.Command, c *client.Client, queue string, htmlFile output.HTMLFile) error {
	result, err := drill.RunLive(cmd.Context(), c, queue)
	if err != nil {
		return err
	}
	err = output.Print(cmd, result, func(w io.Writer) error {
		round := result.Rounds[0]
		fmt.Fprintf(w, "%s. The next grant came %.1f ms later.\n", round.Action, round.GapMs)
		printStateComparison(w, round.Before, round.After)
		printChecks(w, round.Checks)
		return printSummary(w, result)
	})
	err = errors.Join(err, htmlFile.WriteReport(func() console.Report { return buildHTMLReport(result) }))
	if err == nil && !result.Passed {
		err = errors.New("the drill failed")
	}
	return err
}
