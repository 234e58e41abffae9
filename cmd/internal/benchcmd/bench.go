// Package benchcmd implements "bobbin bench", which runs a workload of package bench on a temporary
// cluster and prints the measurements.
package benchcmd

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/bobbin-sched/bobbin/bench"
	"github.com/bobbin-sched/bobbin/cmd/internal/cmdutil"
	"github.com/bobbin-sched/bobbin/cmd/internal/output"
	"github.com/bobbin-sched/bobbin/fsm/resource"
)

// NewCommand returns the "bench" command.
func NewCommand() *cobra.Command {
	var options bench.Options
	var hold bool
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Benchmark the scheduler on a temporary cluster",
		Long: `Run three real servers, with default settings, TLS and fsync, under load from
simulated nodes and application masters. A container is counted once its master has
received it. The workloads are:

fill       Requests containers of 1 CPU and 1 GiB that all fit, and measures the time
           from the first request to the last grant. Nodes have 32 CPUs and 128 GiB,
           or more if the containers need it. Defaults: 1000 nodes, 2 queues,
           100 apps and 20000 containers.
churn      Keeps the cluster full of containers of mixed sizes. Each one is granted,
           reaches its node, ends and is acknowledged. Throughput is measured in
           steady state, over at least --containers containers and one second.
           Defaults: 5000 nodes, 100 queues, 1000 apps and 200000 containers.
contended  Adds data locality, labels, reservations and preemption to churn.
mixed      Adds time limits, gangs and GPUs to churn.
paced      Requests --rate containers per second on churn's cluster, whether or not
           it keeps up (open loop), and measures each latency from the request's
           scheduled time. Defaults: 10000 per second, and 100000 containers.

--hold fills the cluster and keeps it running until Ctrl-C, so that other commands can
be timed against DIR/client.yaml. Meanwhile it requests 200 containers per second, and
prints their latency every second.

The servers store their data under --dir or $TMPDIR, so that is the disk being measured.`,
		Example: `  bobbin bench
  bobbin bench --queues 100 --apps 1000 -o json
  bobbin bench --workload churn --nodes 2000 --own-connections
  bobbin bench --workload paced --rate 20000
  bobbin bench --hold --dir /tmp/big --nodes 5000 --containers 500000`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := applyWorkloadDefaults(cmd, &options, hold); err != nil {
				return err
			}
			binaryPath, err := os.Executable()
			if err != nil {
				return err
			}
			if hold {
				return holdCluster(cmd, binaryPath, options)
			}
			result, err := bench.Run(cmd.Context(), binaryPath, options)
			if err != nil {
				return err
			}
			return output.Print(cmd, result, func(w io.Writer) error { return printResult(w, result) })
		},
	}
	cmd.Flags().StringVar(&options.Workload, "workload", bench.WorkloadFill, "`name` of the workload: "+strings.Join(bench.Workloads, ", "))
	cmd.Flags().IntVar(&options.Nodes, "nodes", 0, "number of simulated nodes")
	cmd.Flags().IntVar(&options.Queues, "queues", 0, "number of leaf queues; 100 are arranged as 10 parents with 10 children each")
	cmd.Flags().IntVar(&options.Apps, "apps", 0, "number of apps, distributed across the queues")
	cmd.Flags().IntVar(&options.Containers, "containers", 0, "total number of containers to measure, across all apps")
	cmd.Flags().IntVar(&options.Rate, "rate", 0, "containers requested per second, for paced or --hold")
	cmd.Flags().IntVar(&options.Burst, "burst", 0, "containers per request, for paced or --hold (default 1)")
	cmd.Flags().BoolVar(&options.OwnConnections, "own-connections", false, "give each node its own connections, instead of sharing a few")
	cmd.Flags().BoolVar(&hold, "hold", false, "keep the filled cluster running, under a light load")
	cmd.Flags().StringVar(&options.Dir, "dir", "", "new `directory` in which to keep the cluster's data and logs")
	cmdutil.RegisterFlagCompletion(cmd, "workload", cmdutil.CompleteValues(bench.Workloads...))
	return output.AddFormatFlag(cmd)
}

// applyWorkloadDefaults sets each numeric option whose flag was omitted to the default of
// options.Workload.
func applyWorkloadDefaults(cmd *cobra.Command, options *bench.Options, hold bool) error {
	defaults, err := bench.DefaultOptions(options.Workload)
	if err != nil {
		return err
	}
	if hold {
		defaults.Rate, defaults.Burst = bench.DefaultHoldRate, 1
	}
	setDefault := func(flagName string, option *int, defaultValue int) {
		if !cmd.Flags().Changed(flagName) {
			*option = defaultValue
		}
	}
	setDefault("nodes", &options.Nodes, defaults.Nodes)
	setDefault("queues", &options.Queues, defaults.Queues)
	setDefault("apps", &options.Apps, defaults.Apps)
	setDefault("containers", &options.Containers, defaults.Containers)
	setDefault("rate", &options.Rate, defaults.Rate)
	setDefault("burst", &options.Burst, defaults.Burst)
	return nil
}

// holdCluster implements --hold. It prints one latency sample per second until interrupted.
func holdCluster(cmd *cobra.Command, binaryPath string, options bench.Options) error {
	printMessage := func(message string) { fmt.Fprintln(cmd.ErrOrStderr(), output.EscapeControl(message)) }
	return bench.Hold(cmd.Context(), binaryPath, options, printMessage, func(sample bench.HoldSample) error {
		return output.Print(cmd, sample, output.Linef("%s  %d granted, %d waiting; %s",
			sample.Time.Format(time.TimeOnly), sample.Granted, sample.Waiting, formatLatency(sample.GrantMs)))
	})
}

func formatLatency(latency bench.Latency) string {
	return fmt.Sprintf("p50 %.2f ms, p99 %.2f ms, worst %.2f ms", latency.P50, latency.P99, latency.Max)
}

// formatMemory formats byteCount rounded down to a whole number of MiB.
func formatMemory(byteCount uint64) string {
	return resource.Format(resource.Memory, int64(byteCount)>>20<<20)
}

func printResult(w io.Writer, result *bench.Result) error {
	fmt.Fprintf(w, "%s: %d apps in %d queues, on three real servers with TLS and fsync\n%s\n", result.Workload, result.Apps, result.Queues, result.Simulated)
	fmt.Fprint(w, "The simulated nodes and masters start no tasks, and share this machine with the servers.\n\n")
	table := output.NewTable(w)
	table.AddRow("containers per second", fmt.Sprintf("%.0f (%d in %.3f s)", result.ContainersPerSecond, result.Timed, result.Seconds))
	cpu := result.CPUMicroseconds
	table.AddRow("cpu for each", fmt.Sprintf("leader %.1f µs, both followers %.1f µs, simulated load %.1f µs", cpu.Leader, cpu.Followers, cpu.Load))
	if contention := result.Contention; contention != nil {
		table.AddRow("locality", fmt.Sprintf("%d on a preferred node, %d in its rack, %d elsewhere", contention.NodeLocal, contention.RackLocal, contention.OffRack))
		table.AddRow("labels", fmt.Sprintf("%d grants required labels", contention.Labeled))
		table.AddRow("reservations", fmt.Sprintf("%d on average, %d at most", contention.MeanReservations, contention.MaxReservations))
		table.AddRow("preempted", fmt.Sprint(contention.Preempted))
	}
	if mix := result.Mix; mix != nil {
		table.AddRow("grants", fmt.Sprintf("%d with time limits, %d of them in gangs, %d with GPUs", mix.Granted, mix.InGangs, mix.WithGPUs))
		table.AddRow("reservations", fmt.Sprintf("%d on average, %d at most", mix.MeanReservations, mix.MaxReservations))
	}
	if result.GrantMs != nil {
		table.AddRow("ask to grant", fmt.Sprintf("%s, at %d per second in asks of %d", formatLatency(*result.GrantMs), result.Rate, result.Burst))
	}
	table.AddRow("idle ask to grant", formatLatency(result.IdleGrantMs))
	table.AddRow("leader's memory", fmt.Sprintf("%s empty, %s with %d live containers: %d bytes for each",
		formatMemory(result.EmptyLeaderRSSBytes), formatMemory(result.LeaderRSSBytes), result.LiveContainers, result.LeaderBytesPerContainer))
	table.AddRow("elections", fmt.Sprint(result.Elections))
	table.StartSection()
	table.AddRow("The servers' counters equal what the masters and nodes received.")
	return table.Flush()
}
